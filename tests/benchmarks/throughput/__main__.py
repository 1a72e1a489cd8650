import argparse
import sys

from tests.benchmarks.throughput.contenders import CONTENDERS
from tests.benchmarks.throughput.rig import Rig
from tests.benchmarks.throughput.scenarios import SCENARIOS
from tests.support.control_plane import ControlPlane


def _count(text):
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def _parse_arguments():
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument("--nodes", type=_count, default=5000)
    parser.add_argument("--pods", type=_count, default=2000, help="in each backlog")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--schedulers", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    return parser.parse_args()


def _say(text):
    print(text, file=sys.stderr, flush=True)


def _print_scenario(title, results, ceiling):
    print(f"\n{title}")
    print(f"  {'':16}{'pods/s':>8}{'of ceiling':>12}{'CPU ms/pod':>12}{'MiB':>7}{'events':>8}")
    for name, (rate, cpu, mebibytes, events) in results.items():
        print(f"  {name:16}{rate:8.0f}{rate / ceiling:12.0%}{cpu:12.2f}{mebibytes:7.0f}{events:8}")
    print(f"  {'binds alone':16}{ceiling:8.0f}")
    if results.keys() == CONTENDERS.keys():
        ours, theirs = results["Loadline"], results["kube-scheduler"]
        speed = ours.pods_a_second / theirs.pods_a_second
        cpu_share = ours.cpu_milliseconds_a_pod / theirs.cpu_milliseconds_a_pod
        print(f"  Loadline: {speed:.1f} times the pods/s, at {cpu_share:.0%} of the CPU a pod")


def _measure(rig, name, keys, pod_count, results, **options):
    _say(f"Starting {name}")
    with CONTENDERS[name](rig, **options) as scheduler:
        for key in keys:
            result = rig.measure(SCENARIOS[key], pod_count, *scheduler)
            _say(f"{name}: {key}, {result.pods_a_second:.0f} pods/s")
            results[key][name] = result
            rig.remove_pods()


def main():
    arguments = _parse_arguments()
    results = {key: {} for key in arguments.scenarios}
    ceilings = {}
    with ControlPlane() as control_plane:
        _say(f"Creating {arguments.nodes} nodes")
        rig = Rig(control_plane, arguments.nodes)
        for key in results:
            _say(f"Binds alone: {key}")
            ceilings[key] = rig.measure_ceiling(SCENARIOS[key], arguments.pods)
            rig.remove_pods()
        for name in arguments.schedulers:
            if common := [key for key in results if not SCENARIOS[key].documents]:
                _measure(rig, name, common, arguments.pods, results)
            for key in results:
                if name == "Loadline" and (documents := SCENARIOS[key].documents):
                    _measure(rig, name, [key], arguments.pods, results, documents=documents)
    print(f"{arguments.nodes} nodes, backlogs of {arguments.pods} pods, every placement checked")
    for key, by_scheduler in results.items():
        _print_scenario(SCENARIOS[key].title, by_scheduler, ceilings[key])
    plain, tenants = (results.get(key, {}).get("Loadline") for key in ("plain", "tenants"))
    if plain and tenants:
        print(f"  Loadline: {tenants.pods_a_second / plain.pods_a_second:.0%} of its plain pods/s")


if __name__ == "__main__":
    main()
