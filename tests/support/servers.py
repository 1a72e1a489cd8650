"""PostgreSQL and Redis servers on loopback, each in a scratch folder."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.benchmarks.throughput.processes import family
from tests.support.programs import free_port, require_program


class Server:
    """Use as a context manager. It keeps its data and its port from one start to the next."""

    def __init__(self, url, command, ready_line, folder, stop_signal=signal.SIGTERM, **options):
        self.url = url
        self.process = None
        self._command, self._options = command, options | {"cwd": folder}
        self._ready_line, self._stop_signal = ready_line, stop_signal
        self._log = Path(folder) / "log"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log, **self._options)
        deadline = time.monotonic() + 60
        try:
            while self._ready_line not in self._log.read_text():
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise AssertionError(self._log.read_text())
                time.sleep(0.05)
        except BaseException:
            # Ctrl-C too: `with` does not leave what it has not entered.
            self.stop()
            raise
        return self

    def freeze(self):
        """It answers nothing, while its kernel goes on accepting connections."""
        self.process.send_signal(signal.SIGSTOP)
        self._signal_all(signal.SIGSTOP)

    def thaw(self):
        self._signal_all(signal.SIGCONT)

    def crash(self):
        self._signal_all(signal.SIGKILL)
        self.process.wait(30)

    def stop(self):
        if self.process.poll() is None:
            self.thaw()
            self.process.send_signal(self._stop_signal)
            self.process.wait(30)

    def _signal_all(self, number):
        # PostgreSQL's children each have a process group of their own.
        for pid in reversed(family(self.process.pid)):
            with suppress(ProcessLookupError):
                os.kill(pid, number)


@contextmanager
def redis_server(port=None):
    """Yield the URL of an empty Redis."""
    with running_redis(port) as server:
        yield server.url


@contextmanager
def postgres_server(**settings):
    """Yield the URL of an empty PostgreSQL database."""
    with running_postgres(**settings) as server:
        yield server.url


@contextmanager
def running_redis(port=None):
    port = port or free_port()
    command = [require_program("redis-server"), "--bind", "127.0.0.1", "--port", str(port)]
    url = f"redis://127.0.0.1:{port}/0"
    with (
        tempfile.TemporaryDirectory(prefix="loadline-redis-") as folder,
        Server(url, [*command, "--save", ""], "Ready to accept", folder) as server,
    ):
        yield server


@contextmanager
def running_postgres(**settings):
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
        command += [f"--{name}={value}" for name, value in settings.items()]
        url, ready_line = f"postgresql://loadline@127.0.0.1:{port}/postgres", "ready to accept conn"
        with Server(
            url, [*command, "-k", folder], ready_line, folder, signal.SIGINT, **options
        ) as server:
            yield server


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
