"""gunicorn, for the whole console or for the probes of a process that has no console."""

import os
import socket
import sys
from collections.abc import Callable, Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from django.conf import settings
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from console.cli.tls import ServedCertificate
from console.runtime.views import PROBES
from console.wsgi import THREADS, application

_DRAIN_SECONDS = 8
# Longer than the minute for which proxies keep an idle connection, or they reuse one as it closes.
_IDLE_SECONDS = 75
# A request waits for the interpreter after each query, by default for 5 ms a time.
_SWITCH_INTERVAL_SECONDS = 0.001
_MEMORY_FOLDER = "/dev/shm"


def serve_console(
    listener: socket.socket, certificate: ServedCertificate | None, workers: int
) -> None:
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    _Server(application, listener, certificate, workers, THREADS).run()


def serve_probes(
    listener: socket.socket, certificate: ServedCertificate | None, is_settled: Callable[[], bool]
) -> None:
    def probes(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path not in PROBES:
            status, text = "404 Not Found", "only /healthz and /readyz are served here"
        elif path == "/readyz" and not is_settled():
            status, text = "503 Service Unavailable", "not ready: a part has only just started"
        else:
            return application(environ, start)
        start(status, [("Content-Type", "text/plain"), ("Cache-Control", "no-store")])
        return [f"{text}\n".encode()]

    _Server(probes, listener, certificate, workers=1, threads=2).run()


class _SharedLog(Logger):
    """Sends gunicorn's lines the way of all others."""

    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        self.error_log.handlers.clear()
        self.error_log.propagate = True


class _Server(BaseApplication):
    def __init__(
        self,
        served: WSGIApplication,
        listener: socket.socket,
        certificate: ServedCertificate | None,
        workers: int,
        threads: int,
    ) -> None:
        self._served = served
        self._options: dict[str, Any] = {
            "bind": f"fd://{listener.detach()}",
            "workers": workers,
            "worker_class": "gthread",
            "threads": threads,
            "graceful_timeout": _DRAIN_SECONDS,
            "keepalive": _IDLE_SECONDS,
            "loglevel": settings.LOG_LEVEL.lower(),
            "logger_class": _SharedLog,
            "control_socket_disable": True,
            # Workers show that they live by touching a file, which a slow disk would hold up.
            "worker_tmp_dir": _MEMORY_FOLDER if os.access(_MEMORY_FOLDER, os.W_OK) else None,
        }
        if certificate:
            self._options |= {
                "certfile": str(certificate.files[0]),
                "ssl_context": lambda _config, _default: certificate.context(),
            }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> WSGIApplication:
        return self._served
