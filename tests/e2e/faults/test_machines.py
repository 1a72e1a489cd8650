"""A wrong clock and a full disk, each for the test's own processes alone."""

import resource
import time

from tests.benchmarks.throughput.processes import family
from tests.support.faults import (
    Stage,
    column,
    recorded_bindings,
    replica,
    sqlite_url,
    wait_for_standby,
)
from tests.support.waiting import eventually

HOUR = 3600


def test_wrong_clocks_neither_move_the_lease_nor_evict(cluster, tmp_path):
    stage = Stage(cluster)
    with replica(tmp_path / "behind", cluster.kubeconfig, skew_seconds=-HOUR) as behind:
        database, leader = sqlite_url(behind), stage.holder()
        # To this one, the Lease was last renewed two hours ago.
        with replica(
            tmp_path / "ahead", cluster.kubeconfig, database=database, skew_seconds=HOUR
        ) as ahead:
            stage.arm(ahead)
            wait_for_standby(database)
            cluster.wait_for_binding(stage.add_job())
            assert ahead.request("GET", "/readyz").status == 200

            # The leader cannot tell whether this reading is new, or long out of date.
            stage.report(ahead, "node-0", memory_percent=95, start=int(time.time()) - 30)
            query = "SELECT verdict FROM evictions_eviction"
            eventually(lambda: "3600 s behind" in str(column(database, query)), 20)
            assert "3600 s ahead" in str(column(database, "SELECT problem FROM runtime_heartbeat"))
            assert stage.holder() == leader

            behind.stop()
            stage.assert_unharmed()


def limit_file_size(installation, size):
    """With a limit of one byte, every write to a file fails, the log's included."""
    for pid in family(installation.process.pid):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_a_full_disk_refuses_saves_and_loses_nothing(cluster, tmp_path):
    stage = Stage(cluster)
    with replica(tmp_path, cluster.kubeconfig) as loadline:
        stage.arm(loadline)
        database, change = sqlite_url(loadline), {"spec": {"priority": 7}}
        before = loadline.api("GET", "thresholds/default/").json
        report = {"start": int(time.time()), "interval": 1, "cpuCores": [1], "memoryBytes": [1]}

        limit_file_size(loadline, 1)
        assert loadline.api("PATCH", "thresholds/default/", change).status == 503
        assert loadline.api("POST", "nodes/node-0/reports/", report).status == 503
        jobs = {stage.add_job() for _ in range(3)}
        eventually(lambda: stage.jobs_by_node().total() == 3, 30)
        assert recorded_bindings(database) == set()

        limit_file_size(loadline, resource.RLIM_INFINITY)
        eventually(lambda: recorded_bindings(database) == jobs, 30)
        assert loadline.api("GET", "thresholds/default/").json["revision"] == before["revision"]
        assert loadline.api("PATCH", "thresholds/default/", change).status == 200
        assert loadline.api("POST", "nodes/node-0/reports/", report).status < 300
        assert column(database, "PRAGMA integrity_check") == {"ok"}
        stage.assert_unharmed()
