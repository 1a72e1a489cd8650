"""HTTP to the API server, on kept-alive connections with little work for each request."""

import base64
import contextlib
import http.client
import select
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator
from urllib.parse import unquote

import msgspec

from console.kube.credentials import Access, Credentials, KubeconfigError
from console.runtime.cluster_api import ApiError

_CONNECT_TIMEOUT_SECONDS = 5
_ATTEMPTS = 5
_LONGEST_RETRY_AFTER_SECONDS = 30
_NETWORK_ERRORS = (OSError, http.client.HTTPException)


class _Connection(http.client.HTTPConnection):
    def __init__(self, access: Access) -> None:
        server, proxy = access.server, access.proxy
        self.default_port = 443 if access.tls else 80
        host, port = server.hostname or "", server.port or self.default_port
        if proxy is None:
            super().__init__(host, port, _CONNECT_TIMEOUT_SECONDS)
        else:
            super().__init__(proxy.hostname or "", proxy.port or 80, _CONNECT_TIMEOUT_SECONDS)
            headers = {}
            if proxy.username:
                login = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
                headers["Proxy-Authorization"] = f"Basic {base64.b64encode(login).decode()}"
            self.set_tunnel(host, port, headers)
        self.access = access

    def connect(self) -> None:
        super().connect()
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if self.access.tls:
            name = self.access.tls_server_name
            self.sock = self.access.tls.wrap_socket(self.sock, server_hostname=name)

    def is_reusable(self) -> bool:
        """An idle connection with something to read has been closed by the other side."""
        if self.sock is None:
            return False
        poller = select.poll()
        poller.register(self.sock, select.POLLIN)
        return not poller.poll(0)


class Transport:
    """Safe on any thread. Logs in again after a 401, and waits as told after a 429."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._idle: deque[_Connection] = deque()

    @property
    def server(self) -> str:
        return self._credentials.access.server.geturl()

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = "application/json",
        timeout_seconds: float = 30,
        before_send: Callable[[], None] | None = None,
        attempts: int = _ATTEMPTS,
    ) -> bytes:
        """The reply's body. `before_send` runs last before each attempt, and may raise."""
        payload = None if body is None else msgspec.json.encode(body)
        connection, response = self._open(
            method, path, payload, content_type, timeout_seconds, before_send, attempts
        )
        return self._read(connection, response, method)

    def stream_lines(self, path: str, *, silence_seconds: float) -> Iterator[bytes]:
        """The lines of a long reply as they arrive, after an empty one once it has begun."""
        connection, response = self._open(
            "GET", path, None, "application/json", silence_seconds, None, _ATTEMPTS
        )
        try:
            yield b""
            rest = b""
            while chunk := response.read1(1 << 16):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from filter(None, lines)
        except _NETWORK_ERRORS as error:
            raise self._no_answer(error) from error
        finally:
            response.close()
            connection.close()

    def close(self) -> None:
        """Close the idle connections. Later requests open new ones."""
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _open(
        self,
        method: str,
        path: str,
        payload: bytes | None,
        content_type: str,
        timeout_seconds: float,
        before_send: Callable[[], None] | None,
        attempts: int,
    ) -> tuple[_Connection, http.client.HTTPResponse]:
        has_reloaded = False
        while True:
            headers = self._headers(content_type)
            connection = self._connection()
            try:
                connection.sock.settimeout(timeout_seconds)
                if before_send:
                    before_send()
                connection.request(method, connection.access.server.path + path, payload, headers)
                response = connection.getresponse()
            except ApiError:
                self._idle.append(connection)
                raise
            except _NETWORK_ERRORS as error:
                connection.close()
                # Whatever broke this connection has probably broken its idle neighbours.
                self.close()
                raise self._no_answer(error, in_doubt=method != "GET") from error
            if response.status < 300:
                return connection, response
            reply = self._read(connection, response, method)
            attempts -= 1
            if response.status == 401 and not has_reloaded:
                has_reloaded = True
                self._reload()
            elif response.status == 429 and attempts > 0:
                time.sleep(_retry_after_seconds(response))
            else:
                raise _refusal(method, response, reply)

    def _headers(self, content_type: str) -> dict[str, str]:
        headers = {
            "Accept": "application/json",
            "Content-Type": content_type,
            "User-Agent": "loadline",
        }
        try:
            if authorization := self._credentials.authorization():
                headers["Authorization"] = authorization
        except KubeconfigError as error:
            raise ApiError(401, str(error)) from error
        return headers

    def _reload(self) -> None:
        try:
            self._credentials.reload()
        except KubeconfigError as error:
            raise ApiError(401, str(error)) from error

    def _connection(self) -> _Connection:
        access = self._credentials.access
        with contextlib.suppress(IndexError):
            while True:
                connection = self._idle.pop()
                if connection.access is access and connection.is_reusable():
                    return connection
                connection.close()
        connection = _Connection(access)
        try:
            connection.connect()
        except _NETWORK_ERRORS as error:
            connection.close()
            raise self._no_answer(error) from error
        return connection

    def _read(
        self, connection: _Connection, response: http.client.HTTPResponse, method: str
    ) -> bytes:
        try:
            reply = response.read()
        except _NETWORK_ERRORS as error:
            connection.close()
            raise self._no_answer(error, in_doubt=method != "GET") from error
        self._idle.append(connection)
        return reply

    def _no_answer(self, error: Exception, *, in_doubt: bool = False) -> ApiError:
        return ApiError(0, f"no answer from {self.server}: {error}", in_doubt=in_doubt)


def _retry_after_seconds(response: http.client.HTTPResponse) -> int:
    header = response.getheader("Retry-After", "")
    return min(int(header), _LONGEST_RETRY_AFTER_SECONDS) if header.isdecimal() else 1


def _refusal(method: str, response: http.client.HTTPResponse, reply: bytes) -> ApiError:
    try:
        message = " ".join(str(msgspec.json.decode(reply)["message"]).split())
    except (ValueError, KeyError, TypeError):
        message = f"{response.status} {response.reason}"
    # A 5xx can follow a write that went through, but admission runs before anything is stored.
    in_doubt = method != "GET" and response.status >= 500 and "calling webhook" not in message
    return ApiError(response.status, message, in_doubt=in_doubt)
