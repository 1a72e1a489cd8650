"""A kubelet's cgroup tree below groups of the benchmark's own, and the processes in it."""

import json
import operator
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.node_agent import AGENT, config_body, fake_console

_ROOT = Path("/sys/fs/cgroup")
_BATCH_PROCESSES = 2 * os.cpu_count()
SERVER, EQUAL = "burstable/podserver", "burstable/podequal"
BEST_EFFORT, MANAGED = "besteffort/podplain", "besteffort/podmanaged"
_SHARES = {"": 1024 * os.cpu_count(), "burstable": 2048, "besteffort": 2}
_SHARES |= {SERVER: 1024, EQUAL: 1024, BEST_EFFORT: 2, MANAGED: 2}


class Result(NamedTuple):
    p99_ms: float
    cpu_percent: float
    # CPU that went to other processes, or that the hypervisor took.
    foreign_percent: float


class Rig(ExitStack):
    def build(self):
        if not os.access(_ROOT / "cpu/cpu.shares", os.W_OK):
            sys.exit("The latency benchmark needs root and cgroup v1 at /sys/fs/cgroup.")
        # The hybrid layout's `unified` has no controllers, but it has the pressure figures.
        names = [n for n in ("cpu", "cpuacct", "cpuset", "unified") if (_ROOT / n).is_dir()]
        self._own = {name: _ROOT / name / f"loadline-latency-{os.getpid()}" for name in names}
        for name, own in self._own.items():
            for group in (own, *(own / "kubepods" / path for path in _SHARES)):
                if not group.is_dir():
                    group.mkdir()
                    self.callback(group.rmdir)
                for file in ("cpuset.cpus", "cpuset.mems") if name == "cpuset" else ():
                    (group / file).write_text((group.parent / file).read_text())
        for path, shares in _SHARES.items():
            self.file(path, "cpu.shares").write_text(str(shares))
        self._server = self._start("server")
        self._move(self._server, SERVER)

    def file(self, pod, name):
        return self._own[name.partition(".")[0]] / "kubepods" / pod / name

    def start_batch(self, kind):
        return [self._start(kind, is_paused=True) for _ in range(_BATCH_PROCESSES)]

    @contextmanager
    def running(self, processes, pod=None):
        for process in processes:
            if pod:
                self._move(process, pod)
            process.send_signal(signal.SIGCONT)
        try:
            yield
        finally:
            for process in processes:
                process.send_signal(signal.SIGSTOP)

    @contextmanager
    def holding(self, pod, values):
        with ExitStack() as stack:
            for name, value in values.items():
                file = self.file(pod, name)
                stack.callback(file.write_text, file.read_text())
                file.write_text(str(value))
            yield
        # The kernel forgets a group's weight while it is idle.
        self.file(pod, "cpu.shares").write_text(str(_SHARES[pod]))

    def measure(self, request_ms, seconds):
        before = self._counters()
        print(request_ms, seconds, file=self._server.stdin, flush=True)
        latencies = sorted(json.loads(self._server.stdout.readline()))
        elapsed, pods, machine, stolen = map(operator.sub, self._counters(), before)
        percent = 100 / elapsed / os.cpu_count()
        p99_ms = latencies[int(0.99 * (len(latencies) - 1))]
        return Result(p99_ms, pods * percent, (machine - pods + stolen) * percent)

    def _counters(self):
        """Seconds: on the clock, used by the pods and by the machine, and taken by its host."""
        files = (self.file("", "cpuacct.usage"), _ROOT / "cpuacct/cpuacct.usage")
        stolen = int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")
        return time.monotonic(), *(int(file.read_text()) / 1e9 for file in files), stolen

    @contextmanager
    def agent(self, cpu_percent):
        """The real agent. In its mount namespace the benchmark's groups are the cgroup root."""
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            console = stack.enter_context(fake_console(poll_seconds=0.5))
            pods = {"server": {"class": "LS", "batch": False, "controls": {}}}
            pods["managed"] = {"class": "BE", "batch": True, "controls": {"cpuIdle": 1}}
            settings = {"suppress": {"cpuPercent": cpu_percent}}
            console.config = config_body({}, pods=pods, settings=settings)
            (folder / "token").write_text("token\n")
            steps = []
            for name, own in self._own.items():
                (folder / "cgroup" / name).mkdir(parents=True)
                steps.append(["mount", "--bind", own, folder / "cgroup" / name])
            run = ["exec", *AGENT, "run", "--node-name", "node-a", "--no-listen"]
            run += ["--server", console.url]
            for flag, name in [("token-file", "token"), ("cgroup-root", "cgroup")]:
                run += [f"--{flag}", folder / name]
            run += ["--state-dir", folder / "state", "--kubelet-dir", folder / "kubelet"]
            script = " && ".join(shlex.join(map(str, step)) for step in (*steps, run))
            process = subprocess.Popen(["unshare", "--mount", "sh", "-c", script])
            stack.callback(_end, process, signal.SIGTERM)
            yield process

    def _start(self, kind, is_paused=False):
        command = [sys.executable, Path(__file__).with_name("work.py"), kind]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen(command, text=True, **pipes)
        self.callback(_end, process, signal.SIGKILL)
        process.stdout.readline()
        if is_paused:
            process.send_signal(signal.SIGSTOP)
        return process

    def _move(self, process, pod):
        for own in self._own.values():
            (own / "kubepods" / pod / "cgroup.procs").write_text(str(process.pid))


def _end(process, number):
    process.send_signal(number)
    process.send_signal(signal.SIGCONT)
    process.wait(20)
