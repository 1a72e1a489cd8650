import json
import os
import shutil
from pathlib import Path

import pytest

from nodeagent import cgroups, enforcer
from nodeagent.errors import AgentError
from nodeagent.state import Journal
from nodeagent.wishes import Wish
from tests.support.node_agent import add_pod_cgroup, make_cgroup_root, write_files


def one_pass(pods, tree, journal):
    wishes = {uid: Wish(controls) for uid, controls in pods.items()}
    return enforcer.Enforcer(journal).enforce(wishes, tree)


@pytest.fixture
def root(tmp_path):
    return make_cgroup_root(tmp_path)


@pytest.fixture
def journal_path(tmp_path):
    return tmp_path / "originals.json"


@pytest.fixture
def enforce(root, journal_path):
    """Each call reads the journal afresh, as after a crash."""

    def run(weights, root=root, control="cpuWeight"):
        pods = {uid: {control: weight} for uid, weight in weights.items()}
        return one_pass(pods, cgroups.scan(str(root)), Journal(str(journal_path)))

    return run


def test_the_first_original_outlasts_changes_and_drift(root, enforce):
    weight, bystander = add_pod_cgroup(root, "a"), add_pod_cgroup(root, "b", 7)
    os.utime(bystander, (0, 0))
    enforce({"a": 500})
    enforce({"a": 1000})
    weight.write_text("3\n")
    (state,) = enforce({"a": 1000}).controls
    assert (state.wanted, state.actual, state.reason) == ("1000", "1000", None)
    enforce({})
    assert weight.read_text() == "39\n"
    assert bystander.stat().st_mtime == 0
    weight.write_text("80\n")
    enforce({})
    assert weight.read_text() == "80\n"


@pytest.mark.parametrize(("weight", "shares"), [(1, 2), (100, 2598), (500, 13085), (10000, 262144)])
def test_v1_gets_the_shares_that_the_kubelet_would_turn_into_the_weight(
    tmp_path, enforce, weight, shares
):
    root = write_files(tmp_path / "v1", {"cpu,cpuacct/kubepods/poda/cpu.shares": "102\n"})
    (root / "cpu").symlink_to("cpu,cpuacct")
    enforce({"a": weight}, root)
    assert int((root / "cpu/kubepods/poda/cpu.shares").read_text()) == shares
    assert 1 + (shares - 2) * 9999 // 262142 == weight


def test_a_real_kernel_takes_the_value_and_gives_it_back(tmp_path, journal_path):
    mine = Path(f"/sys/fs/cgroup/cpu/loadline-test-{os.getpid()}")
    try:
        mine.mkdir()
    except OSError:
        pytest.skip("no writable cgroup v1 cpu controller")
    pod = mine / "cpu/kubepods/poda"
    try:
        pod.mkdir(parents=True)
        tree, journal = cgroups.scan(str(mine)), Journal(str(journal_path))
        assert one_pass({"a": {"cpuWeight": 500}}, tree, journal).errors == []
        assert (pod / "cpu.shares").read_text() == "13085\n"
        assert enforcer.restore_all(tree, journal).errors == []
        assert (pod / "cpu.shares").read_text() == "1024\n"
    finally:
        for folder in (pod, pod.parent, pod.parent.parent, mine):
            if folder.exists():
                folder.rmdir()


def test_a_pod_may_come_late_and_vanish(root, enforce, journal_path):
    outcome = enforce({"a": 500})
    assert (outcome.errors, outcome.awaits_a_cgroup) == ([], True)
    weight = add_pod_cgroup(root, "a")
    enforce({"a": 500})
    assert weight.read_text() == "500\n"
    shutil.rmtree(weight.parent)
    assert enforce({"a": 500}).errors == []
    assert Journal(str(journal_path)).originals == {}


def test_nothing_is_written_before_its_original_is_on_disk(root, enforce, journal_path):
    weight = add_pod_cgroup(root, "a")
    Path(f"{journal_path}.new").mkdir()
    assert "cannot be recorded" in enforce({"a": 500}).errors[0]
    assert weight.read_text() == "39\n"


def test_what_cannot_be_set_says_why(root, enforce):
    weight = add_pod_cgroup(root, "a")
    assert "upgrade" in enforce({"a": 1}, control="novelty").errors[0]
    weight.unlink()
    outcome = enforce({"a": 500})
    assert outcome.errors == []
    assert "This kernel has no cpu.weight" in outcome.controls[0].reason
    assert not weight.exists()


@pytest.mark.parametrize(
    "path",
    [
        "../outside/cpu.weight",
        "kubepods/cpu.weight",
        "kubepods/burstable/poda/../cpu.weight",
        "kubepods/burstable/poda/cgroup.procs",
        "kubepods/podlink/cpu.weight",
    ],
)
def test_only_control_files_in_pods_are_written(tmp_path, root, journal_path, path):
    add_pod_cgroup(root, "a")
    (tmp_path / "outside").mkdir()
    (root / "kubepods/podlink").symlink_to(tmp_path / "outside")
    (root / path).write_text("1")
    journal = Journal(str(journal_path))
    journal.save(str(root), {path: "2"})
    assert "not a control file" in enforcer.restore_all(cgroups.scan(str(root)), journal).errors[0]
    assert (root / path).read_text() == "1"


def test_restoring_under_the_wrong_root_loses_no_original(tmp_path, root, enforce, journal_path):
    add_pod_cgroup(root, "a")
    enforce({"a": 500})
    wrong = cgroups.scan(str(make_cgroup_root(tmp_path / "wrong")))
    assert enforcer.restore_all(wrong, Journal(str(journal_path))).errors
    assert list(Journal(str(journal_path)).originals.values()) == ["39\n"]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [("", "damaged"), ("[]", "damaged"), (json.dumps({"format": 2}), "has format 2")],
)
def test_a_journal_that_cannot_be_read_is_not_taken_for_empty(journal_path, content, complaint):
    journal_path.write_text(content)
    with pytest.raises(AgentError, match=complaint):
        Journal(str(journal_path))
