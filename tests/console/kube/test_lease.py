"""Leader election, on a real API server and a clock that the test turns."""

from types import SimpleNamespace

import pytest

from console.kube.credentials import Credentials
from console.kube.lease import Lease
from console.kube.transport import Transport


@pytest.fixture
def clock(monkeypatch):
    turned = SimpleNamespace(now=1000.0)
    monkeypatch.setattr("console.kube.lease._clock", lambda: turned.now)
    return turned


@pytest.fixture
def pair(control_plane, clock):
    control_plane.free_lease()
    transport = Transport(Credentials(control_plane.kubeconfig))
    leases = [Lease(transport, name, "ours") for name in ("first", "second")]
    for lease in leases:
        lease.campaign()
    yield leases
    control_plane.free_lease()


def test_a_renewed_lease_stays_with_its_holder(pair, clock):
    first, second = pair
    for _ in range(4):
        clock.now += 6
        first.campaign()
        second.campaign()
        assert (first.is_held(), first.term, second.is_held()) == (True, 1, False)
    assert second.waiting_for().startswith("Standing by: first")


def test_a_silent_holder_stops_before_its_successor_starts(pair, clock):
    first, second = pair
    clock.now += 8
    second.campaign()
    assert (first.is_held(), second.is_held()) == (False, False)
    clock.now += 3
    second.campaign()
    first.campaign()
    assert (first.is_held(), first.term, second.is_held()) == (False, None, True)


def test_a_released_lease_is_taken_at_once_and_begins_a_new_term(pair):
    first, second = pair
    first.release()
    second.campaign()
    assert (first.is_held(), second.is_held()) == (False, True)
    second.release()
    first.campaign()
    assert first.term == 2


def test_deleting_the_lease_does_not_make_two_leaders(pair, control_plane):
    first, second = pair
    control_plane.free_lease()
    second.campaign()
    assert (first.is_held(), second.is_held()) == (True, False)
    first.campaign()
    second.campaign()
    assert (first.is_held(), second.is_held()) == (True, False)
