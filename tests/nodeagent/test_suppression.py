"""The suppression loop, on a node of 16 CPUs with made-up samples and clock."""

import threading
import time

import pytest

from nodeagent import cgroups
from nodeagent import suppression_rules as rules
from nodeagent.config import parse_config
from nodeagent.sampler import Sample, Usage
from nodeagent.suppression import Suppressor
from tests.support.node_agent import config_body, fake_console, restore, running_agent, write_files
from tests.support.waiting import eventually

WEB, JOB = "cgroup/kubepods/burstable/podweb", "cgroup/kubepods/besteffort/podjob"


@pytest.mark.parametrize(
    ("node", "batch", "min_percent", "expected"),
    [(12_000, 2000, None, 4000), (11_000, 4000, None, 6000), (12_000, 2000, 60, 12_000)],
)
def test_the_allowance_is_koordinators(node, batch, min_percent, expected):
    left = rules.allowance_milli(
        capacity_milli=20_000,
        threshold_percent=70,
        node_milli=node,
        service_milli=8000,
        batch_milli=batch,
    )
    assert rules.at_least_minimum(left, 20_000, min_percent) == expected


@pytest.mark.parametrize(
    ("allowance", "quota_us", "expected_us"),
    [(20_000, 1_000_000, 1_800_000), (20_000, 1_980_000, 1_980_000), (1, 80_000, 2000)],
)
def test_the_limit_moves_as_koordinators_quota(allowance, quota_us, expected_us):
    assert rules.next_limit_milli(80_000, allowance, quota_us // 100) * 100 == expected_us


def test_batch_work_takes_whole_cores_from_each_zone_in_turn():
    cpus = [[cpu, cpu % 4, cpu % 4 // 2, cpu % 4 // 2] for cpu in range(8)]
    assert rules.batch_cpu_order(cpus) == [7, 3, 5, 1, 6, 2, 4, 0]


def test_busy_pods_share_what_a_quiet_one_leaves():
    parts = rules.split_quota(4000, {"quiet": 25, "a": 3000, "b": 5000})
    assert parts == {"quiet": 100, "a": 1950, "b": 1950}


def test_one_busy_pod_is_not_starved_by_many_idle_ones():
    parts = rules.split_quota(320, dict.fromkeys("abcdefghijklmnopqrstu", 0) | {"busy": 1000})
    assert (parts["busy"], parts["a"]) == (250, 10)


def body(job_controls=None, mode="enforce", **settings):
    pods = {"web": {"controls": {}}, "job": {"batch": True, "controls": job_controls or {}}}
    settings = {"suppress": {"cpuPercent": 50}} | settings
    return config_body({}, pods=pods, settings=settings, mode=mode)


class Node:
    def __init__(self, folder):
        files = {"cgroup/cgroup.controllers": "cpu cpuset", "sys/devices/system/cpu/online": "0-15"}
        for pod in (WEB, JOB):
            files[f"{pod}/cpu.stat"] = "usage_usec 0\nthrottled_usec 0\n"
        self.folder = write_files(
            folder, files | {"state/run.lock": "", f"{JOB}/cpuset.cpus": "0-15\n"}
        )
        self.tree = cgroups.scan(str(folder / "cgroup"))
        self.now, self.may_use_cpusets = 1_800_000_000, True
        self.configure()
        self.restart()

    def configure(self, **parts):
        self.config = parse_config(body(**parts).encode(), "node-a")

    def restart(self):
        self.suppressor = Suppressor(
            *(str(self.folder / name) for name in ("proc", "sys", "state")), lambda: self.now
        )

    def tick(self, web, job, node=0):
        """Return the batch pod's overlay after a second with this use, in cores."""
        self.now += 1
        pods = {"web": Usage(web, 0), "job": Usage(job, 0)}
        used = None if node is None else max(node, (web or 0) + (job or 0))
        return self.overlay(Sample(Usage(used, 0), {}, {}, pods))

    def overlay(self, sample=None):
        found = self.suppressor.tick(self.now, self.config, self.tree, sample, self.may_use_cpusets)
        assert "web" not in found
        return found.get("job", {})

    def stall(self, share, throttled_us=0):
        self.stalled_us = getattr(self, "stalled_us", 0) + int(share * 1e6)
        files = {"cpu.pressure": f"some avg10=0.00 total={self.stalled_us}\nfull total=0\n"}
        write_files(self.folder / WEB, files | {"app/cpu.stat": f"throttled_usec {throttled_us}\n"})

    @property
    def throttles(self):
        return self.suppressor.activity()["throttles"]


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def test_batch_is_squeezed_at_once_regrows_by_steps_and_is_let_go_when_calm(node):
    assert node.tick(web=2, job=5) == {}
    assert node.tick(web=5, job=5, node=11) == {"cpus": "14-15"}
    assert [node.tick(web=0, job=8)["cpus"] for _ in range(5)] == [
        *("12-15", "11-15", "9-15", "8-15", "8-15")
    ]
    assert ["cpus" in node.tick(web=0, job=1) for _ in range(10)] == [True] * 9 + [False]
    [throttle] = node.throttles
    expected = {"ongoing": False, "cause": "allowance", "control": "cpuset", "nodeCores": 11}
    expected |= {"batchCores": 5, "lowestAllowanceCores": 2, "lastAllowanceCores": 8}
    assert throttle.items() >= expected.items()


def test_a_quota_is_added_only_below_half_a_cpu_and_the_minimum_holds(node):
    assert node.tick(web=7.4, job=5) == {"cpus": "15"}
    assert node.tick(web=12, job=1) == {"cpus": "15", "cpuLimitMilli": 20}
    node.configure(suppress={"cpuPercent": 50, "minPercent": 5})
    assert node.tick(web=12, job=1) == {"cpus": "15"}


def test_a_pod_without_a_cpuset_gets_a_quota(node):
    (node.folder / JOB / "cpuset.cpus").unlink()
    assert node.tick(web=4, job=9) == {"cpuLimitMilli": 4000}


def test_a_node_without_topology_counts_its_cpus_and_uses_a_quota(node):
    (node.folder / "sys/devices/system/cpu/online").unlink()
    write_files(node.folder, {"proc/stat": "cpu  1\ncpu0 1\ncpu1 1\ncpu2 1\ncpu3 1\n"})
    assert node.tick(web=1, job=3) == {"cpuLimitMilli": 1000}


def test_exclusive_cpus_are_skipped(node):
    node.configure(exclusiveCpus="12-14")
    assert node.tick(web=5, job=9)["cpus"] == "10-11,15"


def test_the_static_policy_gets_a_quota_and_no_cpuset(node):
    node.may_use_cpusets = False
    assert node.tick(web=4, job=9) == {"cpuLimitMilli": 4000}


def test_a_pod_bound_to_a_zone_gets_a_quota(node):
    node.configure(job_controls={"cpus": "0-7"})
    assert node.tick(web=4, job=8) == {"cpuLimitMilli": 4000}


@pytest.mark.parametrize("gap", [{"job": None, "node": 16}, {"job": 0, "node": None}])
def test_a_missing_reading_changes_nothing(node, gap):
    held = node.tick(web=4, job=9)
    assert [node.tick(web=0, **gap) for _ in range(15)] == [held] * 15


def test_a_restart_keeps_the_hold_and_its_record(node):
    held, throttles = node.tick(web=4, job=9), node.throttles
    node.restart()
    assert (node.overlay(), node.throttles) == (held, throttles)
    (node.folder / "state/suppression.json").write_text('{"hold": [')
    node.restart()
    assert node.overlay() == {}


@pytest.mark.parametrize("change", [{"mode": "observe"}, {"suppress": None}])
def test_turning_it_off_lifts_everything(node, change):
    node.tick(web=4, job=9)
    node.configure(**change)
    assert node.overlay() == {}
    assert not node.throttles[0]["ongoing"]
    assert not (node.folder / "state/suppression.json").exists()


def test_pressure_on_a_service_cuts_the_allowance_until_it_passes(node):
    def run(share, seconds):
        for _ in range(seconds):
            node.stall(share)
            overlay = node.tick(web=4, job=3.5)
        return overlay.get("cpus")

    assert run(0.02, 3) is None
    assert run(0.4, 10) == "15"
    assert node.throttles[0]["cause"] == "pressure"
    assert run(0.02, 20) == "12-15"


def test_a_service_that_stalls_at_its_own_limit_cuts_nothing(node):
    for second in range(10):
        node.stall(0.4, throttled_us=second * 400_000)
        assert node.tick(web=4, job=3.5) == {}


def test_points_hold_the_means_and_the_throttled_time(node):
    node.now -= 1
    for second in range(31):
        node.stall(0.05, throttled_us=second * 250_000)
        node.tick(web=4, job=3)
    assert node.suppressor.activity()["points"] == [[1_800_000_000, 4, 3, 5, 0, 25]]


def test_the_agent_suppresses_without_its_console_and_restore_undoes_it(node):
    folder, started, done = node.folder, time.monotonic(), threading.Event()
    originals = {"cpuset.cpus": "0-15\n"}
    write_files(folder / JOB, originals)
    use = {"web": 4}

    def count():
        web = job = 0
        last = started
        while not done.wait(0.01):
            elapsed, last = time.monotonic() - last, time.monotonic()
            web, job = web + use["web"] * elapsed, job + 10 * elapsed
            stat = f"cpu0 0 0 0 {int(last * 100)} 0 0 0 0\n"
            files = {f"{WEB}/cpu.stat": web, f"{JOB}/cpu.stat": job}
            files = {name: f"usage_usec {int(used * 1e6)}\n" for name, used in files.items()}
            for name, text in (files | {"proc/stat": stat}).items():
                write_files(folder, {"next": text})
                (folder / "next").replace(folder / name)

    def cpus_become(*texts):
        eventually(lambda: (folder / JOB / "cpuset.cpus").read_text().strip() in texts)

    (folder / "proc").mkdir()
    threading.Thread(target=count, daemon=True).start()
    flags = ["--proc-root", folder / "proc", "--sys-root", folder / "sys", "--report-every", 1]
    with fake_console() as console:
        console.config, url = body(), console.url
        try:
            with running_agent(folder, url, "token", *flags) as agent:
                cpus_become("12-15")
                eventually(lambda: console.reports[-1]["agent"]["activity"]["throttles"])
                agent.kill()
            console.status, use["web"] = 503, 6
            with running_agent(folder, url, "token", *flags) as agent:
                cpus_become("14-15")
                agent.kill()
        finally:
            done.set()
    assert restore(folder).returncode == 0
    assert {name: (folder / JOB / name).read_text() for name in originals} == originals
