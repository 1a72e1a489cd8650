"""Fills the control plane, releases a backlog, and measures what a scheduler makes of it."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from console.kube.api import KubeApi
from console.kube.credentials import Credentials
from console.kube.transport import Transport
from tests.benchmarks.throughput import processes
from tests.benchmarks.throughput.scenarios import check_room, make_nodes
from tests.support import kube_objects
from tests.support.control_plane import collection_path
from tests.support.waiting import eventually

_CONNECTIONS = 16
_LOOK_EVERY_SECONDS = 0.05
_SLOWEST_PODS_A_SECOND = 5
# With no new event in this many looks, the rest were dropped.
_EVENT_LOOKS = 8


class Result(NamedTuple):
    pods_a_second: float
    cpu_milliseconds_a_pod: float
    mebibytes: float
    event_count: int


class _PodRef(NamedTuple):
    uid: str
    namespace: str
    name: str


def in_parallel(work, items, threads=_CONNECTIONS):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def wait_until_quiet(pids):
    """Work that a scheduler has put off belongs to what came before, not to what comes next."""

    def is_quiet():
        before = processes.cpu_seconds(pids)
        time.sleep(0.5)
        return processes.cpu_seconds(pids) - before < 0.05

    eventually(is_quiet, 300, "the scheduler to come to rest")


class Rig:
    def __init__(self, control_plane, node_count):
        self.control_plane = control_plane
        self.nodes = {node["metadata"]["name"]: node for node in make_nodes(node_count)}
        self._transport = Transport(Credentials(str(control_plane.kubeconfig)))
        self._api = KubeApi(self._transport)
        self._run_numbers = itertools.count()
        self._namespaces = set()
        self._create(self.nodes.values())

    def measure(self, scenario, pod_count, scheduler_name, pids):
        """The scheduler is paused while the backlog is made, so it meets all of it at once."""
        wait_until_quiet(pids)
        with processes.paused(pids):
            last = self._create_backlog(scenario, pod_count, scheduler_name)
            cpu_before, began_at = processes.cpu_seconds(pids), time.monotonic()
        deadline = began_at + 30 + pod_count / _SLOWEST_PODS_A_SECOND
        # The last pod first, since asking for one pod costs the API server next to nothing.
        while (
            not self._api.get(last)["spec"].get("nodeName")
            or (self._api.get("/api/v1/pods?fieldSelector=spec.nodeName=&limit=1")["items"])
        ):
            assert time.monotonic() < deadline, f"{scheduler_name} left pods unbound"
            time.sleep(_LOOK_EVERY_SECONDS)
        seconds = time.monotonic() - began_at
        pods = self._items("/api/v1/pods")
        event_count = self._wait_for_events({pod["metadata"]["uid"] for pod in pods})
        wait_until_quiet(pids)
        cpu_seconds = processes.cpu_seconds(pids) - cpu_before
        mebibytes = processes.proportional_mebibytes(pids)
        assert len(pods) == pod_count
        check_room(pods)
        scenario.check(pods, self.nodes)
        return Result(pod_count / seconds, 1000 * cpu_seconds / pod_count, mebibytes, event_count)

    def measure_ceiling(self, scenario, pod_count):
        """Binds a second with nothing else to do: no watch, no choice, no event."""
        self._create_backlog(scenario, pod_count, "nobody")
        pods = [
            _PodRef(*(pod["metadata"][field] for field in _PodRef._fields))
            for pod in self._items("/api/v1/pods")
        ]
        began_at = time.monotonic()
        in_parallel(lambda pair: self._api.bind(*pair, {}), zip(pods, itertools.cycle(self.nodes)))
        return pod_count / (time.monotonic() - began_at)

    def remove_pods(self):
        paths = [
            "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])
            for pod in self._items("/api/v1/pods")
        ]
        in_parallel(lambda path: self._api.delete(f"{path}?gracePeriodSeconds=0"), paths)

    def _wait_for_events(self, uids):
        """Returns how many came. They are written one by one, which can pass for rest."""
        counts = []
        while len(counts) < _EVENT_LOOKS or counts[-1] > counts[-_EVENT_LOOKS]:
            events = self._items("/api/v1/events?fieldSelector=reason=Scheduled")
            counts.append(sum(each["involvedObject"].get("uid") in uids for each in events))
            if counts[-1] >= len(uids):
                break
            time.sleep(0.5)
        return counts[-1]

    def _create_backlog(self, scenario, pod_count, scheduler_name):
        """Returns the path of its last pod."""
        pods = scenario.pods(pod_count, f"run-{next(self._run_numbers)}", scheduler_name)
        missing = {pod["metadata"]["namespace"] for pod in pods} - self._namespaces
        self._create(map(kube_objects.namespace, missing))
        self._namespaces |= missing
        self._create(pods)
        return f"{collection_path(pods[-1])}/{pods[-1]['metadata']['name']}"

    def _create(self, items):
        in_parallel(
            lambda item: self._transport.request("POST", collection_path(item), item), items
        )

    def _items(self, path):
        return [item for page in self._api.list_pages(path) for item in page.items]
