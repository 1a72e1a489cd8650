"""The disks that I/O limits apply to, and the CPUs and memory nodes that exist."""

import glob
import os
from typing import NamedTuple

from nodeagent.readings import read_text

_NOT_DISKS = ("loop", "ram", "zram", "sr", "fd")


class Hardware(NamedTuple):
    # As `major:minor`.
    disks: tuple[str, ...] = ()
    cpus: str = ""
    mems: str = ""


def read_hardware(sys_root: str) -> Hardware:
    def text(*path: str) -> str:
        return (read_text(os.path.join(sys_root, *path)) or "").strip()

    disks = [
        text("block", name, "dev")
        for name in sorted(glob.glob("*", root_dir=os.path.join(sys_root, "block")))
        if not name.startswith(_NOT_DISKS) and text("block", name, "hidden") != "1"
    ]
    return Hardware(
        tuple(filter(None, disks)),
        text("devices/system/cpu/online"),
        text("devices/system/node/has_memory"),
    )
