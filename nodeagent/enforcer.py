"""Brings cgroup files to their wanted values, and back. The only code that writes them."""

import errno
import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from nodeagent.cgroups import CgroupTree, is_inside_a_pod
from nodeagent.controls import CONTROLS, WRITABLE_FILES
from nodeagent.state import Journal

_log = logging.getLogger(__name__)

# By path and by open descriptor, when a cgroup has been removed.
_GONE = (errno.ENOENT, errno.ENODEV)
_NO_CGROUP = "The pod has no cgroup on this node yet."


@dataclass(slots=True)
class ControlState:
    """Wanted, actual, and why not, for one control of one pod."""

    pod: str
    control: str
    wanted: str
    file: str | None = None
    actual: str | None = None
    reason: str | None = None

    def to_json(self) -> dict[str, str | None]:
        return {name: getattr(self, name) for name in self.__slots__}


@dataclass(slots=True)
class Outcome:
    controls: list[ControlState] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    restored_count: int = 0

    @property
    def awaits_a_cgroup(self) -> bool:
        return any(state.reason == _NO_CGROUP for state in self.controls)

    def fail(self, state: ControlState, reason: str) -> None:
        state.reason = reason
        self.errors.append(f"{state.control} of pod {state.pod}: {reason}")


def enforce(pods: Mapping[str, Mapping[str, Any]], tree: CgroupTree, journal: Journal) -> Outcome:
    """Make the files say what `pods` wants, and put back every other file that was changed."""
    outcome = Outcome()
    targets = _locate(pods, tree, outcome)
    _restore(journal.originals.keys() - targets.keys(), tree, journal, outcome, may_forget=True)

    found = {}
    for path, state in targets.items():
        try:
            content = _read(tree.absolute(path))
        except OSError as error:
            _explain(error, path, state, tree, outcome)
            continue
        state.actual = content.strip()
        if not state.actual:
            outcome.fail(state, f"{state.file} is empty, so it has no value to put back later.")
        elif state.actual != state.wanted:
            found[path] = content
    try:
        # An original on record wins: what is there now may be drift, or our own earlier value.
        journal.save(tree.root, found | journal.originals)
    except OSError as error:
        for path in found.keys() - journal.originals.keys():
            del found[path]
            outcome.fail(targets[path], f"Its original cannot be recorded: {error.strerror}.")

    for path in found:
        state = targets[path]
        try:
            _write(tree, path, f"{state.wanted}\n")
            _log.info("Set %s from %s to %s.", path, state.actual, state.wanted)
            state.actual = _read(tree.absolute(path)).strip()
        except OSError as error:
            _explain(error, path, state, tree, outcome)
    return outcome


def restore_all(tree: CgroupTree, journal: Journal) -> Outcome:
    outcome = Outcome()
    # Under another root a missing file may mean a mistyped flag, and not a pod that is gone.
    may_forget = tree.root == journal.cgroup_root
    _restore(list(journal.originals), tree, journal, outcome, may_forget=may_forget)
    return outcome


def _locate(
    pods: Mapping[str, Mapping[str, Any]], tree: CgroupTree, outcome: Outcome
) -> dict[str, ControlState]:
    """Paths come from the scan and the table of controls, never from the config."""
    targets = {}
    for uid, controls in pods.items():
        for name, value in controls.items():
            state = ControlState(uid, name, str(value))
            outcome.controls.append(state)
            if name not in CONTROLS:
                outcome.fail(state, "This agent does not know the control; upgrade it.")
            elif (file := CONTROLS[name].files.get(tree.version)) is None:
                outcome.fail(state, f"Cgroup v{tree.version} has no such control.")
            else:
                state.file, state.wanted = file.name, file.render(value)
                if uid in tree.pods:
                    targets[tree.pod_file(uid, file.controller, file.name)] = state
                elif tree.pod_roots:
                    state.reason = _NO_CGROUP
                else:
                    outcome.fail(state, "The cgroup layout is unknown.")
    return targets


def _restore(
    paths: Iterable[str], tree: CgroupTree, journal: Journal, outcome: Outcome, *, may_forget: bool
) -> None:
    remaining = dict(journal.originals)
    for path in sorted(paths):
        try:
            _write(tree, path, remaining[path])
        except OSError as error:
            if not (error.errno in _GONE and may_forget and tree.pod_roots):
                outcome.errors.append(f"Cannot put back {tree.absolute(path)}: {error.strerror}.")
                continue
        else:
            _log.info("Put %s back to %s.", path, remaining[path].strip())
            outcome.restored_count += 1
        del remaining[path]
    try:
        journal.save(journal.cgroup_root or tree.root, remaining)
    except OSError as error:
        outcome.errors.append(f"Cannot update the record of original values: {error.strerror}.")


def _explain(
    error: OSError, path: str, state: ControlState, tree: CgroupTree, outcome: Outcome
) -> None:
    if error.errno in _GONE and not os.path.isdir(os.path.dirname(tree.absolute(path))):
        state.actual, state.reason = None, _NO_CGROUP
    else:
        outcome.fail(state, f"Cannot set {state.file}: {error.strerror}.")


def _read(path: str) -> str:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        return os.read(descriptor, 4096).decode(errors="replace")
    finally:
        os.close(descriptor)


def _write(tree: CgroupTree, path: str, content: str) -> None:
    if os.path.basename(path) not in WRITABLE_FILES or not is_inside_a_pod(tree.root, path):
        raise OSError(errno.EPERM, "it is not a control file in a pod's cgroup")
    descriptor = os.open(tree.absolute(path), os.O_WRONLY | os.O_NOFOLLOW)
    try:
        written = os.write(descriptor, content.encode())
        # Only a plain file keeps a tail. Cutting it last means that it never reads as empty.
        with suppress(OSError):
            os.ftruncate(descriptor, written)
    finally:
        os.close(descriptor)
