from scheduling.framework import Change, Cycle, Deny, Plugin, Pod


class UnsupportedConstraints(Plugin):
    """Holds a pod that asks for something no plugin checks, rather than bind it in violation."""

    name = "UnsupportedConstraints"
    wakes_on = Change.NONE

    def pre_filter(self, cycle: Cycle) -> Deny | None:
        features = unsupported_features(cycle.pod)
        return Deny(f"{' and '.join(features)} are unsupported by Loadline") if features else None


def unsupported_features(pod: Pod) -> list[str]:
    """The webhook asks this too, and leaves such a pod to kube-scheduler."""
    return ["resource claims (DRA)"] if pod.has_resource_claims else []
