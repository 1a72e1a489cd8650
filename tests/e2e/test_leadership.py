"""One scheduler at a time binds, through crashes, freezes and outages."""

import os
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from tests.support.api_proxy import BIND
from tests.support.control_plane import LEASES
from tests.support.installation import Installation, eventually
from tests.support.kube_objects import node, pod

ONE_KEY = {"LOADLINE_SECRET_KEY": "the-same-key-for-both-" * 3}


@pytest.fixture(autouse=True)
def _no_earlier_leader(cluster):
    cluster.free_lease()


def holder(cluster):
    return cluster.request("GET", f"{LEASES}/loadline-scheduler")["spec"].get("holderIdentity")


def database_of(installation):
    (path,) = installation.data_dir.glob("loadline.sqlite3")
    return path


def column(installation, query):
    with closing(sqlite3.connect(database_of(installation))) as database:
        return {value for (value,) in database.execute(query)}


def live_pods(installation):
    return column(installation, "SELECT name FROM decisions_pod WHERE ended_at IS NULL")


def test_an_installation_outlasts_a_rival_a_crash_and_outages(cluster, tmp_path):
    cluster.create(node("kept"), node("doomed", unschedulable=True), pod("first"), pod("brief"))
    with Installation(tmp_path / "ours", kubeconfig=cluster.kubeconfig, env=ONE_KEY) as ours:
        eventually(lambda: all(cluster.placements().values()))
        eventually(lambda: live_pods(ours) == {"first", "brief"})

        rival = Installation(tmp_path / "rival", kubeconfig=cluster.kubeconfig, env=ONE_KEY)
        rival.launch()
        try:
            assert rival.process.wait(60) == 1
            assert "another Loadline installation" in rival.output()
        finally:
            rival.stop()

        os.killpg(ours.process.pid, signal.SIGKILL)
        ours.stop()
        cluster.delete_pod("brief")
        cluster.request("DELETE", "/api/v1/nodes/doomed")
        cluster.create(pod("after-crash"))
        ours.start(wait_for="/healthz")
        assert cluster.wait_for_binding("after-crash", timeout=20) == "kept"
        eventually(lambda: live_pods(ours) == {"first", "after-crash"})
        eventually(lambda: column(ours, "SELECT name FROM nodes_node") == {"kept"})

        with closing(sqlite3.connect(database_of(ours), timeout=30)) as database:
            database.execute("BEGIN EXCLUSIVE")
            cluster.create(pod("while-locked"))
            assert cluster.wait_for_binding("while-locked", timeout=10) == "kept"
        eventually(lambda: "while-locked" in column(ours, "SELECT name FROM decisions_decision"))

        cluster.restart_api_server()
        cluster.create(pod("after-restart"))
        assert cluster.wait_for_binding("after-restart") == "kept"

        assert ours.stop() == 0
        assert not holder(cluster)


def test_a_thawed_leader_leaves_binding_to_its_successor(cluster, proxy, tmp_path):
    cluster.create(node("shared"))
    with Installation(tmp_path / "a", kubeconfig=proxy.kubeconfig, env=ONE_KEY) as first:
        frozen = holder(cluster)
        env = ONE_KEY | {"DATABASE_URL": f"sqlite:///{database_of(first)}"}
        with Installation(tmp_path / "b", kubeconfig=cluster.kubeconfig, env=env):
            assert holder(cluster) == frozen
            # The first scheduler has decided, and is about to send its bind again.
            proxy.inject(BIND, 429, times=5)
            cluster.create(pod("contested"))
            eventually(lambda: proxy.times_of(BIND))
            os.killpg(first.process.pid, signal.SIGSTOP)
            try:
                eventually(lambda: holder(cluster) != frozen, 20)
                cluster.create(pod("meanwhile"))
                proxy.heal()
                thawed_at = time.monotonic()
            finally:
                os.killpg(first.process.pid, signal.SIGCONT)
            eventually(lambda: "Standing by" in first.output(), 20)
            eventually(lambda: all(cluster.placements().values()), 20)
            writes = proxy.times_of(r"^(POST|PATCH) /api/")
            assert [moment for moment in writes if moment > thawed_at] == []

        cluster.create(pod("handed-back"))
        assert cluster.wait_for_binding("handed-back", timeout=15) == "shared"
