"""Takes `POST /config`, signed in the Loadline-Signature header, and answers `GET /healthz`."""

import json
import logging
import socket
import socketserver
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from nodeagent.config import MAX_CONFIG_BYTES, ConfigRefusedError, Inbox

_log = logging.getLogger(__name__)


class Listener(socketserver.TCPServer):
    """One request at a time, which bounds what a stranger can make the agent hold."""

    allow_reuse_address = True

    def __init__(
        self,
        address: tuple[str, int],
        inbox: Inbox,
        on_old: Callable[[], None],
        ailment: Callable[[], str | None],
    ) -> None:
        self.ailment = ailment
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.inbox = inbox
        self.on_old = on_old
        super().__init__(address, _PushHandler)
        threading.Thread(target=self.serve_forever, args=(60,), daemon=True).start()
        _log.info("Taking pushes on %(host)s port %(port)s.", self.to_json())

    def to_json(self) -> dict[str, Any]:
        return {"host": self.server_address[0], "port": self.server_address[1]}

    def handle_error(self, request: Any, client_address: Any) -> None:
        _log.warning("A request from %s broke off.", client_address[0])


class _PushHandler(BaseHTTPRequestHandler):
    server: Listener
    timeout = 2

    def do_GET(self) -> None:
        if self.path != "/healthz":
            self._answer(HTTPStatus.NOT_FOUND, {"error": "the only page is /healthz"})
        elif ailment := self.server.ailment():
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, {"error": ailment})
        else:
            self._answer(HTTPStatus.OK, {"status": "ok"})

    def do_POST(self) -> None:
        try:
            body = self._read_body()
            config = self.server.inbox.take_push(body, self.headers.get("Loadline-Signature", ""))
        except ConfigRefusedError as refusal:
            _log.warning("Refused a push from %s: %s.", self.client_address[0], refusal)
            if refusal.status == HTTPStatus.CONFLICT:
                # The console may have been restored from a backup; a report sets it right.
                self.server.on_old()
            self._answer(refusal.status, {"error": str(refusal)})
        else:
            self._answer(HTTPStatus.OK, {"revision": config.revision})

    def _read_body(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal():
            raise ConfigRefusedError(HTTPStatus.LENGTH_REQUIRED, "Content-Length is missing")
        if len(length) > 10 or int(length) > MAX_CONFIG_BYTES:
            raise ConfigRefusedError(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the limit is {MAX_CONFIG_BYTES} bytes"
            )
        body = self.rfile.read(int(length))
        if self.path != "/config":
            raise ConfigRefusedError(HTTPStatus.NOT_FOUND, "configs go to /config")
        return body

    def _answer(self, status: HTTPStatus, document: dict[str, Any]) -> None:
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        _log.debug(format, *args)
