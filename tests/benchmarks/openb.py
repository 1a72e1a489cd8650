"""`loadline plan` on Alibaba's openb trace, as Kubernetes objects with whole GPUs.

python -m tests.benchmarks.openb FOLDER, which holds the trace's two CSV files.
"""

import csv
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from tests.support.kube_objects import node, node_affinity, pod

FILES = ("openb_node_list_all_node.csv", "openb_pod_list_default.csv")
GPU = "nvidia.com/gpu"
GPU_MODEL = "nvidia.com/gpu.product"
MAX_PODS = 110


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def amounts(row, gpu_column):
    return {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi", GPU: row[gpu_column]}


def node_of(row):
    raw = node(row["sn"], labels={GPU_MODEL: row["model"]} if row["model"] else {})
    room = {**amounts(row, "gpu"), "pods": str(MAX_PODS)}
    raw["status"].update(capacity=room, allocatable=room)
    return raw


def pod_of(row):
    raw = pod(row["name"])
    raw["spec"]["containers"][0]["resources"] = {
        "requests": amounts(row, "num_gpu"),
        "limits": {GPU: row["num_gpu"]},
    }
    if row["gpu_spec"]:
        raw["spec"]["affinity"] = node_affinity(GPU_MODEL, *row["gpu_spec"].split("|"))
    return raw


def needs(row, gpu_column, pod_count):
    cpu, memory, gpus = (int(row[key]) for key in ("cpu_milli", "memory_mib", gpu_column))
    return Counter(cpu=cpu, memory=memory, gpus=gpus, pods=pod_count)


def audit(node_rows, pod_rows, answers):
    """From the trace's own figures: overfilled nodes, and pending pods that would still fit."""
    used, pending = defaultdict(Counter), []
    for row, answer in zip(pod_rows, answers, strict=True):
        assert row["name"] == answer["name"]
        if answer["node"]:
            assert answer["node"] in answer["feasibleNodes"]
            used[answer["node"]] += needs(row, "num_gpu", 1)
        elif not row["gpu_spec"]:
            pending.append(tuple(needs(row, "num_gpu", 1).items()))
    room = {row["sn"]: needs(row, "gpu", MAX_PODS) for row in node_rows}
    overfilled = sum(not used[name] <= room[name] for name in room)
    free = [room[name] - used[name] for name in room]
    missed = sum(
        count
        for shape, count in Counter(pending).items()
        if any(Counter(dict(shape)) <= each for each in free)
    )
    return overfilled, missed


def main(folder):
    node_rows, pod_rows = (rows_of(folder / name) for name in FILES)
    items = [*map(node_of, node_rows), *map(pod_of, pod_rows)]
    with tempfile.TemporaryDirectory() as scratch:
        cluster, output = Path(scratch, "cluster.json"), Path(scratch, "plan.json")
        cluster.write_text(json.dumps({"kind": "List", "items": items}, indent=4))
        command = [Path(sys.executable).with_name("loadline"), "plan", "--cluster", cluster]
        with output.open("wb") as file:
            started = time.perf_counter()
            subprocess.run([*command, "-o", "json"], stdout=file, check=True)
            seconds = time.perf_counter() - started
        output_mib = output.stat().st_size / 2**20
        answers = json.loads(output.read_bytes())["pods"]
    peak_mib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    overfilled, missed = audit(node_rows, pod_rows, answers)
    placed = sum(each["node"] is not None for each in answers)
    print(f"{len(pod_rows)} pods on {len(node_rows)} nodes: {seconds:.1f} s, {peak_mib:.0f} MiB")
    print(f"{placed} placed, {len(answers) - placed} pending, {output_mib:.0f} MiB of JSON")
    print(f"{overfilled} nodes over their allocatable, {missed} pending pods that would fit")
    return 1 if overfilled or missed else 0


if __name__ == "__main__":
    if len(sys.argv) != 2 or not all(Path(sys.argv[1], name).is_file() for name in FILES):
        sys.exit(f"Give the folder that holds {' and '.join(FILES)}: make bench-plan TRACE=FOLDER")
    sys.exit(main(Path(sys.argv[1])))
