"""The long-running parts of an installation: web server, two workers and beat."""

import gc
import os
import socket
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from django.conf import settings
from django.db import connections
from gunicorn.app.base import BaseApplication

from console.cli.supervisor import Supervisor
from console.webhook.endpoint import parse_url

_WEB_THREADS = 8
_WORKER_THREADS = 4
_SHARED_MODULES = ["console.wsgi", "console.urls", "celery.apps.worker", "celery.beat"]


def run(
    listener: socket.socket, web_workers: int, webhook_listener: socket.socket | None = None
) -> None:
    """Supervise every service until a signal says stop."""
    _load_shared_code()
    services: dict[str, Callable[[], None]] = {
        "scheduler": partial(_run_worker, listener, "scheduler", "scheduler", threads=1),
        "web": partial(_run_web, listener, web_workers),
        "worker": partial(_run_worker, listener, "worker", "celery", threads=_WORKER_THREADS),
        "beat": partial(_run_beat, listener),
    }
    if webhook_listener:
        services = {
            name: partial(_run_without, webhook_listener, s) for name, s in services.items()
        }
        services["webhook"] = partial(
            _run_without, listener, partial(_run_webhook, webhook_listener)
        )
    Supervisor(services).run()


def _run_without(listener: socket.socket, service: Callable[[], None]) -> None:
    """A service that is slow to stop must not keep another's port from the next start."""
    listener.close()
    service()


def _run_webhook(listener: socket.socket) -> None:
    from console.webhook.server import serve

    serve(listener, parse_url(settings.WEBHOOK_URL or "").host)


def _load_shared_code() -> None:
    """Import once what the services need; forked, they share the time and the memory."""
    from console.celery import app

    os.environ["CELERY_SKIP_CHECKS"] = "1"
    # Its advice is a --uid option that we lack, and its reason is pickle, which we do not accept.
    warnings.filterwarnings("ignore", "You.re running the worker with superuser privileges")
    for name in _SHARED_MODULES:
        import_module(name)
    app.loader.import_default_modules()
    app.connection_for_read().get_transport_cls()
    connections.close_all()
    # A collection writes to every object that it visits, which would copy the shared pages.
    gc.freeze()
    gc.enable()


class _WebServer(BaseApplication):
    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        from console.wsgi import application

        return application


def _run_web(listener: socket.socket, workers: int) -> None:
    _WebServer(
        {
            "bind": f"fd://{listener.detach()}",
            "workers": workers,
            "worker_class": "gthread",
            "threads": _WEB_THREADS,
            "graceful_timeout": 5,
            "loglevel": settings.LOG_LEVEL.lower(),
            "control_socket_disable": True,
        }
    ).run()


def _run_worker(listener: socket.socket, role: str, queue: str, threads: int) -> None:
    from console.celery import app

    listener.close()
    # Logs go to standard error. This is only Celery narrating its shutdown, whatever `quiet` says.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.environ["LOADLINE_ROLE"] = role
    app.Worker(
        hostname=f"{role}-{os.getpid()}@{socket.gethostname()}",
        queues=[queue],
        pool_cls="threads",
        concurrency=threads,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


def _run_beat(listener: socket.socket) -> None:
    from celery.beat import Service

    from console.celery import app

    listener.close()
    # Beat has no state to save, so the default action of SIGTERM is all that it needs.
    Service(app, scheduler_cls=app.conf.beat_scheduler).start()
