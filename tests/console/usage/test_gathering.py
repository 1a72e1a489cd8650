import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from console.usage.gathering import Gatherer

_LONG_SECONDS = 60


def test_a_lone_item_does_not_wait_and_later_ones_go_together():
    sizes = []

    def doubled(items):
        sizes.append(len(items))
        return [2 * item for item in items]

    gatherer = Gatherer(doubled, pace_seconds=3600, enough=5)
    assert gatherer.result_of(21, _LONG_SECONDS) == 42
    with ThreadPoolExecutor(5) as pool:
        results = pool.map(lambda item: gatherer.result_of(item, _LONG_SECONDS), range(5))
        assert (list(results), sizes) == ([0, 2, 4, 6, 8], [1, 5])


def test_a_failure_reaches_its_batch_and_no_later_one():
    gatherer = Gatherer(lambda items: [1 / item for item in items], pace_seconds=0, enough=9)
    with pytest.raises(ZeroDivisionError):
        gatherer.result_of(0, _LONG_SECONDS)
    assert gatherer.result_of(4, _LONG_SECONDS) == 0.25


def test_an_item_that_gave_up_behind_a_stuck_batch_is_never_worked_on():
    seen, is_stuck, is_free = [], threading.Event(), threading.Event()

    def work(items):
        seen.extend(items)
        is_stuck.set()
        is_free.wait(_LONG_SECONDS)
        return items

    gatherer = Gatherer(work, pace_seconds=0, enough=9)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(gatherer.result_of, "first", _LONG_SECONDS)
        assert is_stuck.wait(_LONG_SECONDS)
        with pytest.raises(TimeoutError):
            gatherer.result_of("given up", 0)
        is_free.set()
    gatherer.result_of("last", _LONG_SECONDS)
    assert seen == ["first", "last"]
