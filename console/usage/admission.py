"""Keeps reports from taking the whole of a web process, so that pages still answer."""

import logging
import random
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings

_THREADS_LEFT_TO_PAGES = 4
# More would only share one interpreter more thinly with the pages.
_WORKING = 3
_LONGEST_WAIT_SECONDS = 5
_RETRY_AFTER_SECONDS = range(1, 31)
_REMEMBERED_SECONDS = 30
_REFUSALS_A_SECOND_OF_WAIT = 10

_log = logging.getLogger(__name__)
_admitted = threading.Semaphore(settings.WEB_THREADS - _THREADS_LEFT_TO_PAGES)
_working = threading.Semaphore(_WORKING)
_refused_at: deque[float] = deque(maxlen=len(_RETRY_AFTER_SECONDS) * _REFUSALS_A_SECOND_OF_WAIT)


class OverloadedError(Exception):
    """The more were refused lately, the more widely their returns are spread."""

    def __init__(self) -> None:
        super().__init__("Reports are arriving faster than they can be stored. Send this again.")
        now = time.monotonic()
        lately = sum(at > now - _REMEMBERED_SECONDS for at in _refused_at.copy())
        if not lately:
            _log.warning("Reports are being turned away; their agents will send them again.")
        _refused_at.append(now)
        waits = _RETRY_AFTER_SECONDS[: 1 + lately // _REFUSALS_A_SECOND_OF_WAIT]
        self.retry_after_seconds = random.choice(waits)


@contextmanager
def place_in_line() -> Iterator[None]:
    yield from _holding(_admitted, 0)


@contextmanager
def turn_to_work() -> Iterator[None]:
    yield from _holding(_working, _LONGEST_WAIT_SECONDS)


def _holding(places: threading.Semaphore, wait_seconds: float) -> Iterator[None]:
    if not places.acquire(timeout=wait_seconds):
        raise OverloadedError
    try:
        yield
    finally:
        places.release()
