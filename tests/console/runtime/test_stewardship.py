from types import SimpleNamespace

import pytest

from console.runtime import controllers
from console.runtime.controllers import Controller
from console.runtime.crew import Crew
from console.runtime.elections import Unopposed
from console.runtime.fence import Fence
from console.runtime.stewardship import Stewardship
from tests.support.waiting import eventually


@pytest.mark.parametrize("kind", ["controller", "steward"])
@pytest.mark.parametrize("freezes", [False, True])
def test_a_round_may_not_evict_if_the_leader_froze_just_after_its_check(kind, freezes, monkeypatch):
    election, crew, objections = Unopposed(), Crew(), []
    election.campaign()
    fence = Fence(election)
    fence.take_lead()

    def is_informed():
        election.spell += freezes
        return True

    def evict(*_):
        objections.append(fence.objection_to_evicting())

    controller, steward = Controller(kind, 1, None, evict), SimpleNamespace(resume=int, work=evict)
    monkeypatch.setattr("console.runtime.fence.skew_seconds", lambda: 0)
    monkeypatch.setattr(controllers, "_registered", {kind: controller} if kind != "steward" else {})
    monkeypatch.setattr(
        controllers, "_stewards", {kind: lambda _: steward} if kind == "steward" else {}
    )
    Stewardship(SimpleNamespace(ask=lambda _: None, api=None), fence, is_informed).start(crew)
    try:
        eventually(lambda: objections)
    finally:
        crew.stop(wait_seconds=5)
    assert ("held up" in objections[0]) is freezes
