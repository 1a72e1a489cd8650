"""A decision's explanation, as one actor may read it."""

from typing import Any

from console.accounts.access import Actor
from console.decisions.models import Decision
from console.decisions.queries import PodHistory


def explanation_for(actor: Actor, history: PodHistory, decision: Decision) -> dict[str, Any]:
    """A pod outside the actor's namespaces is counted, but not named."""
    namespaces = actor.visible_namespaces()

    def is_visible(pod_key: str) -> bool:
        return namespaces is None or pod_key.partition("/")[0] in namespaces

    explanation = dict(decision.explanation)
    if preemption := _preemption_behind(history, decision):
        victims = list(filter(is_visible, preemption["victims"]))
        hidden = len(preemption["victims"]) - len(victims)
        explanation["preemption"] = preemption | {"victims": victims, "hiddenVictims": hidden}
    if (preemptor := explanation.get("preemptedBy")) and not is_visible(preemptor["pod"]):
        explanation["preemptedBy"] = preemptor | {"pod": None, "uid": None}
    return explanation


def _preemption_behind(history: PodHistory, decision: Decision) -> dict[str, Any] | None:
    """The pod's last preemption up to this decision: it is still why the pod waits or fits."""
    if decision.outcome not in ("pending", "bound"):
        return None
    earlier = history.decisions.filter(
        pod_uid=decision.pod_uid,
        decided_at__lte=decision.decided_at,
        explanation__has_key="preemption",
    ).first()
    return earlier.explanation["preemption"] if earlier else None
