from celery import bootsteps

from console.runtime.service import SchedulerService


class SchedulerStep(bootsteps.StartStopStep):
    """A step of the worker, not of its consumer: those stop whenever the broker is away."""

    def create(self, worker: object) -> SchedulerService:
        """Celery starts and stops what is returned here."""
        return SchedulerService()
