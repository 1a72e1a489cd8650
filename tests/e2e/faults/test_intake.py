"""Many agents report at once, while the process that stores them and the database are killed."""

import itertools
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from tests.benchmarks.throughput.processes import family
from tests.support.faults import replica
from tests.support.servers import running_postgres
from tests.support.waiting import eventually

_NODES = [f"node-{number}" for number in range(60)]


def _is_running(pid, name):
    try:
        return f"({name}) Z" not in (stat := Path(f"/proc/{pid}/stat").read_text()) and name in stat
    except OSError:
        return False


@pytest.fixture
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def web(postgres, cluster, tmp_path):
    arguments = ("--only", "web", "--web-workers", "1")
    installation = replica(tmp_path, cluster.kubeconfig, database=postgres.url, arguments=arguments)
    yield installation.start("/healthz")
    installation.stop()


def test_every_acknowledged_sample_is_stored_once(web, postgres):
    with ThreadPoolExecutor(len(_NODES)) as agents:
        asked = ({"name": node, "role": "node", "node": node} for node in _NODES)
        tokens = {each["node"]: web.api("POST", "tokens/", each).json["token"] for each in asked}
        first, numbers, acknowledged = int(time.time()) - 3000, itertools.count(), []

        def report_round():
            """A second of its own and a load of its own, so a loss or a repeat moves the mean."""
            number = next(numbers)
            body = {"start": first + number, "interval": 1, "agent": {}}
            body |= {"cpuCores": [number], "memoryBytes": [1e9]}

            def report(node):
                return web.api("POST", f"nodes/{node}/reports/", body, tokens[node]).status

            statuses = set(agents.map(report, _NODES))
            if statuses == {200}:
                acknowledged.append(number)
            return statuses

        def intake_after_a_round():
            assert report_round() == {200}
            pids = family(web.process.pid)
            return next((pid for pid in pids if _is_running(pid, "loadline-intake")), None)

        def wait_until_it_stores():
            """It lowers its priority when it is ready."""
            pid = eventually(intake_after_a_round, 60)
            own = os.getpriority(os.PRIO_PROCESS, 0)
            eventually(lambda: os.getpriority(os.PRIO_PROCESS, pid) > own, 60)
            assert [intake_after_a_round() for _ in range(3)] == [pid] * 3
            return pid

        os.kill(killed := wait_until_it_stores(), signal.SIGKILL)
        assert report_round() == {200}
        second = wait_until_it_stores()
        assert second != killed
        assert "will be replaced" in web.output()

        postgres.crash()
        assert report_round() == {503}
        postgres.start()
        assert intake_after_a_round() == second

        with psycopg.connect(postgres.url) as database:
            means = database.execute("SELECT aggregates->'avg'->0 FROM usage_nodesummary")
            expected = round(1000 * sum(acknowledged) / len(acknowledged), 1)
            assert [mean for (mean,) in means] == [expected] * len(_NODES)
        assert "Traceback" not in web.output()
    web.stop()
    eventually(lambda: not _is_running(second, "loadline-intake"))
