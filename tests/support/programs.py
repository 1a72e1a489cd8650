"""Finds the real programs that tests run, and installs missing ones if micromamba is there."""

import fcntl
import functools
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

_PREFIX = Path.home() / ".cache" / "loadline" / "programs"
_CONDA_PACKAGES = {
    "etcd": "etcd",
    "kubectl": "kubernetes-client=1.34",
    **dict.fromkeys(
        ["kube-apiserver", "kube-scheduler", "kube-controller-manager"], "kubernetes-server=1.34"
    ),
    **dict.fromkeys(["postgres", "initdb", "pg_ctl", "psql"], "postgresql"),
    **dict.fromkeys(["redis-server", "redis-cli"], "redis-server"),
}


def _find(name):
    folders = [os.environ.get("KUBEBUILDER_ASSETS"), os.environ.get("PATH"), str(_PREFIX / "bin")]
    return shutil.which(name, path=os.pathsep.join(filter(None, folders)))


@functools.cache
def _install(package):
    """Returns what went wrong, if anything."""
    micromamba = shutil.which("micromamba")
    if micromamba is None:
        return "micromamba is not there to install it"
    _PREFIX.parent.mkdir(parents=True, exist_ok=True)
    with (_PREFIX.parent / "programs.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        verb = "install" if (_PREFIX / "conda-meta").is_dir() else "create"
        command = [micromamba, verb, "-y", "-q", "-p", _PREFIX, "-c", "conda-forge", package]
        result = subprocess.run(command, capture_output=True, text=True)
    return result.stderr[-500:] if result.returncode else ""


def require_program(name):
    """The program's path. Without it the test is skipped, or fails when CI=true."""
    problem = ""
    if _find(name) is None and name in _CONDA_PACKAGES:
        problem = _install(_CONDA_PACKAGES[name])
    if path := _find(name):
        return path
    reason = f"{name} is not in KUBEBUILDER_ASSETS, PATH or {_PREFIX / 'bin'}. {problem}"
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    return pytest.skip(reason)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
