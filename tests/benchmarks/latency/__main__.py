"""Run as root: make bench-latency ARGS="--rounds 9"."""

import argparse
import math
import signal
import statistics
import sys
import time
from collections import defaultdict
from contextlib import ExitStack

from tests.benchmarks.latency.rig import BEST_EFFORT, EQUAL, MANAGED, Rig
from tests.benchmarks.latency.work import REQUESTS_PER_SECOND

_ARMS = ["alone", "equal", "weights", "agent"]
_IDLE, _ONE_CPU = {"cpu.idle": 1}, {"cpuset.cpus": 0}
# Controls set by hand on top of the weights, to choose the agent's by.
_CANDIDATES = {
    "weights": {},
    "idle": _IDLE,
    # For comparison only: a kubelet cannot start with this.
    "parent-idle": _IDLE,
    "cpuset": _ONE_CPU,
    "cpuset+idle": _ONE_CPU | _IDLE,
    "quota": {"cpu.cfs_quota_us": 90_000},
    "quota+idle": {"cpu.cfs_quota_us": 90_000} | _IDLE,
    "short-quota+idle": {"cpu.cfs_period_us": 10_000, "cpu.cfs_quota_us": 9000} | _IDLE,
    "cpuset+half+idle": _ONE_CPU | {"cpu.cfs_quota_us": 50_000} | _IDLE,
    "cpuset+short-half+idle": _ONE_CPU
    | {"cpu.cfs_period_us": 10_000, "cpu.cfs_quota_us": 5000}
    | _IDLE,
}
_SUPPRESS_PERCENT = {"cpu": 100, "memory": 65}
_AGENT_SETTLES_SECONDS = 4
# After a longer pause the agent drops its next sample, which would hold the other arms' use.
_AGENT_PAUSE_SECONDS = 3.05
_QUIET_PERCENT = 3


def enter_arm(stack, rig, arm, batch, agent):
    if arm == "agent":
        if agent.poll() is not None:
            sys.exit("The agent has exited; its log is above.")
        stack.enter_context(rig.running(batch, MANAGED))
        stack.enter_context(rig.running([agent]))
    elif arm == "equal":
        stack.enter_context(rig.running(batch, EQUAL))
    elif arm != "alone":
        group = "besteffort" if arm == "parent-idle" else BEST_EFFORT
        stack.enter_context(rig.holding(group, _CANDIDATES[arm]))
        stack.enter_context(rig.running(batch, BEST_EFFORT))


def run_rounds(rig, kind, agent, options):
    batch, results = rig.start_batch(kind), defaultdict(list)
    if agent:
        with ExitStack() as stack:
            enter_arm(stack, rig, "agent", batch, agent)
            rig.measure(0.2, _AGENT_SETTLES_SECONDS)
    paused_at = time.monotonic()
    for number in range(options.rounds):
        first = number % len(options.arms)
        for arm in options.arms[first:] + options.arms[:first]:
            if arm == "agent":
                time.sleep(max(paused_at + _AGENT_PAUSE_SECONDS - time.monotonic(), 0))
            with ExitStack() as stack:
                enter_arm(stack, rig, arm, batch, agent)
                time.sleep(0.05)
                for request_ms in options.request_ms:
                    results[request_ms, arm].append(rig.measure(request_ms, options.seconds))
            if arm == "agent":
                paused_at = time.monotonic()
    return results


def show(kind, results, options):
    def median_p99(rounds):
        return statistics.median(result.p99_ms for result in rounds) if rounds else math.nan

    def quiet(rounds):
        return [result for result in rounds if result.foreign_percent <= _QUIET_PERCENT]

    for request_ms in options.request_ms:
        print(f"\n{request_ms} ms requests beside {kind}-bound work")
        print(f"{'arm':24}p99 ms  ratio   CPU | quiet rounds, p99, ratio | p99 (foreign CPU %)")
        alone = results[request_ms, "alone"]
        for arm in options.arms:
            rounds = results[request_ms, arm]
            p99_ms, quiet_ms = median_p99(rounds), median_p99(quiet(rounds))
            percent = statistics.median(result.cpu_percent for result in rounds)
            print(
                f"{arm:24}{p99_ms:6.2f}{p99_ms / median_p99(alone):7.2f}{percent:5.0f}% |",
                f"{len(quiet(rounds)):12}{quiet_ms:6.2f}{quiet_ms / median_p99(quiet(alone)):6.2f}",
                "|",
                *(
                    f"{result.p99_ms:.2f}({max(result.foreign_percent, 0):.0f})"
                    for result in rounds
                ),
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(prog="make bench-latency")
    add = parser.add_argument
    add("--rounds", type=int, default=11)
    add("--seconds", type=float, default=0.7, help="for one request size, arm and round")
    add("--arms", nargs="+", default=_ARMS, choices=sorted({*_ARMS, *_CANDIDATES}))
    add("--batch", nargs="+", default=list(_SUPPRESS_PERCENT), choices=list(_SUPPRESS_PERCENT))
    sizes = list(REQUESTS_PER_SECOND)
    add("--request-ms", nargs="+", type=float, default=sizes, choices=sizes)
    add("--suppress", type=int, metavar="PERCENT", help=f"default: {_SUPPRESS_PERCENT}")
    options = parser.parse_args()
    options.arms = list(dict.fromkeys(["alone", *options.arms]))
    # So that the groups are removed after a `timeout` too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    for kind in options.batch:
        with Rig() as rig:
            rig.build()
            agent = None
            if "agent" in options.arms:
                agent = rig.enter_context(rig.agent(options.suppress or _SUPPRESS_PERCENT[kind]))
            show(kind, run_rounds(rig, kind, agent, options), options)


main()
