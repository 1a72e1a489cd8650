from scheduling.framework import Change, Cycle, Deny, Plugin, Pod

_GANG_LABELS = (
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
)
_GANG_ANNOTATION = "gang.scheduling.koordinator.sh/name"


class UnsupportedConstraints(Plugin):
    """Holds a pod that asks for something no plugin checks, rather than bind it in violation."""

    name = "UnsupportedConstraints"
    wakes_on = Change.NONE

    def pre_filter(self, cycle: Cycle) -> Deny | None:
        features = unsupported_features(cycle.pod)
        return Deny(f"{' and '.join(features)} are unsupported by Loadline") if features else None


def unsupported_features(pod: Pod) -> list[str]:
    """The webhook asks this too, and leaves such a pod to kube-scheduler."""
    uses = {
        "resource claims (DRA)": pod.has_resource_claims,
        "gangs": _GANG_ANNOTATION in pod.annotations
        or not pod.labels.keys().isdisjoint(_GANG_LABELS),
    }
    return [feature for feature, used in uses.items() if used]
