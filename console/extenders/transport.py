"""HTTP to the extenders of a profile: bounded in time and size, with no redirects or proxies."""

import base64
import contextlib
import http.client
import select
import socket
import ssl
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import msgspec

from scheduling.extender_config import Tls
from scheduling.extenders import ExtenderConfig, ExtenderError

# An extender may echo what it was sent, so this comes on top of the request's size.
_MAX_REPLY_GROWTH_BYTES = 16 << 20
# A failure that is quicker than this holds nobody up.
_STALL_SECONDS = 0.25
# A verb that stalled rests this many times as long, by how often in a row it has.
_REST_FACTORS = (4, 8, 16, 32)
_MAX_REST_SECONDS = 300
_MAX_ROUTES = 256


class _Connection(http.client.HTTPConnection):
    def __init__(self, url: SplitResult, config: ExtenderConfig) -> None:
        self._tls = config.tls if url.scheme == "https" else None
        self.default_port = 443 if self._tls else 80
        super().__init__(url.hostname or "", url.port or self.default_port, config.timeout_seconds)
        self._is_abandoned = False

    def connect(self) -> None:
        # Made for each connection, so that renewed certificate files are picked up.
        context = _tls_context(self._tls) if self._tls else None
        super().connect()
        if context and self._tls:
            name = self._tls.server_name or self.host
            self.sock = context.wrap_socket(self.sock, server_hostname=name)
        # The response takes `sock` away when the server will close after it.
        self._socket = self.sock
        if self._is_abandoned:
            raise TimeoutError

    def is_reusable(self) -> bool:
        """An idle connection with something to read has been closed by the other side."""
        if self.sock is None:
            return False
        poller = select.poll()
        poller.register(self.sock, select.POLLIN)
        return not poller.poll(0)

    def abandon(self) -> None:
        """From another thread: end the exchange that is under way."""
        self._is_abandoned = True
        with contextlib.suppress(AttributeError, OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


@dataclass(slots=True)
class _Route:
    idle: deque[_Connection] = field(default_factory=deque)
    stalls: int = 0
    rests_until: float = 0
    last_fault: str = ""

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self.idle.pop().close()


class HttpTransport:
    """A `scheduling.extenders.Transport`, safe on any thread.

    All profiles share one scheduling thread. So after a verb has kept it waiting in vain, calls
    to that verb fail at once for a while.
    """

    def __init__(
        self,
        may_send: Callable[[], bool] = lambda: True,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._may_send = may_send
        self._clock = clock
        self._routes: dict[tuple[ExtenderConfig, str], _Route] = {}

    def __call__(self, config: ExtenderConfig, verb: str, body: Mapping[str, Any]) -> Any:
        if not self._may_send():
            raise ExtenderError("this scheduler is no longer the leader")
        if len(self._routes) > _MAX_ROUTES:
            self.close()
        route = self._routes.setdefault((config, verb), _Route())
        if self._clock() < route.rests_until:
            raise ExtenderError(route.last_fault)
        payload = msgspec.json.encode(body)
        started_at = self._clock()
        try:
            reply = _post(route, config, verb, payload)
        except ExtenderError as error:
            lost_seconds = self._clock() - started_at
            if lost_seconds >= min(_STALL_SECONDS, config.timeout_seconds):
                factor = _REST_FACTORS[min(route.stalls, len(_REST_FACTORS) - 1)]
                route.rests_until = self._clock() + min(lost_seconds * factor, _MAX_REST_SECONDS)
                route.stalls += 1
                route.last_fault = str(error)
            raise
        route.stalls = 0
        return reply

    def close(self) -> None:
        """Close the idle connections. Later calls open new ones."""
        routes, self._routes = self._routes, {}
        for route in list(routes.values()):
            route.close()


def _post(route: _Route, config: ExtenderConfig, verb: str, payload: bytes) -> Any:
    url = urlsplit(f"{config.url_prefix}/{verb}")
    connection = _idle_connection(route) or _Connection(url, config)
    answer: Future[bytes] = Future()

    def exchange() -> None:
        try:
            answer.set_result(_exchange(connection, url, payload))
        except Exception as error:
            connection.close()
            answer.set_exception(error)

    # A socket's time-out bounds neither a name lookup nor a reply that trickles in.
    threading.Thread(target=exchange, name="calling an extender", daemon=True).start()
    try:
        reply = answer.result(config.timeout_seconds)
    except TimeoutError:
        connection.abandon()
        fault = f"no answer to {verb} within {config.timeout_seconds:g}s"
        raise ExtenderError(fault, in_doubt=True) from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error if isinstance(error, OSError) else type(error).__name__
        raise ExtenderError(f"no answer to {verb}: {cause}", in_doubt=True) from None
    route.idle.append(connection)
    try:
        return msgspec.json.decode(reply)
    except (ValueError, RecursionError):
        raise ExtenderError(f"the reply to {verb} is not JSON", in_doubt=True) from None


def _idle_connection(route: _Route) -> _Connection | None:
    with contextlib.suppress(IndexError):
        while not (connection := route.idle.pop()).is_reusable():
            connection.close()
        return connection
    return None


def _exchange(connection: _Connection, url: SplitResult, payload: bytes) -> bytes:
    headers = {"Content-Type": "application/json", "User-Agent": "loadline"}
    if url.username is not None:
        login = unquote(f"{url.username}:{url.password or ''}").encode()
        headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
    connection.request("POST", url.path, payload, headers)
    with connection.getresponse() as response:
        if response.status != 200:
            raise ExtenderError(f"it answered HTTP {response.status}", in_doubt=True)
        limit = len(payload) + _MAX_REPLY_GROWTH_BYTES
        reply = response.read(limit + 1)
    if len(reply) > limit:
        fault = f"its reply is over {_MAX_REPLY_GROWTH_BYTES >> 20} MiB larger than the request"
        raise ExtenderError(fault, in_doubt=True)
    return reply


def _tls_context(tls: Tls) -> ssl.SSLContext:
    try:
        authority = _pem(tls.ca_data, tls.ca_file).decode("ascii", "ignore")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if tls.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif tls.ca_data or tls.ca_file:
            context.load_verify_locations(cadata=authority)
        else:
            context.load_default_certs()
        if tls.cert_data or tls.cert_file:
            # The ssl module reads a client's key from a file only.
            with tempfile.NamedTemporaryFile() as pair:
                pair.write(_pem(tls.cert_data, tls.cert_file) + b"\n")
                pair.write(_pem(tls.key_data, tls.key_file))
                pair.flush()
                context.load_cert_chain(pair.name, password="")
    except (OSError, ValueError) as error:
        raise ExtenderError(f"its tlsConfig cannot be used: {error}") from None
    return context


def _pem(data: bytes, file_name: str) -> bytes:
    if data or not file_name:
        return data
    path = Path(file_name)
    if not path.is_file() or path.stat().st_size > 1 << 20:
        raise ValueError(f"{file_name} is not a file of at most 1 MiB")
    return path.read_bytes()
