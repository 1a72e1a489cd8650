"""`make soak`: fails if a process grows, restarts or logs a traceback."""

import argparse
import contextlib
import io
import os
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from tests.benchmarks.soak.churn import AGENT_NODE, Churn
from tests.benchmarks.soak.visitor import Visitor
from tests.benchmarks.soak.vitals import BOUNDS, Vitals
from tests.support.control_plane import ControlPlane
from tests.support.installation import Installation
from tests.support.node_agent import running_agent
from tests.support.servers import postgres_server, redis_server
from tests.support.waiting import eventually

_WARM_UP_SHARE = 1 / 3
_REPORT_SECONDS = 30
_AGENT_LOG = "agent.log"
_ALARMS = {"tracebacks": "Traceback (most", "database lock errors": "is locked"}
_ACTIVITIES = ("bound", "preempted", "cgroups set", "reports", "pages", "previews and edits")


def _parse_arguments():
    parser = argparse.ArgumentParser(prog="make soak ARGS=")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--postgres", action="store_true", help="use PostgreSQL and Redis")
    arguments = parser.parse_args()
    if not (2 <= arguments.minutes <= 10_080 and 4 <= arguments.nodes <= 5000):
        parser.error("--minutes is from 2 to 10080, and --nodes from 4 to 5000")
    return arguments


def _repeat(jobs, seconds):
    """Run each job at its pace, on its own thread. Returns how often each failure was met."""
    ends_at, failures = time.monotonic() + seconds, Counter()

    def loop(every_seconds, job):
        due_at = time.monotonic()
        while due_at < ends_at:
            time.sleep(max(due_at - time.monotonic(), 0))
            try:
                job()
            except Exception as error:
                failures[f"{job.__name__}: {error}"[:300]] += 1
            due_at = max(due_at + every_seconds, time.monotonic())

    threads = [threading.Thread(target=loop, args=job, daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return failures


def _start(stack, arguments):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="loadline-soak-")))
    plane = stack.enter_context(ControlPlane())
    churn = Churn(plane, arguments.nodes, folder)
    env = {}
    if arguments.postgres:
        env["DATABASE_URL"] = stack.enter_context(postgres_server())
        env["CELERY_BROKER_URL"] = stack.enter_context(redis_server())
    console = Installation(folder, kubeconfig=plane.kubeconfig, mode="enforce", env=env).start()
    stack.callback(_stop_quietly, console)
    eventually(lambda: console.api("GET", f"nodes/{AGENT_NODE}/").status == 200, 60)
    request = {"name": AGENT_NODE, "role": "node", "node": AGENT_NODE}
    token = console.api("POST", "tokens/", request).json["token"]
    agent = running_agent(folder, console.url, token, "--report-every", 5, node=AGENT_NODE)
    with _errors_going_to(folder / _AGENT_LOG):
        return churn, console, stack.enter_context(agent)


@contextlib.contextmanager
def _errors_going_to(path):
    """A process that is started meanwhile keeps writing there."""
    original = os.dup(2)
    with path.open("w") as file:
        os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def _stop_quietly(console):
    with contextlib.redirect_stdout(io.StringIO()):
        console.stop()


def main():
    arguments = _parse_arguments()
    with contextlib.ExitStack() as stack:
        churn, console, agent = _start(stack, arguments)
        visitor = Visitor(console)
        visitor.crowd_in()
        visitor.change_policies()
        vitals = Vitals(console.process.pid, agent.pid)
        vitals.sample()

        def report():
            churn.report(console)

        def show_progress():
            print(vitals.progress(), file=sys.stderr, flush=True)

        jobs = [
            (1.5, churn.replace_a_workload),
            (_REPORT_SECONDS / arguments.nodes, report),
            (0.5, visitor.read_a_page),
            (45, visitor.change_policies),
            (5, vitals.sample),
            (30, show_progress),
        ]
        cpu_before = time.process_time()
        failures = _repeat(jobs, 60 * arguments.minutes)
        own_cores = (time.process_time() - cpu_before) / (60 * arguments.minutes)
        log = (console.folder / _AGENT_LOG).read_text() + console.output()

    counts, warm_up_minutes = churn.counts + visitor.counts, arguments.minutes * _WARM_UP_SHARE
    print(f"\n{arguments.minutes:g} min, {arguments.nodes} nodes, {own_cores:.2f} cores to drive")
    print(", ".join(f"{count} {name}" for name, count in counts.items()))
    print(f"Levels at the end, and slopes after the first {warm_up_minutes:.1f} minutes:")
    faults = vitals.print_table(warm_up_minutes)
    alarms = {name: log.count(text) for name, text in _ALARMS.items()}
    alarms |= {"restarts": len(vitals.ended()), "failed requests": failures.total()}
    print(", ".join(f"{count} {name}" for name, count in alarms.items()))
    faults += [f"{count} {name}" for name, count in alarms.items() if count]
    faults += [f"{name} ended" for name in vitals.ended()]
    faults += [f"{count} times {text}" for text, count in failures.most_common(10)]
    faults += [f"0 {name}, so that went untested" for name in _ACTIVITIES if not counts[name]]
    if any(alarms.values()):
        lines = [line for line in log.splitlines() if " INFO " not in line and line[:6] != "  kube"]
        print("The first warnings:", *lines[:150], sep="\n", file=sys.stderr)
    if faults:
        sys.exit("Failed:\n  " + "\n  ".join(faults))
    print("Passed: no process grew by over " + ", ".join(f"{n} {u}" for u, n in BOUNDS.items()))


if __name__ == "__main__":
    main()
