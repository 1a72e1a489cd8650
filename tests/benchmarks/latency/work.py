"""The processes under test: `server`, or batch work that is `cpu` or `memory` bound."""

import gc
import json
import random
import statistics
import sys
import time

REQUESTS_PER_SECOND = {0.2: 1000, 2.0: 150}
_TABLE_ROWS = 4000
_STREAM_BYTES = 64 << 20


def schedule(request_ms, seconds):
    """Random arrivals, the same in every arm and round."""
    rate, draw = REQUESTS_PER_SECOND[request_ms], random.Random(1)
    return sorted(draw.uniform(0, seconds) for _ in range(round(rate * seconds)))


def serve():
    """For each line `MILLISECONDS SECONDS`, run that schedule and print its latencies.

    A request is a fixed number of look-ups in a table of 0.4 MiB, so a cold cache slows it.
    Latency runs from the planned arrival, so a late start counts and excuses no later request.
    """
    table = {f"row-{number}": number for number in range(_TABLE_ROWS)}
    keys = random.Random(2).sample(list(table), _TABLE_ROWS) * 100
    gc.disable()

    def answer(first, count):
        started = time.perf_counter()
        sum(map(table.__getitem__, keys[first : first + count]))
        return time.perf_counter() - started

    rows_per_ms = 10 / statistics.median(answer(0, 10_000) for _ in range(500))
    print(flush=True)
    for line in sys.stdin:
        request_ms, seconds = map(float, line.split())
        count, latencies_ms = round(rows_per_ms * request_ms), []
        arrivals = schedule(request_ms, seconds)
        start = time.perf_counter() + 0.005
        for number, arrival in enumerate(arrivals):
            if (wait := start + arrival - time.perf_counter()) > 0:
                time.sleep(wait)
            answer(number * count % _TABLE_ROWS, count)
            latencies_ms.append((time.perf_counter() - start - arrival) * 1000)
        print(json.dumps(latencies_ms), flush=True)


def spin():
    print(flush=True)
    while True:
        pass


def stream():
    source, target = bytearray(b"x" * _STREAM_BYTES), bytearray(b"y" * _STREAM_BYTES)
    print(flush=True)
    while True:
        target[:] = source


if __name__ == "__main__":
    {"server": serve, "cpu": spin, "memory": stream}[sys.argv[1]]()
