"""The agent's process, against a console that is faked at the HTTP edge."""

import pytest

from nodeagent.cli import main
from nodeagent.console_client import ConsoleClient
from tests.support.node_agent import (
    KEY,
    add_pod_cgroup,
    becomes,
    config_body,
    fake_console,
    make_cgroup_root,
    push,
    restore,
    running_agent,
    signature_of,
    write_files,
)
from tests.support.waiting import eventually


@pytest.fixture
def console():
    with fake_console() as started:
        yield started


@pytest.fixture
def weight(tmp_path):
    return add_pod_cgroup(make_cgroup_root(tmp_path), "a")


def test_only_a_new_config_signed_for_this_node_is_taken(tmp_path, console, weight):
    write_files(tmp_path, {"kubelet/cpu_manager_state": '{"policyName": "static"}'})
    with running_agent(tmp_path, console.url, "secret") as agent:
        becomes(weight, 500)
        part = console.reports[0]["agent"]
        assert part["listen"]["host"] == "127.0.0.1"
        assert part["facts"]["cpuPolicy"] == "static"
        for body, key, status in [
            (config_body({"a": 1}, revision=2), "another-key", 401),
            (config_body({"a": 1}, revision=1), KEY, 409),
            (config_body({"a": 1}, revision=9, epoch=0), KEY, 409),
            (config_body({"a": 1}, revision=2, node="node-b"), KEY, 400),
            (config_body({"a": 0}, revision=2), KEY, 400),
            (config_body({"../../x": 1}, revision=2), KEY, 400),
            (config_body({"a": 1}, revision=2, format=2), KEY, 400),
            ("[", KEY, 400),
            (config_body({"a": 600}, revision=1, epoch=2), KEY, 200),
        ]:
            assert push(part["listen"]["port"], body, signature_of(body, key)) == status, body
        becomes(weight, 600)
    assert (agent.returncode, weight.read_text()) == (0, "39\n")
    assert console.reports[-1]["agent"]["applied"] is None


def covers(report, second):
    return 0 <= second - report.get("start", 0) < len(report.get("cpuCores", ()))


def test_after_a_crash_the_config_holds_and_samples_wait_for_the_console(tmp_path, console, weight):
    with running_agent(tmp_path, console.url, "secret", "--no-listen") as agent:
        eventually(lambda: console.reports and console.reports[-1]["agent"]["applied"])
        agent.kill()
    weight.write_text("7\n")
    console.status, console.reports = 503, []
    with running_agent(tmp_path, console.url, "secret", "--no-listen", "--report-every", 1):
        becomes(weight, 500)
        waiting = eventually(lambda: [each.name for each in tmp_path.glob("state/unsent/*")])
        console.status = 200
        eventually(lambda: any(covers(each, int(waiting[0])) for each in console.reports))
        assert console.reports[0]["agent"]["listen"] is None

        assert restore(tmp_path).stdout == "Restored 1 value.\n"
        eventually(lambda: "restore" in "".join(console.reports[-1]["agent"]["errors"]))
        assert weight.read_text() == "39\n", "the running agent leaves it restored"


@pytest.mark.parametrize("content", [b"abc", b"\xef\xbb\xbfabc\r\n", "abc\r\n".encode("utf-16")])
def test_a_token_file_reads_however_it_was_saved(tmp_path, console, content):
    (tmp_path / "token").write_bytes(content)
    ConsoleClient(console.url, "node-a", str(tmp_path / "token")).post(lambda _: {})
    assert console.authorization == "Bearer abc"


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--server", "http://console.invalid"], "--allow-plain-http"),
        (["--server", "127.0.0.1:8000"], "not a URL"),
        (["--server", "https://127.0.0.1:1", "--ca-file", "absent.pem"], "absent.pem"),
        (["--token-file", "absent"], "cannot read absent"),
        (["--node-name", "a/b"], "--node-name"),
        (["--listen", "9000"], "HOST:PORT"),
        (["--listen", "127.0.0.1:0", "--no-listen"], "not allowed"),
        (["--report-every", "nan"], "--report-every"),
        (["--cgroup-root", "absent"], "not a folder"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, monkeypatch, capsys, flags, complaint):
    # No token file exists, so a check that fails to refuse still starts no agent.
    monkeypatch.chdir(tmp_path)
    usual = ["--server", "http://127.0.0.1:1", "--node-name", "a", "--token-file", "token"]
    assert main(["run", *usual, "--state-dir", "state", *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert complaint in line


def test_batch_limits_outlast_a_kill_and_a_stop_but_not_restore(tmp_path, console, weight):
    limit = write_files(weight.parent, {"cpu.max": "max 100000\n"}) / "cpu.max"
    controls = {"cpuWeight": 500, "cpuLimitMilli": 2000}
    console.config = config_body({}, pods={"a": {"controls": controls}})
    with running_agent(tmp_path, console.url, "secret", "--no-listen") as agent:
        becomes(limit, "200000 100000")
        agent.kill()
    console.reports = []
    with running_agent(tmp_path, console.url, "secret", "--no-listen"):
        eventually(lambda: console.reports and console.reports[-1]["agent"]["applied"])
    assert (weight.read_text(), limit.read_text()) == ("39\n", "200000 100000\n")
    console.status = 503
    with running_agent(tmp_path, console.url, "secret", "--no-listen"):
        eventually(lambda: console.refused)
    assert limit.read_text() == "200000 100000\n", "nor does a stop with no config lift it"
    assert restore(tmp_path).returncode == 0
    assert limit.read_text() == "max 100000\n"
