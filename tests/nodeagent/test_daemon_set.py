"""What a DaemonSet asks of the agent: upgrades, a probe, renewed files, logs and facts."""

import fcntl
import http.client
import json
import os
import ssl
import subprocess
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from nodeagent import VERSION, cgroup_files, cgroups
from nodeagent.console_client import ConsoleClient
from nodeagent.facts import node_facts
from tests.support.node_agent import (
    AGENT,
    add_pod_cgroup,
    becomes,
    config_body,
    fake_console,
    make_cgroup_root,
    restore,
    running_agent,
    write_files,
)
from tests.support.programs import require_program
from tests.support.waiting import eventually


@pytest.fixture
def console():
    with fake_console() as started:
        yield started


@pytest.fixture
def weight(tmp_path):
    return add_pod_cgroup(make_cgroup_root(tmp_path), "a")


def health(console):
    port = eventually(lambda: console.refused or console.reports)[-1]["agent"]["listen"]["port"]
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", "/healthz")
        return connection.getresponse().status


def test_an_upgrade_writes_nothing_and_an_uninstall_restores_all(tmp_path, console, weight):
    files = {"cpu.max": "max 100000\n", "cpuset.cpus": "0-3\n"}
    write_files(weight.parent.parent, {"cpuset.cpus.effective": "0-3\n"})
    write_files(weight.parent, files)
    controls = {"cpuWeight": 500, "cpuLimitMilli": 2000, "cpus": "1"}
    console.config = config_body({}, pods={"a": {"controls": controls}})

    def state():
        return {f.name: (f.read_text(), f.stat().st_mtime_ns) for f in weight.parent.iterdir()}

    with running_agent(tmp_path, console.url, "secret", "--keep-on-stop") as agent:
        eventually(lambda: console.reports and console.reports[-1]["agent"]["applied"])
        enforced = state()
    assert agent.returncode == 0
    assert [enforced[name][0] for name in files] == ["200000 100000\n", "1\n"]
    assert console.reports[-1]["agent"]["errors"] == []

    console.status = 503
    with running_agent(tmp_path, console.url, "secret", "--keep-on-stop") as agent:
        eventually(lambda: console.refused and console.refused[-1]["agent"]["applied"])
        eventually(lambda: health(console) == 200)
        agent.kill()
    assert state() == enforced

    assert restore(tmp_path).stdout == "Restored 3 values.\n"
    assert {name: text for name, (text, _) in state().items()} == files | {"cpu.weight": "39\n"}


def test_a_restore_beside_an_agent_that_is_still_stopping_holds(tmp_path, console, weight):
    with running_agent(tmp_path, console.url, "secret", "--keep-on-stop"):
        becomes(weight, 500)
        assert restore(tmp_path).returncode == 0
    assert weight.read_text() == "39\n"
    assert not (tmp_path / "state/config.json").exists()


def test_the_probe_fails_while_the_loop_is_stuck(tmp_path, console, weight):
    impatient = "import nodeagent.agent as a; a._STUCK_AFTER_SECONDS = 2; import nodeagent.__main__"
    with running_agent(tmp_path, console.url, "secret", program=[AGENT[0], "-c", impatient]):
        eventually(lambda: health(console) == 200)
        with (tmp_path / "state/write.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            eventually(lambda: health(console) == 503, 20)
        eventually(lambda: health(console) == 200)


def test_every_log_line_is_json(tmp_path, console, weight, capfd):
    with running_agent(tmp_path, console.url, "secret", "--log-format", "json"):
        becomes(weight, 500)
        with running_agent(tmp_path, console.url, "secret", "--log-format", "json") as second:
            assert second.wait(20) == 1
    entries = [json.loads(line) for line in capfd.readouterr().err.splitlines()]
    assert any("from '39' to '500'" in each["message"] for each in entries)
    assert [each["level"] for each in entries if "another agent" in each["message"]] == ["error"]


def test_a_renewed_token_and_authority_need_no_restart(tmp_path):
    making = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=console"
    for name in ("old", "new"):
        files = ["-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.crt"]
        names = ["-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([require_program("openssl"), *making.split(), *names, *files], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "new.crt", tmp_path / "new.key")
    token, authority = write_files(tmp_path, {"token": "first"}) / "token", tmp_path / "old.crt"
    with fake_console(tls) as console:
        client = ConsoleClient(console.url, "node-a", str(token), ca_file=str(authority))
        with pytest.raises(ssl.SSLCertVerificationError):
            client.post(lambda _: {})
        (tmp_path / "new.crt").replace(authority)
        token.write_text("second")
        assert client.post(lambda _: {}).status == 200
        assert console.authorization == "Bearer second"


@pytest.mark.parametrize(
    ("files", "driver", "features", "missing"),
    [
        (
            "cgroup.controllers kubepods.slice/cpu.pressure kubepods.slice/cpu.idle "
            "kubepods.slice/memory.high kubepods.slice/io.max devices/system/node/node0/cpulist",
            "systemd",
            "psi, cpu.idle, memory.high, io.max, numa",
            "cpu.burst, io.weight",
        ),
        (
            "cpu/kubepods/cpu.cfs_burst_us blkio/kubepods/blkio.bfq.weight",
            "cgroupfs",
            "cpu.burst, io.weight",
            "psi, cpu.idle, memory.high, io.max, numa",
        ),
    ],
)
def test_facts_name_the_driver_and_the_features(tmp_path, files, driver, features, missing):
    root = str(write_files(tmp_path, dict.fromkeys(files.split(), "0\n")))
    facts = node_facts(cgroups.scan(root), root)
    assert (facts["cgroupDriver"], facts["features"]) == (driver, features)
    assert (facts["missingFeatures"], facts["kernel"]) == (missing, os.uname().release)


def test_the_agent_has_the_projects_version():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert project["version"] == VERSION


def test_the_root_of_the_agents_cgroup_namespace_is_left_alone(tmp_path, weight, monkeypatch):
    write_files(weight.parent, {"agent/memory.low": "0", "pause/memory.low": "0"})
    monkeypatch.setattr(cgroup_files, "_NAMESPACE_ROOT", str(weight.parent / "agent"))
    tree = cgroups.scan(str(tmp_path / "cgroup"))
    assert cgroup_files.groups_below(tree, tree.pods["a"]) == [f"{tree.pods['a']}/pause"]
