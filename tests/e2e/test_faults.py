"""Every fault at once, in the middle of a backlog that leaves no room for a mistake."""

import math
import os
import signal
from collections import Counter

from tests.support.api_proxy import BIND, POD_WATCH, WATCH
from tests.support.installation import Installation, eventually
from tests.support.kube_objects import node, pod

NODES = [f"full-{index}" for index in range(12)]
PODS_PER_NODE = 10
POD_LIST = r"^GET /api/v1/pods\?limit"


def pods_per_node(cluster):
    return Counter(filter(None, cluster.placements().values()))


def throttle_binds_after(proxy, *, answered, unanswered=0):
    """The new faults are in place before the old 429s end, so the backlog cannot slip through."""
    pattern = f"{BIND}(?#{len(proxy.log)})"
    proxy.inject(pattern, None, times=answered)
    proxy.inject(pattern, "lose-reply", times=unanswered)
    proxy.inject(pattern, 429, times=math.inf)
    return pattern


def test_a_cut_watch_a_410_a_429_and_a_kill_leave_every_node_exactly_full(cluster, proxy, tmp_path):
    cluster.free_lease()
    cluster.create(*(node(name, cpu=PODS_PER_NODE) for name in NODES))
    cluster.create(*(pod(f"job-{n}", cpu=1) for n in range(len(NODES) * PODS_PER_NODE - 1)))
    first_throttle = throttle_binds_after(proxy, answered=20)

    with Installation(tmp_path, kubeconfig=proxy.kubeconfig) as loadline:
        eventually(lambda: pods_per_node(cluster).total() == 20, 30)
        eventually(lambda: len(proxy.times_of(BIND)) > 20)

        proxy.cut_watches()
        cluster.create(pod("unseen", cpu=1))
        eventually(lambda: loadline.request("GET", "/readyz").status == 503, 30)
        lists_before = len(proxy.times_of(POD_LIST))
        proxy.inject(POD_WATCH, 410)
        proxy.heal(WATCH)
        eventually(lambda: len(proxy.times_of(POD_LIST)) > lists_before, 30)

        throttle_binds_after(proxy, answered=30, unanswered=5)
        proxy.heal(first_throttle)
        eventually(lambda: pods_per_node(cluster).total() >= 50, 30)
        os.killpg(loadline.process.pid, signal.SIGKILL)
        loadline.stop()
        assert pods_per_node(cluster).total() <= 55

        proxy.heal()
        loadline.start(wait_for="/healthz")
        eventually(lambda: all(cluster.placements().values()), 60)

    # No pod was deleted, so a node that was ever overfilled still is.
    assert pods_per_node(cluster) == dict.fromkeys(NODES, PODS_PER_NODE)
