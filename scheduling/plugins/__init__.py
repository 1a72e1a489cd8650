"""The built-in plugins, one a file."""

from scheduling.plugins.balanced_allocation import NodeResourcesBalancedAllocation
from scheduling.plugins.default_binder import DefaultBinder
from scheduling.plugins.default_preemption import DefaultPreemption
from scheduling.plugins.image_locality import ImageLocality
from scheduling.plugins.inter_pod_affinity import InterPodAffinity
from scheduling.plugins.load_aware import LoadAwareScheduling
from scheduling.plugins.node_affinity import NodeAffinity
from scheduling.plugins.node_name import NodeName
from scheduling.plugins.node_ports import NodePorts
from scheduling.plugins.node_resources_fit import NodeResourcesFit
from scheduling.plugins.node_unschedulable import NodeUnschedulable
from scheduling.plugins.pod_topology_spread import PodTopologySpread
from scheduling.plugins.priority_sort import PrioritySort
from scheduling.plugins.scheduling_gates import SchedulingGates
from scheduling.plugins.taint_toleration import TaintToleration
from scheduling.plugins.unsupported import UnsupportedConstraints
from scheduling.policy import PolicySet
from scheduling.profile import DEFAULT_SCHEDULER_NAME, Profile


def default_profile() -> Profile:
    return Profile.of(
        DEFAULT_SCHEDULER_NAME,
        [
            (SchedulingGates(), 1),
            (PrioritySort(), 1),
            (UnsupportedConstraints(), 1),
            (NodeUnschedulable(), 1),
            (NodeName(), 1),
            (TaintToleration(), 3),
            (NodeAffinity(), 2),
            (NodePorts(), 1),
            (NodeResourcesFit(), 1),
            (PodTopologySpread(), 2),
            (InterPodAffinity(), 2),
            (DefaultPreemption(), 1),
            (NodeResourcesBalancedAllocation(), 1),
            (ImageLocality(), 1),
            # Measured load outweighs the scores that go by requests.
            (LoadAwareScheduling(), 4),
            (DefaultBinder(), 1),
        ],
    )


def profiles_of(policies: PolicySet) -> list[Profile]:
    return [default_profile()]
