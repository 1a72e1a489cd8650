"""A real kube-scheduler places pods on the same nodes."""

import math

from tests.support.api_proxy import BIND
from tests.support.faults import Stage, column, replica, sqlite_url
from tests.support.waiting import eventually

THEIRS = {"schedulerName": "default-scheduler"}


def test_each_scheduler_counts_what_the_other_has_bound(cluster, proxy, tmp_path):
    stage = Stage(cluster, nodes=2, slots=6)
    cluster.start_scheduler()
    try:
        with replica(tmp_path, proxy.kubeconfig) as loadline:
            stage.arm(loadline)
            for spec in [THEIRS, {}] * 4:
                cluster.wait_for_binding(stage.add_job(**spec), timeout=60)

            # Loadline has chosen the last room, and kube-scheduler gets there first.
            proxy.inject(BIND, 429, times=math.inf)
            sent = len(proxy.times_of(BIND))
            ours = [stage.add_job() for _ in range(4)]
            eventually(lambda: len(proxy.times_of(BIND)) >= sent + 4)
            for name in [stage.add_job(**THEIRS) for _ in range(4)]:
                cluster.wait_for_binding(name)
            # Letting the binds through at once would leave it to chance which arrives first.
            query = "SELECT message FROM decisions_decision"
            eventually(lambda: "took the cpu first" in str(column(sqlite_url(loadline), query)))
            proxy.heal()

            stage.assert_unharmed()
            assert not any(cluster.placements()[name] for name in ours)
    finally:
        cluster.kill("kube-scheduler")
