"""Probes. They need no login, so they give no detail of the cluster."""

from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse

from console.accounts.access import Permission, page_requires
from console.runtime.apps import PROCESS_STARTED_AT
from console.runtime.status import scheduler_status


def _plain(text: str, status: int = 200) -> HttpResponse:
    headers = {"Cache-Control": "no-store"}
    return HttpResponse(f"{text}\n", "text/plain", status=status, headers=headers)


@page_requires(Permission.PUBLIC)
def healthz(request: HttpRequest) -> HttpResponse:
    return _plain("ok")


@page_requires(Permission.PUBLIC)
def readyz(request: HttpRequest) -> HttpResponse:
    try:
        # After a crash and a quick restart, the dead leader's last heartbeat still looks fresh.
        status = scheduler_status(heard_since=PROCESS_STARTED_AT)
    except DatabaseError:
        return _plain("not ready: the database does not answer", 503)
    if status["live"]:
        return _plain("ok")
    return _plain("not ready: no scheduler is placing pods; the overview page says why", 503)
