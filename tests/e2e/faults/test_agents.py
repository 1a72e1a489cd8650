"""The real agent, with its console away, its clock wrong or its disk full."""

import json
import subprocess
import sys
import time
import zlib
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support import kube_objects as kube
from tests.support.control_plane import ControlPlane
from tests.support.installation import Installation
from tests.support.node_agent import (
    AGENT,
    add_pod_cgroup,
    becomes,
    config_body,
    fake_console,
    make_cgroup_root,
    running_agent,
    write_files,
)
from tests.support.waiting import eventually

# The wall clock of this one process is off by what a file says.
SKEWED_AGENT = """
import pathlib, sys, time
skew, real = pathlib.Path(sys.argv.pop(1)), time.time
time.time = lambda: real() + int(skew.read_text())
import nodeagent.__main__
"""


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as started:
        yield started


@pytest.fixture(scope="module")
def console(plane, tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    with Installation(folder, kubeconfig=plane.kubeconfig, mode="enforce") as started:
        yield started


def join(plane, console, name):
    """Return the new node's token."""
    plane.create(kube.node(name))
    eventually(lambda: console.api("GET", f"nodes/{name}/").status == 200)
    return console.api("POST", "tokens/", {"name": name, "role": "node", "node": name}).json[
        "token"
    ]


def sampled_at(console, node):
    return console.api("GET", f"nodes/{node}/").json["sampledAt"] or 0


def facts(console, node):
    return console.api("GET", f"nodes/{node}/enforcement/").json["facts"]


@pytest.mark.parametrize(("node", "skew_seconds"), [("ahead", 3600), ("behind", -500 * 86_400)])
def test_samples_are_dated_by_the_consoles_clock(plane, console, tmp_path, node, skew_seconds):
    token = join(plane, console, node)
    make_cgroup_root(tmp_path)
    skew = write_files(tmp_path, {"skew": str(skew_seconds)}) / "skew"
    program = [sys.executable, "-c", SKEWED_AGENT, skew]

    def is_dated_right(offset_seconds):
        since = time.time()
        eventually(lambda: sampled_at(console, node) > since, 20)
        assert sampled_at(console, node) <= time.time() + 1
        assert abs(int(facts(console, node)["clockOffsetSeconds"]) - offset_seconds) <= 3
        return console.api("GET", f"nodes/{node}/").json["config"]["errors"] == []

    with running_agent(
        tmp_path, console.url, token, "--report-every", 1, node=node, program=program
    ):
        assert is_dated_right(skew_seconds)
        # A minute ahead is within what the console would take, and would pass for fresh.
        (write_files(tmp_path, {"stepped": "60"}) / "stepped").replace(skew)
        assert is_dated_right(60)


def test_a_newer_agents_unknown_fields_are_passed_over(plane, console):
    token = join(plane, console, "newer")
    part = {"novelty": [1], "facts": {"novelty": "yes"}, "activity": {"novelty": 1}}
    part["controls"] = [{"pod": "a", "control": "novelty", "novelty": True}]
    assert console.api("POST", "nodes/newer/reports/", {"agent": part}, token).status == 200
    assert facts(console, "newer") == {"novelty": "yes"}


def test_with_the_console_away_the_config_holds_and_no_report_is_lost(plane, console, tmp_path):
    token = join(plane, console, "alone")
    pod = plane.create(kube.pod("web", labels={"tier": "web"}, nodeName="alone"))
    weight = add_pod_cgroup(make_cgroup_root(tmp_path), pod["metadata"]["uid"])
    spec = {"podSelector": {"matchLabels": {"tier": "web"}}, "cpu": {"weight": 400}}
    assert console.api("PUT", "qos-policies/web/", {"spec": spec}).status == 201
    unsent = tmp_path / "state/unsent"

    def agent():
        return running_agent(tmp_path, console.url, token, "--report-every", 1, node="alone")

    with agent() as first:
        eventually(lambda: weight.read_text() == "400\n", 30)
        console.stop()
        eventually(lambda: len(list(unsent.glob("*"))) >= 3)
        first.kill()
    saved = [
        json.loads(zlib.decompress(content)) | {"start": int(file.name)}
        for file in unsent.iterdir()
        if (content := file.read_bytes())
    ]
    weight.write_text("7\n")
    with agent():
        becomes(weight, 400)
        console.start(wait_for="/healthz")
        eventually(lambda: not list(unsent.iterdir()), 60)
        assert weight.read_text() == "400\n"
    assert len(saved) >= 2
    for report in saved:
        assert console.api("POST", "nodes/alone/reports/", report).json["accepted"] == 0


def test_an_agent_waits_as_told_and_then_sends_what_waited_at_once(tmp_path):
    add_pod_cgroup(make_cgroup_root(tmp_path), "a")
    with fake_console() as console:
        console.status, console.retry_after = 503, "2"
        with running_agent(tmp_path, console.url, "secret", "--report-every", 1):
            eventually(lambda: len(console.refused) >= 2, 20)
            console.status = 200
            eventually(lambda: len([each for each in console.reports if "start" in each]) > 2, 20)
    assert all(after - before >= 2 for before, after in pairwise(console.asked_at[:3]))
    sampled = [each for each in console.reports if "start" in each]
    assert len(sampled[0]["cpuCores"]) > 1
    seconds = [each["start"] + at for each in sampled for at in range(len(each["cpuCores"]))]
    assert len(seconds) == len(set(seconds))


def test_on_a_full_disk_nothing_is_changed_that_could_not_be_put_back(tmp_path):
    root, state = make_cgroup_root(tmp_path), tmp_path / "state"
    known, new = add_pod_cgroup(root, "a"), add_pod_cgroup(root, "b")
    state.mkdir()
    mounting = f'mount -t tmpfs -o size=64k small "{state}" && exec "$@"'
    on_small_disk = ["unshare", "--mount", "sh", "-c", mounting, "sh"]
    if subprocess.run([*on_small_disk, "true"], capture_output=True).returncode:
        pytest.skip("no mount namespace can be made here")

    def fill():
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(1 << 20))

    def errors():
        return " ".join(console.reports[-1]["agent"]["errors"])

    with (
        fake_console() as console,
        running_agent(
            tmp_path, console.url, "secret", "--report-every", 1, program=[*on_small_disk, *AGENT]
        ) as agent,
    ):
        disk = Path(f"/proc/{agent.pid}/root{state}")
        eventually(lambda: console.reports and console.reports[-1]["agent"]["applied"])
        fill()
        console.config = config_body({"a": 500, "b": 600}, revision=2)
        eventually(lambda: "cannot be recorded (No space" in errors())
        assert (known.read_text(), new.read_text()) == ("500\n", "39\n")
        assert not (disk / "config.json").exists(), "a restart must not bring back revision 1"

        (disk / "filler").unlink()
        becomes(new, 600)
        eventually(lambda: not errors())
        assert (disk / "config.json").read_text() == console.config

        fill()
        agent.terminate()
        assert agent.wait(10) == 0
    assert (known.read_text(), new.read_text()) == ("39\n", "39\n")
