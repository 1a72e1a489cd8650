"""The built-in plugins, one a file."""

from scheduling.framework import Plugin
from scheduling.plugins.balanced_allocation import NodeResourcesBalancedAllocation
from scheduling.plugins.capacity_scheduling import CapacityScheduling
from scheduling.plugins.coscheduling import Coscheduling
from scheduling.plugins.cross_node_preemption import CrossNodePreemption
from scheduling.plugins.default_binder import DefaultBinder
from scheduling.plugins.default_preemption import DefaultPreemption
from scheduling.plugins.dynamic import Dynamic
from scheduling.plugins.dynamic_resources import DynamicResources
from scheduling.plugins.image_locality import ImageLocality
from scheduling.plugins.inter_pod_affinity import InterPodAffinity
from scheduling.plugins.load_aware import LoadAwareScheduling
from scheduling.plugins.load_variation_risk_balancing import LoadVariationRiskBalancing
from scheduling.plugins.low_risk_over_commitment import LowRiskOverCommitment
from scheduling.plugins.network_overhead import NetworkOverhead
from scheduling.plugins.node_affinity import NodeAffinity
from scheduling.plugins.node_name import NodeName
from scheduling.plugins.node_numa_resource import NodeNUMAResource
from scheduling.plugins.node_ports import NodePorts
from scheduling.plugins.node_resource_topology_match import NodeResourceTopologyMatch
from scheduling.plugins.node_resources_allocatable import NodeResourcesAllocatable
from scheduling.plugins.node_resources_fit import NodeResourcesFit
from scheduling.plugins.node_unschedulable import NodeUnschedulable
from scheduling.plugins.node_volume_limits import NodeVolumeLimits
from scheduling.plugins.peaks import Peaks
from scheduling.plugins.pod_state import PodState
from scheduling.plugins.pod_topology_spread import PodTopologySpread
from scheduling.plugins.preemption_toleration import PreemptionToleration
from scheduling.plugins.priority_sort import PrioritySort
from scheduling.plugins.qos_sort import QOSSort
from scheduling.plugins.reclaimed_capacity import ReclaimedCapacity
from scheduling.plugins.scheduling_gates import SchedulingGates
from scheduling.plugins.taint_toleration import TaintToleration
from scheduling.plugins.target_load_packing import TargetLoadPacking
from scheduling.plugins.tenant_limits import TenantLimits
from scheduling.plugins.tenant_quota import TenantQuota
from scheduling.plugins.topological_sort import TopologicalSort
from scheduling.plugins.unsupported import UnsupportedConstraints
from scheduling.plugins.volume_binding import VolumeBinding
from scheduling.plugins.volume_restrictions import VolumeRestrictions
from scheduling.plugins.volume_zone import VolumeZone
from scheduling.plugins.workload_history import WorkloadHistory

# The built-in profile, in the order that its plugins run.
DEFAULT_PLUGINS: tuple[type[Plugin], ...] = (
    SchedulingGates,
    PrioritySort,
    UnsupportedConstraints,
    NodeUnschedulable,
    NodeName,
    TaintToleration,
    NodeAffinity,
    TenantLimits,
    TenantQuota,
    CapacityScheduling,
    NodePorts,
    NodeResourcesFit,
    ReclaimedCapacity,
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeBinding,
    VolumeZone,
    PodTopologySpread,
    InterPodAffinity,
    NodeNUMAResource,
    DefaultPreemption,
    NodeResourcesBalancedAllocation,
    ImageLocality,
    LoadAwareScheduling,
    WorkloadHistory,
    Coscheduling,
    DefaultBinder,
)
# Off until a profile enables them.
OPTIONAL_PLUGINS: tuple[type[Plugin], ...] = (
    QOSSort,
    DynamicResources,
    NodeResourcesAllocatable,
    PodState,
    PreemptionToleration,
    CrossNodePreemption,
    NodeResourceTopologyMatch,
    TopologicalSort,
    NetworkOverhead,
    TargetLoadPacking,
    LoadVariationRiskBalancing,
    LowRiskOverCommitment,
    Peaks,
    Dynamic,
)
