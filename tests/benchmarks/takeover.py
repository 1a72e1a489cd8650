"""How long a standby takes to take over: `python -m tests.benchmarks.takeover [NODES]`.

The leader is killed with Redis down, on a real API server. Given NODES, the cluster is the
stand-in of `worker_memory` with 30 pods a node. That one binds nothing and has no changes to catch
up with, so the time ends when the successor says that it is placing pods.
"""

import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks.worker_memory import serve_cluster
from tests.support import kube_objects as kube
from tests.support.control_plane import ControlPlane
from tests.support.faults import column, kill, replica, wait_for_standby
from tests.support.installation import Installation
from tests.support.servers import running_postgres, running_redis
from tests.support.waiting import eventually

# More than one page of a list, so that the successor has to prove its watch current.
_RUNNING_PODS = 600
_SCHEDULING = "SELECT identity FROM runtime_heartbeat WHERE scheduling"


@contextmanager
def _pair(kubeconfig):
    """Yields the leader, which has a warm standby and no broker, and its database."""
    with (
        tempfile.TemporaryDirectory() as folder,
        running_postgres() as postgres,
        running_redis() as redis,
    ):
        urls = {"database": postgres.url, "broker": redis.url}
        with (
            replica(Path(folder, "a"), kubeconfig, **urls) as leader,
            replica(Path(folder, "b"), kubeconfig, **urls),
        ):
            wait_for_standby(postgres.url)
            redis.crash()
            yield leader, postgres


def _on_a_real_server():
    with ControlPlane() as plane:
        plane.create(kube.node("roomy", cpu=1000, memory="1Ti", pods=1000))
        plane.create(*(kube.pod(f"old-{n}", nodeName="roomy") for n in range(_RUNNING_PODS)))
        for number, (case, end, freezes) in enumerate(
            [
                ("leader stopped", Installation.stop, False),
                ("leader killed", kill, False),
                ("leader killed, database frozen", kill, True),
            ]
        ):
            plane.free_lease()
            with _pair(plane.kubeconfig) as (leader, postgres):
                if freezes:
                    postgres.freeze()
                began_at = time.monotonic()
                end(leader)
                plane.create(kube.pod(f"new-{number}"))
                plane.wait_for_binding(f"new-{number}", timeout=120)
                yield f"{case}: first bind", time.monotonic() - began_at
                postgres.thaw()


def _on_the_stand_in(node_count):
    with (
        tempfile.TemporaryDirectory() as folder,
        _pair(serve_cluster(folder, node_count, 30 * node_count)) as (leader, postgres),
    ):
        first, began_at = column(postgres.url, _SCHEDULING), time.monotonic()
        kill(leader)
        eventually(lambda: column(postgres.url, _SCHEDULING) - first, 300, "a successor")
        yield f"leader killed, {30 * node_count:,} pods: scheduling", time.monotonic() - began_at


def main(node_count=0):
    rows = list(_on_the_stand_in(node_count) if node_count else _on_a_real_server())
    print("| With Redis down | Seconds |\n|---|---|")
    for case, seconds in rows:
        print(f"| {case} | {seconds:.1f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
