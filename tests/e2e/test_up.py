"""`loadline up` on a real control plane."""

import subprocess
from contextlib import ExitStack

import pytest
import redis

from tests.support import kube_objects
from tests.support.installation import LOADLINE, Installation, clean_environment
from tests.support.servers import postgres_server, redis_server
from tests.support.waiting import eventually


@pytest.fixture(params=["embedded", "postgresql and redis"])
def servers(request):
    if request.param == "embedded":
        yield {}
        return
    with postgres_server() as database_url, redis_server() as broker_url:
        yield {"DATABASE_URL": database_url, "CELERY_BROKER_URL": broker_url}


def test_two_starts_at_once_make_one_installation_that_schedules(cluster, servers, tmp_path):
    cluster.create(kube_objects.node("only"))
    policy = tmp_path / "policy.yaml"
    policy.write_text(
        "{apiVersion: loadline.dev/v1, kind: Threshold, metadata: {name: default}, spec: {cpu: 40}}"
    )
    options = {"kubeconfig": cluster.kubeconfig, "mode": "enforce", "policy": policy}
    first, second = (Installation(tmp_path, env=servers, **options) for _ in range(2))
    with ExitStack() as running:
        for installation in (first, second):
            installation.launch()
            running.callback(installation.stop)
        first.start()
        second.start()
        assert [bool(first.login), bool(second.login)].count(True) == 1
        assert first.api("GET", "mode/").json["mode"] == "enforce"

        first.report("only", cpu_cores=2)
        eventually(lambda: is_refused_for_load(cluster), 30)
        cluster.create(kube_objects.pod("waiting"))
        eventually(lambda: cluster.pending_message("waiting"))
        assert second.api("PUT", "thresholds/default/", {"spec": {"cpu": 90}}).status == 200
        assert cluster.wait_for_binding("waiting") == "only"
        explain = "pods/default/waiting/explain/"
        eventually(lambda: first.api("GET", explain).json.get("outcome") == "bound")
        if servers:
            with redis.Redis.from_url(servers["CELERY_BROKER_URL"]) as broker:
                assert broker.info("commandstats")["cmdstat_lpush"]["calls"] > 0
                eventually(lambda: broker.llen("celery") == 0)
            assert not list(first.data_dir.glob("*.sqlite3"))
        assert (first.stop(), second.stop()) == (0, 0)
        assert "Traceback" not in first.output() + second.output()


def is_refused_for_load(cluster):
    """Whether the report has reached the scheduler, tried with a pod that is then removed."""
    cluster.create(kube_objects.pod("probe"))
    eventually(lambda: cluster.pending_message("probe") or cluster.placements()["probe"])
    message = cluster.pending_message("probe") or ""
    cluster.delete_pod("probe")
    return "usage exceed threshold" in message


def test_a_restart_undoes_nothing_and_a_rival_is_refused(cluster, tmp_path):
    with Installation(tmp_path, kubeconfig=cluster.kubeconfig, mode="enforce") as installation:
        assert installation.api("PUT", "mode/", {"mode": "observe"}).status == 200
        installation.stop()
        installation.start()
        assert installation.api("GET", "mode/").json["mode"] == "observe"
        assert "password" not in installation.output()

        options = ["--kubeconfig", cluster.kubeconfig, "--port", "0", "--data-dir", tmp_path / "b"]
        rival = subprocess.run(
            [*LOADLINE, "up", *options], env=clean_environment(), capture_output=True, timeout=60
        )
        assert (rival.returncode, rival.stdout) == (1, b"")
        assert b"another Loadline installation" in rival.stderr
