"""HTTP to the API server, on kept-alive connections with little work for each request."""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterator

import msgspec

from console.kube.cluster_api import ApiError
from console.kube.connection import NETWORK_ERRORS, Connection, Head
from console.kube.credentials import Credentials, KubeconfigError

_ATTEMPTS = 5
_LONGEST_RETRY_AFTER_SECONDS = 30


class Transport:
    """Safe on any thread. Logs in again after a 401, and waits as told after a 429."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._idle: deque[Connection] = deque()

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
        payload = b"" if body is None else msgspec.json.encode(body)
        connection, response = self._open(
            method, path, payload, content_type, timeout_seconds, before_send, attempts
        )
        return self._read(connection, response, method)

    def stream_lines(self, path: str, *, silence_seconds: float) -> Iterator[bytes]:
        """The lines of a long reply as they arrive, after an empty one once it has begun."""
        connection, response = self._open(
            "GET", path, b"", "application/json", silence_seconds, None, _ATTEMPTS
        )
        try:
            yield b""
            rest = b""
            for chunk in connection.body(response):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from filter(None, lines)
        except NETWORK_ERRORS as error:
            raise self._no_answer(error) from error
        finally:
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
        payload: bytes,
        content_type: str,
        timeout_seconds: float,
        before_send: Callable[[], None] | None,
        attempts: int,
    ) -> tuple[Connection, Head]:
        has_reloaded = False
        while True:
            headers = self._headers(content_type)
            connection = self._connection()
            try:
                if before_send:
                    before_send()
                response = connection.ask(method, path, headers, payload, timeout_seconds)
            except ApiError:
                self._idle.append(connection)
                raise
            except NETWORK_ERRORS as error:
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

    def _connection(self) -> Connection:
        access = self._credentials.access
        with contextlib.suppress(IndexError):
            while True:
                connection = self._idle.pop()
                if connection.access is access and connection.is_reusable():
                    return connection
                connection.close()
        try:
            return Connection(access)
        except NETWORK_ERRORS as error:
            raise self._no_answer(error) from error

    def _read(self, connection: Connection, response: Head, method: str) -> bytes:
        try:
            reply = b"".join(connection.body(response))
        except NETWORK_ERRORS as error:
            connection.close()
            raise self._no_answer(error, in_doubt=method != "GET") from error
        self._idle.append(connection)
        return reply

    def _no_answer(self, error: Exception, *, in_doubt: bool = False) -> ApiError:
        return ApiError(0, f"no answer from {self.server}: {error}", in_doubt=in_doubt)


def _retry_after_seconds(response: Head) -> int:
    header = response.headers.get("retry-after", "")
    return min(int(header), _LONGEST_RETRY_AFTER_SECONDS) if header.isdecimal() else 1


def _refusal(method: str, response: Head, reply: bytes) -> ApiError:
    try:
        message = " ".join(str(msgspec.json.decode(reply)["message"]).split())
    except (ValueError, KeyError, TypeError):
        message = f"{response.status} {response.reason}"
    # A 5xx can follow a write that went through, but admission runs before anything is stored.
    in_doubt = method != "GET" and response.status >= 500 and "calling webhook" not in message
    return ApiError(response.status, message, in_doubt=in_doubt)
