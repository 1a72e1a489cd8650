import time

from django.conf import settings

from console.audit.models import Entry
from console.background import every
from console.celery import app


@app.task
def forget_old_entries() -> None:
    Entry.objects.filter(at__lt=time.time() - settings.AUDIT_RETENTION_SECONDS).delete()


every(3600, forget_old_entries)
