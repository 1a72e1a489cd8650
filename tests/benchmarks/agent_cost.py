"""The agent's CPU and memory with 110 pods, beside an agent with none, on real v1 cgroups.

Run as root: python -m tests.benchmarks.agent_cost [SECONDS]
"""

import os
import re
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from http.server import HTTPServer
from pathlib import Path

from tests.nodeagent.test_command import Handler
from tests.support.node_agent import config_body, running_agent


def start_agent(stack, pod_count):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    uids = [f"uid-{number}" for number in range(pod_count)]
    # The CPU weight needs files that really lie below the root, so that one is a plain folder.
    for uid in uids:
        (folder / f"cgroup/cpu/kubepods/pod{uid}").mkdir(parents=True)
        (folder / f"cgroup/cpu/kubepods/pod{uid}/cpu.shares").write_text("1024\n")
    (folder / "cgroup/cpu/kubepods").mkdir(parents=True, exist_ok=True)
    for controller in ("cpuacct", "memory"):
        own = Path(f"/sys/fs/cgroup/{controller}/loadline-benchmark-{os.getpid()}-{pod_count}")
        for group in (own, *(own / f"pod{uid}" for uid in uids)):
            group.mkdir()
            stack.callback(group.rmdir)
        (folder / "cgroup" / controller).mkdir()
        (folder / "cgroup" / controller / "kubepods").symlink_to(own)
    console = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
    console.status, console.reports = 200, []
    console.config = config_body(dict.fromkeys(uids, 500))
    threading.Thread(target=console.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{console.server_port}"
    return stack.enter_context(running_agent(folder, url, "token")), console


def cpu_seconds(process):
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(file.read_text().split()[0]) for file in threads) / 1e9


def main(seconds):
    with ExitStack() as stack:
        agents = {pod_count: start_agent(stack, pod_count) for pod_count in (0, 110)}
        time.sleep(6)
        before = {count: cpu_seconds(process) for count, (process, _) in agents.items()}
        time.sleep(seconds)
        for count, (process, console) in agents.items():
            percent = 100 * (cpu_seconds(process) - before[count]) / seconds
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_mib = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024
            sampled = max(len(report.get("pods", ())) for report in console.reports)
            print(f"{sampled} pods sampled: {percent:.2f}% of a core, {peak_mib:.1f} MiB at most")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 60)
