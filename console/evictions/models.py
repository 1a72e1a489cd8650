from django.db import models


class Eviction(models.Model):
    """One pod that Loadline evicted, or wanted to. Times are Unix seconds."""

    class State(models.TextChoices):
        # Written before the API is called, and kept for as long as the outcome is in doubt.
        REQUESTED = "requested", "Requested"
        EVICTED = "evicted", "Evicted"
        PREVIEWED = "previewed", "Would evict"
        BLOCKED = "blocked", "Blocked"
        REFUSED = "refused", "Refused"
        FAILED = "failed", "Failed"

    class Cause(models.TextChoices):
        MEMORY = "memory", "Memory pressure"
        CPU = "cpu", "CPU pressure"
        LOAD = "load", "Moved for node load"
        ZONE = "zone", "Moved for zone load"
        DRAIN = "drain", "Moved to empty a node"
        VIOLATION = "violation", "Moved for a broken rule"

    decided_at = models.FloatField(db_index=True)
    state = models.CharField(max_length=16, choices=State.choices)
    # That of the rules which judged it.
    purpose = models.CharField(max_length=32)
    cause = models.CharField(max_length=32, choices=Cause.choices)
    pod_uid = models.CharField(max_length=64, db_index=True)
    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=253)
    workload = models.CharField(max_length=320)
    node_name = models.CharField(max_length=253, db_index=True)
    # Why the pod was chosen.
    reason = models.TextField()
    # The gate's rule, and what the gate or the API said.
    rule = models.CharField(max_length=32)
    verdict = models.TextField()
    figures = models.JSONField(default=dict)
    # When the leader first saw that the pod had left.
    gone_at = models.FloatField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["namespace", "name"], name="eviction_by_pod"),
            models.Index(fields=["state", "gone_at"], name="eviction_by_progress"),
        ]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}: {self.state}"


# The states in which a pod was, or may have been, evicted.
SPENT = (Eviction.State.REQUESTED, Eviction.State.EVICTED)
