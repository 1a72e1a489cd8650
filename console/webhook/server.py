"""The TLS listener. It has one route, and nothing of the console can be reached through it."""

import contextlib
import signal
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NoReturn

from django.db import close_old_connections

from console.runtime.crew import Crew
from console.webhook import admission, certificates, rotation
from console.webhook.lookout import Lookout
from console.webhook.names import ROUTE

# The API server takes 3 MiB; this leaves room for the review around the pod.
MAX_BODY_BYTES = 4 * 2**20
_MAX_CONNECTIONS = 256
_HANDSHAKE_SECONDS = 5
# Longer than the API server keeps an idle connection, or it might reuse one as it closes.
_IDLE_SECONDS = 100
_POLL_SECONDS = 1.0
# Longer than the API server waits for an answer.
_DRAIN_SECONDS = 2.5


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = _IDLE_SECONDS
    disable_nagle_algorithm = True
    server: Any

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if self.path.partition("?")[0] != ROUTE:
            self._refuse(HTTPStatus.NOT_FOUND, f"the only route is POST {ROUTE}")
        elif self.command != "POST":
            self._refuse(HTTPStatus.METHOD_NOT_ALLOWED, "send a POST")
        elif not length.isdecimal() or "Transfer-Encoding" in self.headers:
            self._refuse(HTTPStatus.LENGTH_REQUIRED, "send a Content-Length")
        elif len(length) > 12 or int(length) > MAX_BODY_BYTES:
            self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the limit for a body is 4 MiB")
        else:
            try:
                reply = self.server.answer(self.rfile.read(int(length)))
            except ValueError as error:
                self._refuse(HTTPStatus.BAD_REQUEST, str(error))
            else:
                self._send(HTTPStatus.OK, "application/json", reply)

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        # An unread body would be taken for the next request.
        self.close_connection = True
        self._send(status, "text/plain; charset=utf-8", f"{reason}\n".encode())

    def _send(self, status: HTTPStatus, content_type: str, body: bytes) -> None:
        self.close_connection |= self.server.is_draining
        self.send_response_only(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """Outcomes are counted, and a line for each idle connection would flood the log."""


class Server:
    def __init__(self, host: str, answer: Callable[[bytes], bytes]) -> None:
        self.answer = answer
        self.is_draining = False
        self._host = host
        self._signed_by = ""
        self._context: ssl.SSLContext | None = None
        self._slots = threading.Semaphore(_MAX_CONNECTIONS)
        self._first_certificate = threading.Event()

    def follow_rotation(self) -> None:
        """New connections get the new certificate; open ones go on."""
        now = time.time()
        authority = rotation.signing_authority(rotation.usable_authorities(now), now)
        if authority and authority.certificate_pem != self._signed_by:
            self._context = certificates.serving_context(authority, self._host)
            self._signed_by = authority.certificate_pem
            self._first_certificate.set()

    def take(self, connection: socket.socket) -> None:
        """Past the limit a connection is closed, and the API server admits the pod as it is."""
        if self._slots.acquire(blocking=False):
            threading.Thread(target=self._converse, args=(connection,), daemon=True).start()
        else:
            connection.close()

    def drain(self) -> None:
        """Answer the calls that are under way, and have their connections closed."""
        self.is_draining = True
        deadline = time.monotonic() + _DRAIN_SECONDS
        for _ in range(_MAX_CONNECTIONS):
            self._slots.acquire(timeout=max(0, deadline - time.monotonic()))

    def _converse(self, connection: socket.socket) -> None:
        try:
            with connection, contextlib.suppress(OSError):
                # The leader may register a first authority just before it is read here.
                self._first_certificate.wait(1.5 * _POLL_SECONDS)
                if self._context is None:
                    return
                connection.settimeout(_HANDSHAKE_SECONDS)
                with self._context.wrap_socket(connection, server_side=True) as secured:
                    _Handler(secured, secured.getpeername(), self)  # type: ignore[arg-type]
        finally:
            self._slots.release()


def _read_outlook() -> admission.Outlook:
    # Has the connection checked first: one that died while idle would cost a pod its mutation.
    close_old_connections()
    return admission.read_outlook()


def serve(listener: socket.socket, host: str) -> NoReturn:
    """`host` is the name by which the API server calls."""
    lookout, tally, crew = Lookout(_read_outlook), admission.Tally(), Crew()
    server = Server(host, partial(admission.answer, outlook=lookout.current, tally=tally))

    def read_for_calls() -> None:
        while True:
            crew.attempt("reading policies for the webhook", lookout.serve_waiting)

    crew.start("lookout", read_for_calls)
    crew.repeat("loading the webhook's certificate", _POLL_SECONDS, server.follow_rotation)
    crew.repeat("counting the webhook's calls", _POLL_SECONDS, tally.write, flush=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        while True:
            with contextlib.suppress(ConnectionError):
                server.take(listener.accept()[0])
    finally:
        server.drain()
        crew.stop(wait_seconds=0.5)
