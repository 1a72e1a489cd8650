"""Keeps the C library from hoarding freed memory."""

import ctypes
import os
import platform

_M_ARENA_MAX = -8
_ARENAS = 2


def share_arenas() -> None:
    """Call before any thread starts; forks inherit it.

    glibc gives threads up to eight heaps a core, and each keeps what its busiest moment needed.
    A process then grows for as long as some thread has yet to meet its largest task.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, _ARENAS)
