"""A running console's REST API, as `apply` and `export` reach it."""

import ipaddress
import os
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click
import requests

from console.cli import options
from console.cli.errors import BadInput, Failure

_CONNECT_SECONDS, _REPLY_SECONDS = 10, 120


def server_options(command: Callable[..., None]) -> Callable[..., None]:
    """The arguments of `Remote`."""
    for option in (
        click.option(
            "--allow-plain-http", is_flag=True, help="Allow http:// to a server off loopback."
        ),
        click.option(
            "--ca-file", type=options.EXISTING_FILE, help="Trust these certificates, as PEM."
        ),
        click.option(
            "--server",
            default="http://127.0.0.1:8000",
            envvar="LOADLINE_SERVER",
            show_envvar=True,
            help="The console's address. The token is read from LOADLINE_TOKEN.",
        ),
    ):
        command = option(command)
    return command


class Remote:
    def __init__(self, server: str, ca_file: Path | None, allow_plain_http: bool) -> None:
        self._server = server.strip().rstrip("/").removesuffix("/api/v1")
        is_https = _check_server(self._server, allow_plain_http)
        self._token = os.environ.get("LOADLINE_TOKEN", "").strip()
        if not (self._token and self._token.isascii() and self._token.isprintable()):
            raise BadInput("LOADLINE_TOKEN: must hold an API token; make one on the Tokens page")
        self._verify = _checked_ca_file(ca_file, is_https) if ca_file else True
        self._session = requests.Session()
        # A proxy would see the token of a plain request.
        self._session.trust_env = is_https

    def request(self, method: str, route: str, **arguments: Any) -> requests.Response:
        try:
            reply = self._session.request(
                method,
                f"{self._server}/api/v1/{route}",
                auth=self._sign,
                verify=self._verify,
                allow_redirects=False,
                timeout=(_CONNECT_SECONDS, _REPLY_SECONDS),
                **arguments,
            )
        except requests.exceptions.SSLError as error:
            hint = "if its CA is a private one, give --ca-file"
            raise Failure(f"{self._server} is not trusted: {_cause(error)}; {hint}") from None
        except requests.RequestException as error:
            is_unknown = method != "GET" and isinstance(error, requests.ReadTimeout)
            hint = "; it may still act, so compare with --dry-run" if is_unknown else ""
            raise Failure(f"no answer from {self._server}: {_cause(error)}{hint}") from None
        if 300 <= reply.status_code < 400:
            target = reply.headers.get("Location", "elsewhere")[:200]
            raise Failure(
                f"{self._server} redirects to {target!r}, where the token is not sent; "
                "give the console's own address as --server"
            )
        return reply

    def refusal(self, reply: requests.Response) -> click.ClickException:
        """The error for a reply that is not the one hoped for."""
        body = json_of(reply)
        if reply.ok or not body:
            status = f"{reply.status_code} {reply.reason}"
            return Failure(f"{self._server} answered {status}, but not as a Loadline console does")
        text = body.get("detail") or "; ".join(f"{key}: {each}" for key, each in body.items())
        if reply.status_code in (401, 403):
            return Failure(f"LOADLINE_TOKEN was refused: {text}")
        return (BadInput if reply.status_code in (400, 413) else Failure)(str(text))

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request


def json_of(reply: requests.Response) -> dict[str, Any]:
    """Empty for anything but a JSON object, such as a proxy's error page."""
    try:
        body = reply.json()
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}


def _check_server(server: str, allow_plain_http: bool) -> bool:
    """Returns whether it is reached over HTTPS."""
    try:
        url = urlsplit(server)
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_valid = False
    # HTTP clients disagree on where the host is in an address with these.
    if not is_valid or any(each in server for each in "@\\?# "):
        raise BadInput("--server: must be an address such as https://loadline.example.com")
    if url.scheme == "http" and not (allow_plain_http or _is_loopback(str(url.hostname))):
        raise BadInput(
            f"--server: plain HTTP would show the token to the network on the way to "
            f"{url.hostname}; use https, or pass --allow-plain-http"
        )
    return url.scheme == "https"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _checked_ca_file(path: Path, is_https: bool) -> str:
    if not is_https:
        raise BadInput("--ca-file has no use with an http:// server; use https")
    try:
        ssl.create_default_context(cafile=path)
    except OSError:
        raise BadInput(f"--ca-file: cannot load {path}; give a PEM certificate") from None
    return str(path)


def _cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(getattr(error, "strerror", None) or error)
