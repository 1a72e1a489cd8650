"""The built-in plugins, one a file."""

from scheduling.plugins.default_binder import DefaultBinder
from scheduling.plugins.inter_pod_affinity import InterPodAffinity
from scheduling.plugins.load_aware import LoadAwareScheduling
from scheduling.plugins.node_affinity import NodeAffinity
from scheduling.plugins.node_resources_fit import NodeResourcesFit
from scheduling.plugins.node_unschedulable import NodeUnschedulable
from scheduling.plugins.priority_sort import PrioritySort
from scheduling.plugins.scheduling_gates import SchedulingGates
from scheduling.plugins.taint_toleration import TaintToleration
from scheduling.plugins.unsupported import UnsupportedConstraints
from scheduling.profile import DEFAULT_SCHEDULER_NAME, Profile


def default_profile() -> Profile:
    return Profile.of(
        DEFAULT_SCHEDULER_NAME,
        [
            (SchedulingGates(), 1),
            (PrioritySort(), 1),
            (UnsupportedConstraints(), 1),
            (NodeUnschedulable(), 1),
            (TaintToleration(), 3),
            (NodeAffinity(), 2),
            (NodeResourcesFit(), 1),
            (InterPodAffinity(), 2),
            # Measured load outweighs the scores that go by requests.
            (LoadAwareScheduling(), 4),
            (DefaultBinder(), 1),
        ],
    )
