import json
import subprocess

import pytest
import yaml
from click.testing import CliRunner

from console.cli.plan import command
from tests.support.installation import LOADLINE, clean_environment
from tests.support.kube_objects import node, pod

CLUSTER = [
    node("a", cpu=2),
    pod("old", cpu=2, nodeName="a"),
    pod("huge", cpu=9),
    pod("urgent", cpu=1, priority=10),
    {"kind": "ConfigMap", "metadata": {"name": "settings"}},
]


def run(folder, *arguments, stdin="", **env):
    return subprocess.run(
        [*LOADLINE, "plan", *arguments],
        cwd=folder,
        env=clean_environment(**env),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=60,
    )


def test_json_from_standard_input_needs_no_django_and_writes_no_file(tmp_path):
    arguments = ("--cluster", "-", "-o", "json")
    result = run(tmp_path, *arguments, stdin=json.dumps(CLUSTER), PYTHONPROFILEIMPORTTIME="1")
    huge, urgent = json.loads(result.stdout)["pods"]
    assert (huge["name"], huge["node"], huge["feasibleNodes"]) == ("huge", None, [])
    assert urgent == {
        "namespace": "default",
        "name": "urgent",
        "node": "a",
        "feasibleNodes": ["a"],
        "message": "Successfully assigned default/urgent to a",
        "victims": ["default/old"],
    }
    assert "ignored kinds that placement does not read: 1 ConfigMap\n" in result.stderr
    assert "django" not in result.stderr
    assert (result.returncode, list(tmp_path.iterdir())) == (0, [])


def test_the_answer_does_not_vary_between_runs(tmp_path):
    items = [*(node(f"n{each}") for each in range(9)), *(pod(f"p{each}") for each in range(30))]
    first, second = (
        run(tmp_path, "--cluster", "-", stdin=json.dumps(items), PYTHONHASHSEED=seed).stdout
        for seed in "12"
    )
    assert first == second
    assert first.endswith("30 placed, 0 not placed, 0 preempted.\n")


def test_bad_input_is_one_line_with_the_file_and_the_field(tmp_path):
    (tmp_path / "c.yaml").write_text(yaml.safe_dump(pod("web", cpu="2 cores")))
    result = run(tmp_path, "--cluster", "c.yaml")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == (
        "loadline: c.yaml: Pod default/web: spec.containers[0].resources.requests.cpu: "
        "'2 cores' is not a quantity; write it like 250m, 2 or 1.5Gi\n"
    )


def test_table():
    result = CliRunner().invoke(command, ["--cluster", "-"], input=json.dumps(CLUSTER))
    header, huge, urgent, _, total = result.stdout.splitlines()
    assert header == "NAMESPACE   NAME     NODE     FEASIBLE   NOTE"
    assert huge.startswith("default     huge     <none>   0          0/1 nodes are available: 1 In")
    assert urgent == "default     urgent   a        1          preempts default/old"
    assert total == "1 placed, 1 not placed, 1 preempted."


@pytest.mark.parametrize(("scheduler", "expected"), [("lenient", "a"), ("other", None)])
def test_a_pod_uses_the_profile_that_it_names_without_its_extenders(tmp_path, scheduler, expected):
    spec = {
        "plugins": {"multiPoint": {"disabled": [{"name": "NodeUnschedulable"}]}},
        "extenders": [{"urlPrefix": "http://127.0.0.1:1", "filterVerb": "filter"}],
    }
    profile = {"kind": "SchedulerProfile", "metadata": {"name": "lenient"}, "spec": spec}
    policy = tmp_path / "policy.yaml"
    policy.write_text(yaml.safe_dump({"apiVersion": "loadline.dev/v1", **profile}))
    items = [node("a", unschedulable=True), pod("web", schedulerName=scheduler)]
    arguments = ["--cluster", "-", "--policy", str(policy), "-o", "json"]
    result = CliRunner().invoke(command, arguments, input=json.dumps(items))
    assert json.loads(result.stdout)["pods"][0]["node"] == expected
    assert "extenders of SchedulerProfile lenient are not called" in result.stderr
