import gc

from celery import bootsteps

from console.runtime.service import SchedulerService

# Python's 700 has the collector walk the cluster's objects, which form no cycles, again and again.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000


class SchedulerStep(bootsteps.StartStopStep):
    """A step of the worker, not of its consumer: those stop whenever the broker is away."""

    def create(self, worker: object) -> SchedulerService:
        """Celery starts and stops what is returned here."""
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        return SchedulerService()
