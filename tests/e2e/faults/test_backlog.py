"""Every fault of the API at once, in the middle of a backlog that leaves no room for a mistake."""

import math

from tests.support.api_proxy import BIND, POD_WATCH, WATCH
from tests.support.faults import Stage, kill
from tests.support.installation import Installation
from tests.support.waiting import eventually


def throttle_binds_after(proxy, *, answered, unanswered=0):
    """The new faults are in place before the old 429s end, so the backlog cannot slip through."""
    pattern = f"{BIND}(?#{len(proxy.log)})"
    proxy.inject(pattern, None, times=answered)
    proxy.inject(pattern, "lose-reply", times=unanswered)
    proxy.inject(pattern, 429, times=math.inf)
    return pattern


def test_a_cut_watch_a_410_a_429_and_a_kill_leave_every_node_exactly_full(cluster, proxy, tmp_path):
    stage = Stage(cluster, nodes=12, slots=10)
    first_throttle = throttle_binds_after(proxy, answered=20)

    with Installation(tmp_path, kubeconfig=proxy.kubeconfig) as loadline:
        stage.arm(loadline)
        for _ in range(stage.room - 1):
            stage.add_job()
        eventually(lambda: stage.jobs_by_node().total() == 20, 30)
        eventually(lambda: len(proxy.times_of(BIND)) > 20)

        proxy.cut_watches()
        stage.add_job()
        eventually(lambda: loadline.request("GET", "/readyz").status == 503, 30)
        proxy.inject(POD_WATCH, 410)
        proxy.heal(WATCH)
        eventually(lambda: "injected 410" in loadline.output(), 30)
        eventually(lambda: loadline.request("GET", "/readyz").status == 200, 30)

        throttle_binds_after(proxy, answered=30, unanswered=5)
        proxy.heal(first_throttle)
        eventually(lambda: stage.jobs_by_node().total() >= 50, 30)
        kill(loadline)
        assert stage.jobs_by_node().total() <= 55

        proxy.heal()
        loadline.start(wait_for="/healthz")
        stage.assert_unharmed()
