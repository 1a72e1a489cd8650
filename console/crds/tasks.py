from console.crds.node_metrics import NodeMetricKeeper
from console.crds.syncing import PolicySync
from console.runtime.controllers import register_steward

register_steward("following the cluster's policies", PolicySync)
register_steward("keeping node metrics", NodeMetricKeeper)
