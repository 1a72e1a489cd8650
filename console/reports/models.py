from django.db import models


class HoldingDay(models.Model):
    """What a namespace's pods requested during one UTC day, for pods whose rows are pruned."""

    pk = models.CompositePrimaryKey("namespace", "start")
    namespace = models.CharField(max_length=63)
    start = models.BigIntegerField(db_index=True)
    holdings = models.BinaryField()

    def __str__(self) -> str:
        return f"{self.namespace} at {self.start}"
