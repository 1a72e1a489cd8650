"""Time every page and REST read: `python -m tests.benchmarks.scale.pages [NODES [ROUNDS]]`."""

import sys
import time

import numpy as np

from tests.benchmarks.scale.rig import rig

TARGET_MS = 300


def measure(installation, rounds=20):
    """Print each URL's p50 and p95 over `rounds` requests; return {(role, URL): p95 in ms}.

    One request at a time. Those that wait for the leader by design are asked once, and listed last.
    """
    from tests.benchmarks.scale import reads

    headers = reads.credentials()

    def timed(role, url):
        began_at = time.perf_counter()
        reply = installation.request("GET", url, headers=headers[role, url.startswith("/api/v1/")])
        return 1000 * (time.perf_counter() - began_at), reply.status

    samples = {read: [] for read in reads.prompt_reads()}
    failed = {}
    for read in samples:
        timed(*read)
    for _ in range(rounds):
        for read, found in samples.items():
            milliseconds, status = timed(*read)
            found.append(milliseconds)
            if status != 200:
                failed[read] = status
    p95s = {read: float(np.percentile(found, 95)) for read, found in samples.items()}
    print(f"{'p50 ms':>7} {'p95 ms':>7}  role    URL")
    for (role, url), p95 in sorted(p95s.items(), key=lambda each: each[1]):
        mark = "  MISSES" if p95 > TARGET_MS else ""
        mark += f"  FAILED with {failed[role, url]}" if (role, url) in failed else ""
        print(f"{np.median(samples[role, url]):7.0f} {p95:7.0f}  {role:7} {url}{mark}")
    within = sum(p95 <= TARGET_MS and read not in failed for read, p95 in p95s.items())
    overall = np.percentile(np.concatenate(list(samples.values())), 95)
    print(f"{within} of {len(p95s)} within {TARGET_MS} ms; p95 of all requests {overall:.0f} ms")
    print("Not held to it: questions to the leader, parts that follow a page, other periods.")
    for url in reads.WAITING:
        milliseconds, status = timed("admin", url)
        print(f"{milliseconds:7.0f} {'':7}  admin   {url} ({status})", flush=True)
    return p95s


def main(node_count=5000, rounds=20):
    with rig(node_count) as installation:
        measure(installation, rounds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]))
