from scheduling.framework import Plugin, Pod


class SchedulingGates(Plugin):
    """Keeps a pod out of the queue while it has scheduling gates."""

    name = "SchedulingGates"

    def pre_enqueue(self, pod: Pod) -> str | None:
        return f"waiting for scheduling gates: [{' '.join(pod.gates)}]" if pod.gates else None
