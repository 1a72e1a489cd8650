"""The full run: `make differential`."""

import argparse
import json
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.e2e.differential.comparison import compare
from tests.e2e.differential.draw_cluster import PROBES_PER_CLUSTER
from tests.e2e.differential.recording import prepare, record
from tests.e2e.differential.tally import Tally
from tests.support.control_plane import ControlPlane


def main():
    parser = argparse.ArgumentParser(description="Compare Loadline with the real kube-scheduler.")
    parser.add_argument("--seed", type=int, default=0, help="of the first cluster")
    parser.add_argument(
        "--clusters", type=int, default=100, help=f"each has {PROBES_PER_CLUSTER} cases"
    )
    parser.add_argument(
        "--keep",
        type=Path,
        metavar="FOLDER",
        help="save each cluster with kube-scheduler's answers here, and reuse those already here",
    )
    options = parser.parse_args()
    tally, difference_count = Tally(), 0
    for recording in _recordings(
        range(options.seed, options.seed + options.clusters), options.keep
    ):
        tally.add(recording)
        for difference in compare(recording):
            difference_count += 1
            print(difference, flush=True)
    print(f"\n{tally}\n\n{tally.outcomes.total()} cases, {difference_count} with a difference")
    return 1 if difference_count else 0


def _recordings(seeds, folder):
    with ExitStack() as stack:
        plane = None
        for seed in seeds:
            path = folder and folder / f"{seed}.json"
            if path and path.exists():
                yield json.loads(path.read_text())
                continue
            if plane is None:
                plane = stack.enter_context(ControlPlane())
                prepare(plane)
            recording = record(plane, seed)
            if path:
                folder.mkdir(parents=True, exist_ok=True)
                path.write_text(json.dumps(recording))
            yield recording


if __name__ == "__main__":
    sys.exit(main())
