"""The service in the test's own process, on a real API server."""

import threading

import pytest
from django.db import OperationalError

from console.runtime import controllers
from console.runtime.controllers import Controller, register_controller
from console.runtime.mailbox import NotLeadingError
from console.runtime.service import SchedulerService, run_on_core
from console.usage.loads import LoadPoller
from tests.support.installation import eventually
from tests.support.kube_objects import node, pod

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def service(cluster, settings, monkeypatch):
    cluster.free_lease()
    settings.KUBECONFIG = str(cluster.kubeconfig)
    monkeypatch.setattr(controllers, "_registered", {})
    unstarted = SchedulerService()
    yield unstarted
    unstarted.stop()


def test_nothing_is_bound_until_loads_have_been_read(service, cluster, monkeypatch):
    def refuse(_):
        raise OperationalError("the database is away")

    cluster.create(node("a"), pod("web"))
    with monkeypatch.context() as outage:
        outage.setattr(LoadPoller, "poll", refuse)
        service.start()
        eventually(lambda: service.term and service.term.queued == 1)
        assert service.term.problem().endswith("failed: the database is away")
        assert cluster.placements() == {"web": None}
        with pytest.raises(NotLeadingError):
            run_on_core(lambda *_: None)
    assert cluster.wait_for_binding("web") == "a"


def test_tasks_and_controllers_reach_the_core_and_a_crash_rebuilds_it(service, cluster):
    def publish(count, api):
        api.patch("/api/v1/nodes/a", {"metadata": {"annotations": {"pods": str(count)}}})

    register_controller(
        Controller("counting", 0.1, lambda core, _: core.cluster.requested("a")[2], publish)
    )
    cluster.create(node("a"), pod("web"))
    service.start()
    eventually(
        lambda: cluster.items("/api/v1/nodes")[0]["metadata"].get("annotations") == {"pods": "1"}
    )
    assert run_on_core(lambda *_: threading.current_thread().name) == "scheduling"
    with pytest.raises(ZeroDivisionError):
        run_on_core(lambda *_: 1 / 0)
    first_term = service.term
    assert first_term.is_scheduling()

    first_term.mailbox.post(lambda *_: 1 / 0)
    eventually(lambda: first_term.has_ended)
    cluster.create(pod("later"))
    assert cluster.wait_for_binding("later") == "a"
