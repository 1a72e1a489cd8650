from types import SimpleNamespace

import pytest

from console.runtime.cluster_api import Page, WatchEvent
from console.runtime.crew import Crew
from console.runtime.informer import Informer
from console.runtime.mailbox import Mailbox
from scheduling.policy import PolicySet
from scheduling.scheduler import Scheduler
from tests.support.kube_objects import node


@pytest.mark.parametrize(("change", "cpu"), [("MODIFIED", 4), ("DELETED", "lots")])
def test_an_unreadable_object_is_a_problem_until_it_is_mended_or_gone(change, cpu):
    crew, scheduler, problems = Crew(), Scheduler(PolicySet()), []
    mailbox = Mailbox(crew.stopping)

    def note_problem():
        mailbox.deliver(scheduler, 0)
        problems.append(informer.problem())

    def watch(path, version):
        note_problem()
        item = node("odd", cpu=cpu)
        item["metadata"]["resourceVersion"] = "2"
        yield WatchEvent(change, item)
        note_problem()
        crew.stopping.set()

    pages = [Page([node("odd", cpu="lots"), node("fine")], "1")]
    api = SimpleNamespace(list_pages=lambda path: pages, watch=watch)
    informer = Informer("Node", "/api/v1/nodes", api, mailbox, crew)
    informer.run()

    assert problems[0].startswith("Node odd is not counted: ")
    assert problems[1] == ""
    assert scheduler.cluster.node("fine")
