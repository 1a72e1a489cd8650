"""Decides what a file's original is, while the kubelet and the runtime change things too."""

from collections.abc import Iterable
from typing import Any

from nodeagent import cgroup_files as files
from nodeagent.cgroup_files import folder_of, name_of, value_of
from nodeagent.cgroups import CgroupTree
from nodeagent.controls import CPUSET_FILES, WEIGHT_FILES, files_of
from nodeagent.state import Journal

# What the kubelet writes when a pod is resized in place.
_SIZED_FILES = files_of(
    "cpuWeight", "cpuLimitMilli", "memoryLimitBytes", "memoryMinBytes", "memoryHighBytes"
)
# A resize takes several writes, and the kubelet tries again after a failure.
_RESIZE_SECONDS = 600
_PAUSE_SECONDS = 120
_WEIGHTS_AFTER_IDLE = {"cpu.weight": "100", "cpu.shares": "1024"}


class Draft:
    """The journal's next content.

    A sized file has a note: `ours`, the values that the agent may have left there; `foreign`, the
    last value that someone else wrote; and `awaited`, true from a resize until such a write.
    """

    def __init__(self, journal: Journal, tree: CgroupTree, now: float) -> None:
        self._journal = journal
        self._tree = tree
        self._now = now
        self.originals = dict(journal.originals)
        self._notes = dict(journal.notes)
        self._sizes = dict(journal.sizes)

    def review(self, uid: str, size: str | None, paths: Iterable[str]) -> None:
        """Bring the originals of one pod's recorded files up to date."""
        known_size = self._sizes.get(uid, {}).get("size")
        is_resized = size is not None and known_size is not None and size != known_size
        if size is not None and size != known_size:
            self._sizes[uid] = {"size": size} | ({"resizedAt": self._now} if is_resized else {})
        is_recent = self._was_resized_within(uid, _RESIZE_SECONDS)
        for path in paths:
            if path in self._notes:
                self._review_sized(path, is_resized=is_resized, is_recent=is_recent)
            elif self._tree.version == 1 and name_of(path) in CPUSET_FILES:
                # A container that starts under a narrowed pod copies the narrowed set.
                for group in files.groups_below(self._tree, folder_of(path)):
                    self.originals.setdefault(f"{group}/{name_of(path)}", self.originals[path])

    def is_resizing(self, uid: str) -> bool:
        return self._was_resized_within(uid, _PAUSE_SECONDS)

    def record(self, path: str, current: str, target: str | None) -> None:
        """Call before `path` may change. An original on record wins over what is there now."""
        self.originals.setdefault(path, f"{current}\n")
        name = name_of(path)
        if name in _SIZED_FILES:
            note = self._notes.get(path, {"ours": []})
            ours = [current] if current in note["ours"] or path not in self._notes else []
            ours.append(target or _WEIGHTS_AFTER_IDLE[name])
            if name in WEIGHT_FILES and self._is_idle(path):
                ours.append(_WEIGHTS_AFTER_IDLE[name])
            self._notes[path] = note | {"ours": sorted(set(ours))}

    def forget(self, path: str) -> None:
        self.originals.pop(path, None)
        self._notes.pop(path, None)

    def keep_sizes_of(self, uids: Iterable[str]) -> None:
        self._sizes = {uid: self._sizes[uid] for uid in uids if uid in self._sizes}

    def save(self, cgroup_root: str) -> None:
        self._journal.save(cgroup_root, dict(self.originals), dict(self._notes), dict(self._sizes))

    def _review_sized(self, path: str, *, is_resized: bool, is_recent: bool) -> None:
        note: dict[str, Any] = dict(self._notes[path])
        current = value_of(path, files.read_or_none(self._tree, path) or "")
        if (
            current
            and current not in note["ours"]
            # After a crash in the middle of a restore, the original itself is no news.
            and current != value_of(path, self.originals[path])
            and not (name_of(path) in WEIGHT_FILES and self._is_idle(path))
        ):
            note["foreign"] = current
        if is_resized:
            note["awaited"] = True
        if "foreign" in note and (note.pop("awaited", False) or is_recent):
            self.originals[path] = f"{note.pop('foreign')}\n"
        self._notes[path] = note

    def _is_idle(self, weight_path: str) -> bool:
        idle = files.read_or_none(self._tree, f"{folder_of(weight_path)}/cpu.idle") or ""
        return idle.strip() == "1"

    def _was_resized_within(self, uid: str, seconds: float) -> bool:
        resized_at = self._sizes.get(uid, {}).get("resizedAt")
        return resized_at is not None and 0 <= self._now - resized_at < seconds
