"""Keeps reports from taking the whole of a web process, so that pages still answer."""

import logging
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rest_framework.exceptions import APIException

# Of a process's 16 threads.
_ADMITTED = 12
# More would only share one interpreter more thinly with the pages.
_WORKING = 3
_LONGEST_WAIT_SECONDS = 5
_RETRY_AFTER_SECONDS = (2, 10)
_WARN_EVERY_SECONDS = 60

_log = logging.getLogger(__name__)
_warn_at = 0.0
_admitted = threading.Semaphore(_ADMITTED)
_working = threading.Semaphore(_WORKING)


class Overloaded(APIException):
    status_code = 503
    default_detail = "Reports are arriving faster than they can be stored. Send this one again."

    def __init__(self) -> None:
        super().__init__()
        # The framework turns this into Retry-After.
        self.wait = random.randint(*_RETRY_AFTER_SECONDS)


@contextmanager
def place_in_line() -> Iterator[None]:
    yield from _holding(_admitted, 0)


@contextmanager
def turn_to_work() -> Iterator[None]:
    yield from _holding(_working, _LONGEST_WAIT_SECONDS)


def _holding(places: threading.Semaphore, wait_seconds: float) -> Iterator[None]:
    global _warn_at
    if not places.acquire(timeout=wait_seconds):
        if time.monotonic() >= _warn_at:
            _warn_at = time.monotonic() + _WARN_EVERY_SECONDS
            _log.warning("Reports are being turned away; their agents will send them again.")
        raise Overloaded
    try:
        yield
    finally:
        places.release()
