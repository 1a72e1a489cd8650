"""Unsent reports on the disk, so that they outlast the agent. Failing here costs only that."""

import os
from collections.abc import Iterator
from contextlib import suppress

from nodeagent.clock import Clock


class Spool:
    """A file is named for its first second by the node's clock, which the next agent shares."""

    def __init__(self, folder: str, clock: Clock) -> None:
        self._folder = folder
        self._clock = clock

    def saved(self) -> Iterator[tuple[int, str, bytes]]:
        """The start, name and content of each report, oldest first."""
        with suppress(OSError):
            for name in sorted(filter(str.isdecimal, os.listdir(self._folder)), key=int):
                with open(os.path.join(self._folder, name), "rb") as file:
                    yield int(name), name, file.read()

    def save(self, start: int, content: bytes) -> str | None:
        """Return the file's name, or None if the disk would not take it."""
        name = str(start + self._clock.stepped_seconds())
        try:
            os.makedirs(self._folder, exist_ok=True)
            with open(os.path.join(self._folder, name), "wb") as file:
                file.write(content)
        except OSError:
            self.remove(name)
            return None
        return name

    def remove(self, name: str) -> None:
        with suppress(OSError):
            os.remove(os.path.join(self._folder, name))
