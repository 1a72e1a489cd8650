import socket
import subprocess
import sys

import pytest

from tests.support.installation import LOADLINE, clean_environment
from tests.support.programs import free_port

UP = ["up", "--kubeconfig", "kubeconfig", "--port", "0", "--data-dir", "data"]
DEMO = ["demo", "--port", "0", "--data-dir", "data"]


@pytest.fixture
def refusal(tmp_path):
    """Run the command; return its exit status and its one line."""
    (tmp_path / "kubeconfig").write_text("not: [a kubeconfig")

    def run(*arguments, **env):
        result = subprocess.run(
            [*LOADLINE, *arguments],
            cwd=tmp_path,
            env=clean_environment(**env),
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert len(result.stderr.splitlines()) == 1, result.stderr
        assert "password:" not in result.stdout
        return result.returncode, result.stderr

    return run


@pytest.mark.parametrize(
    ("arguments", "env", "named"),
    [
        (["upp"], {}, "upp"),
        ([*UP, "--port", "70000"], {}, "--port"),
        ([*UP, "--mode", "loud"], {}, "enforce"),
        ([*UP, "--kubeconfig", "absent"], {}, "absent"),
        ([*DEMO, "--data-dir", "kubeconfig/below"], {}, "cannot be written"),
        (UP, {"DATABASE_URL": "nonsense"}, "DATABASE_URL"),
        (UP, {"CELERY_BROKER_URL": "nonsense"}, "CELERY_BROKER_URL"),
        (UP, {}, "kubeconfig"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(refusal, arguments, env, named):
    status, line = refusal(*arguments, **env)
    assert status == 2
    assert named in line


def test_a_bad_policy_is_refused_before_anything_is_written(refusal, tmp_path):
    (tmp_path / "policy.yaml").write_text(
        "{apiVersion: loadline.dev/v1, kind: Threshold, metadata: {name: a}, spec: {cpu: 150}}"
    )
    status, line = refusal(*UP, "--policy", "policy.yaml")
    assert status == 2
    assert "policy.yaml" in line and "spec.cpu" in line
    assert not (tmp_path / "data").exists()


def test_a_busy_port_is_named(refusal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        status, line = refusal(*DEMO, "--port", port)
    assert status == 1
    assert port in line and "in use" in line


def test_an_absent_database_server_is_named(refusal):
    status, line = refusal(*UP, DATABASE_URL=f"postgresql://me:hunter2@127.0.0.1:{free_port()}/db")
    assert status == 1
    assert "cannot use the database" in line and "hunter2" not in line


@pytest.mark.parametrize(
    ("arguments", "file", "owner"),
    [
        (DEMO, "installation", "a real installation"),
        (DEMO, "loadline.sqlite3", "a real installation"),
        (UP, "demo", "a demo"),
    ],
)
def test_demo_and_real_data_stay_apart(refusal, tmp_path, arguments, file, owner):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / file).touch()
    status, line = refusal(*arguments)
    assert status == 2
    assert f"belongs to {owner}" in line
    assert [path.name for path in (tmp_path / "data").iterdir()] == [file]


def test_help_loads_no_framework():
    command = [sys.executable, "-X", "importtime", "-m", "console.cli", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "demo" in result.stdout
    assert not [name for name in ("django", "celery", "numpy") if f" {name}" in result.stderr]
