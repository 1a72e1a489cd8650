"""Two replicas on PostgreSQL and Redis, and those servers going away."""

import json
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.support.faults import Stage, column, kill, recorded_bindings, replica, wait_for_standby
from tests.support.servers import running_postgres, running_redis
from tests.support.waiting import eventually

OUTAGE_SECONDS = 60
RESERVATION = {"requests": {"cpu": 1}, "owners": {"namespaces": ["later"]}}


@pytest.fixture
def pair(cluster, tmp_path):
    stage = Stage(cluster, slots=20)
    with running_postgres() as postgres, running_redis() as redis:
        urls = {"database": postgres.url, "broker": redis.url}
        with replica(tmp_path / "a", cluster.kubeconfig, **urls) as leader:
            stage.arm(leader)
            with replica(tmp_path / "b", cluster.kubeconfig, **urls) as standby:
                wait_for_standby(postgres.url)
                yield SimpleNamespace(
                    stage=stage, postgres=postgres, redis=redis, leader=leader, standby=standby
                )


def edit(loadline, revision, priority):
    body = {"revision": revision, "spec": {"priority": priority}}
    return loadline.api("PATCH", "thresholds/default/", body)


def test_one_of_two_editors_wins_and_a_standby_needs_no_broker(pair, cluster):
    stage, replicas = pair.stage, [pair.leader, pair.standby]
    with ThreadPoolExecutor(2) as editors:
        for round_number in range(1, 6):
            revision = pair.leader.api("GET", "thresholds/default/").json["revision"]
            values = [10 * round_number, 10 * round_number + 1]
            replies = list(editors.map(edit, replicas, [revision] * 2, values))
            statuses = [reply.status for reply in replies]
            assert sorted(statuses) == [200, 412]
            for each in replicas:
                stored = each.api("GET", "thresholds/default/").json
                assert stored["revision"] == revision + 1
                assert stored["spec"]["priority"] == values[statuses.index(200)]

        # Without a revision both are taken, and neither undoes the other.
        patches = [{"spec": {"priority": 7}}, {"spec": {"window": "2h"}}]
        list(editors.map(lambda r, p: r.api("PATCH", "thresholds/default/", p), replicas, patches))
        spec = pair.leader.api("GET", "thresholds/default/").json["spec"]
        assert (spec["priority"], spec["window"]) == (7, "2h")

    pair.redis.crash()
    before = [stage.add_job() for _ in range(10)]
    cluster.wait_for_binding(before[0])
    kill(pair.leader)
    after = stage.add_job()
    cluster.wait_for_binding(after, timeout=45)
    eventually(lambda: after in recorded_bindings(pair.postgres.url))
    assert pair.standby.api("PATCH", "thresholds/default/", {"spec": {"priority": 8}}).status == 200
    stage.assert_unharmed()


def assert_unavailable(loadline, method, path, body):
    headers = {"Authorization": f"Bearer {loadline.token}", "Content-Type": "application/json"}
    url, data = f"{loadline.url}/api/v1/{path}", json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError) as refusal:
        opener.open(urllib.request.Request(url, data, headers, method=method), timeout=40)
    with refusal.value as reply:
        assert (reply.status, reply.headers["Retry-After"]) == (503, "5")
        assert "database" in json.load(reply)["detail"]


def test_pods_bind_through_a_minute_without_database_and_broker(pair, cluster):
    """Both servers freeze, the leader dies, and then both are killed and refuse connections."""
    stage, standby, database = pair.stage, pair.standby, pair.postgres.url
    standby.api("PUT", "reservations/kept/", {"spec": RESERVATION})
    eventually(
        lambda: column(database, "SELECT phase FROM reservations_placement") == {"Available"}
    )
    time.sleep(3)
    start = int(time.time()) - 60
    stage.report(standby, "node-0", memory_percent=60, start=start)
    saved = standby.api("PATCH", "thresholds/default/", {"spec": {"priority": 7}}).json
    report = {"start": start + 30, "interval": 1, "cpuCores": [1], "memoryBytes": [1]}
    bound_by_successor = []

    def go_on_until(moment):
        while True:
            bound_by_successor.append(stage.add_job())
            cluster.wait_for_binding(bound_by_successor[-1], timeout=45)
            calls = [
                ("POST", "nodes/node-0/reports/", report),
                ("PATCH", "thresholds/default/", {"spec": {"priority": 8}}),
            ]
            with ThreadPoolExecutor(2) as clients:
                list(clients.map(lambda call: assert_unavailable(standby, *call), calls))
            assert standby.request("GET", "/healthz").status == 200
            if time.monotonic() > moment:
                return
            time.sleep(3)

    began_at = time.monotonic()
    pair.postgres.freeze()
    pair.redis.freeze()
    cluster.wait_for_binding(stage.add_job())
    kill(pair.leader)
    go_on_until(began_at + OUTAGE_SECONDS / 2)
    pair.postgres.crash()
    pair.redis.crash()
    go_on_until(began_at + OUTAGE_SECONDS)
    # The successor has never been able to write, yet keeps the reservation's room.
    stage.assert_unharmed(held=1)

    pair.postgres.start()
    pair.redis.start()
    eventually(lambda: standby.request("GET", "/readyz").status == 200, 30)
    eventually(lambda: recorded_bindings(database) >= set(bound_by_successor), 30)
    stored = standby.api("GET", "thresholds/default/").json
    assert (stored["revision"], stored["spec"]) == (saved["revision"], saved["spec"])
    series = standby.api("GET", "nodes/node-0/utilization/?window=10m").json["series"]
    assert max(point["memory"]["max"] for point in series if point["memory"]) == pytest.approx(
        60, abs=2
    )
    assert standby.api("POST", "nodes/node-0/reports/", report).status < 300
    # Only a worker plans the config of a node that does not report.
    changed_at = time.time()
    standby.api("PUT", "qos-policies/all/", {"spec": {"cpu": {"weight": 321}}})
    query = "SELECT planned_at FROM agents_nodeconfig WHERE node_name = 'node-1'"
    eventually(lambda: max(column(database, query), default=0) > changed_at, 90)
    assert standby.api("DELETE", "reservations/kept/").status == 204
    stage.assert_unharmed()
