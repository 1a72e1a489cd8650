"""PostgreSQL and Redis servers on loopback, each in a scratch folder."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import free_port, require_program


@contextmanager
def _serving(command, is_ready, folder, stop_signal=signal.SIGTERM, **options):
    log = Path(folder) / "log"
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, cwd=folder, **options)
    try:
        deadline = time.monotonic() + 60
        while not is_ready(log.read_text()):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield
    finally:
        process.send_signal(stop_signal)
        process.wait(30)


@contextmanager
def redis_server(port=None):
    """Yield the URL of an empty Redis."""
    port = port or free_port()
    command = [require_program("redis-server"), "--bind", "127.0.0.1", "--port", str(port)]
    with (
        tempfile.TemporaryDirectory(prefix="loadline-redis-") as folder,
        _serving([*command, "--save", ""], lambda log: "Ready to accept" in log, folder),
    ):
        yield f"redis://127.0.0.1:{port}/0"


@contextmanager
def postgres_server():
    """Yield the URL of an empty PostgreSQL database."""
    programs = Path(require_program("postgres")).resolve().parent
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="loadline-postgres-") as folder:
        options = {"env": {"PATH": os.defpath, "LC_ALL": "C"}}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            user = pwd.getpwnam("nobody")
            os.chown(folder, user.pw_uid, user.pw_gid)
            options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            programs = _readable_by_all(programs, Path(folder))
        data = f"{folder}/data"
        set_up = [programs / "initdb", "-D", data, "-U", "loadline", "-A", "trust", "-E", "UTF8"]
        subprocess.run([*set_up, "-N"], check=True, stdout=subprocess.PIPE, cwd=folder, **options)
        command = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", str(port), "-F"]
        with _serving(
            [*command, "-k", folder],
            lambda log: "ready to accept connections" in log,
            folder,
            signal.SIGINT,
            **options,
        ):
            yield f"postgresql://loadline@127.0.0.1:{port}/postgres"


def _readable_by_all(programs, folder):
    """Programs installed below root's home are out of other users' reach, so copy them out."""
    if all(parent.stat().st_mode & 0o001 for parent in programs.parents):
        return programs
    copy = folder / "prefix"
    (copy / "bin").mkdir(parents=True)
    for name in ("initdb", "postgres"):
        shutil.copy2(programs / name, copy / "bin")
    for name in ("lib", "share"):
        shutil.copytree(programs.parent / name, copy / name, symlinks=True, copy_function=_link)
    return copy / "bin"


def _link(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
