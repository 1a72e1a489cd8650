"""Keeps the core's picture of one kind of object current."""

import logging
import random
import time
from functools import partial

from console.runtime.cluster_api import ApiError, ClusterApi, Raw
from console.runtime.crew import Crew
from console.runtime.mailbox import Mailbox
from scheduling.kinds import KINDS, key_of
from scheduling.scheduler import Scheduler

_log = logging.getLogger(__name__)
# 410: the version is too old. 504: it is too new, as after a restore of etcd.
_NEEDS_NEW_LIST = (410, 504)
_LOOK_FOR_CRD_SECONDS = 3
_SHORTEST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 4.0


class Informer:
    """List, then watch; resume after a break, and list again if changes were missed."""

    def __init__(self, kind: str, path: str, api: ClusterApi, mailbox: Mailbox, crew: Crew) -> None:
        self.name = f"watching {kind} objects"
        # Set through the mailbox, so it is true only once the core has what was read.
        self.is_current = False
        self._kind = kind
        self._path = path
        self._api = api
        self._mailbox = mailbox
        self._crew = crew
        self._version: str | None = None
        self._is_following = False
        # Why the core refused each object, by key. Changed only on the core's thread.
        self._unreadable: dict[str, str] = {}

    def problem(self) -> str:
        """An unreadable object matters: if it is a bound pod, its room looks free."""
        return next(iter(self._unreadable.copy().values()), "")

    def run(self) -> None:
        pause_seconds = _SHORTEST_PAUSE_SECONDS
        while not self._crew.stopping.is_set():
            began_at = time.monotonic()
            try:
                if self._version is None:
                    self._version = self._list()
                    self._set_following(True)
                self._watch(self._version)
            except Exception as error:
                if KINDS[self._kind].optional and _is_absent(error):
                    self._wait_for_crd()
                    continue
                self._set_following(False)
                self._crew.note_failure(self.name, error)
                if not isinstance(error, ApiError) or error.status in _NEEDS_NEW_LIST:
                    self._version = None
            if time.monotonic() - began_at > _LONGEST_PAUSE_SECONDS and self._is_following:
                pause_seconds = _SHORTEST_PAUSE_SECONDS
            elif self._is_following:
                self._crew.stopping.wait(_SHORTEST_PAUSE_SECONDS)
            else:
                self._crew.stopping.wait(pause_seconds * random.uniform(0.5, 1))
                pause_seconds = min(2 * pause_seconds, _LONGEST_PAUSE_SECONDS)

    def _wait_for_crd(self) -> None:
        """Without its CRD a kind has no objects, which is all there is to know."""
        if self._version is not None or not self._is_following:
            self._version = None
            self._mailbox.post(partial(self._retain, set()))
            self._set_following(True)
        self._crew.stopping.wait(_LOOK_FOR_CRD_SECONDS)

    def _list(self) -> str:
        keys: set[str] = set()
        version = ""
        for page in self._api.list_pages(self._path):
            if self._crew.stopping.is_set():
                break
            version = page.resource_version
            for item in page.items:
                keys.add(key_of(self._kind, item))
                self._mailbox.post(partial(self._apply, "ADDED", item))
        else:
            self._mailbox.post(partial(self._retain, keys))
        return version

    def _watch(self, version: str) -> None:
        if self._crew.stopping.is_set():
            return
        for change, item in self._api.watch(self._path, version):
            if self._crew.stopping.is_set():
                return
            self._version = item["metadata"]["resourceVersion"]
            if change != "BOOKMARK":
                self._mailbox.post(partial(self._apply, change, item))
            self._set_following(True)

    def _set_following(self, is_following: bool) -> None:
        if is_following != self._is_following:
            self._is_following = is_following
            self._mailbox.post(lambda *_: setattr(self, "is_current", is_following))
            if is_following:
                self._crew.note_success(self.name)

    def _retain(self, keys: set[str], scheduler: Scheduler, now: float) -> None:
        scheduler.retain(self._kind, keys, now)
        self._unreadable = {key: why for key, why in self._unreadable.items() if key in keys}

    def _apply(self, change: str, item: Raw, scheduler: Scheduler, now: float) -> None:
        if self._unreadable:
            self._unreadable.pop(key_of(self._kind, item), None)
        try:
            if change == "DELETED":
                scheduler.remove(self._kind, item, now)
            else:
                scheduler.upsert(self._kind, item, now)
        except ValueError as error:
            problem = f"{self._kind} {item['metadata'].get('name')} is not counted: {error}"
            _log.warning("%s", problem)
            self._unreadable[key_of(self._kind, item)] = problem


def _is_absent(error: Exception) -> bool:
    """A 403 does not count: the objects may exist, and to schedule without them breaks them."""
    return isinstance(error, ApiError) and error.status == 404
