"""Agents' routine reports, stored many at a time and ahead of Django.

One by one and through Django, each would cost several times as much. The lane refuses nothing
on its merits: whatever is unusual or wrong goes on to `ReportsView`, which names the fault.
"""

import io
import re
import threading
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from django.conf import settings
from django.http.request import split_domain_port, validate_host
from rest_framework.exceptions import APIException

from console.accounts.addresses import address_in
from console.accounts.agent_tokens import actor_of_agent_token
from console.api.views import bearer_secret
from console.ui.csp import POLICY
from console.usage.admission import OverloadedError, holding
from console.usage.gathering import Gatherer
from console.usage.intake_process import IntakeProcess
from console.usage.posts import Post

# Each is a thread that waits for its batch, and holds no connection to the database.
PLACES = 128
_PACE_SECONDS = 0.15
# Less than an agent waits.
_LONGEST_WAIT_SECONDS = 10
# A longer report would hold up its whole batch.
_MOST_BYTES = 1 << 20
_PATH = re.compile(r"/api/v1/nodes/([A-Za-z0-9_.-]+)/reports/")
_HEADERS = [
    ("Content-Type", "application/json"),
    ("X-Content-Type-Options", "nosniff"),
    ("Content-Security-Policy", POLICY),
]


def with_agent_lane(application: WSGIApplication) -> WSGIApplication:
    """The server needs `PLACES` threads besides those for `application`."""
    places = threading.Semaphore(PLACES)
    gatherer = Gatherer(IntakeProcess().replies_to, _PACE_SECONDS, enough=PLACES // 4)

    def answer(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if node_name := _node_if_routine(environ):
            try:
                with holding(places, 0):
                    post = _post_of(node_name, environ)
                    reply = gatherer.result_of(post, _LONGEST_WAIT_SECONDS) if post else None
            except TimeoutError:
                return OverloadedError().respond(start_response)
            except OverloadedError as error:
                return error.respond(start_response)
            if reply:
                start_response("200 OK", [*_HEADERS, ("Content-Length", str(len(reply)))])
                return [reply]
        return application(environ, start_response)

    return answer


def _node_if_routine(environ: WSGIEnvironment) -> str | None:
    path, length = _PATH.fullmatch(environ["PATH_INFO"]), environ.get("CONTENT_LENGTH", "")
    if not path or environ["REQUEST_METHOD"] != "POST" or environ.get("QUERY_STRING"):
        return None
    host = split_domain_port(environ.get("HTTP_HOST", ""))[0]
    is_short = length.isdecimal() and len(length) < 10 and int(length) <= _MOST_BYTES
    return path[1] if is_short and host and validate_host(host, settings.ALLOWED_HOSTS) else None


def _post_of(node_name: str, environ: WSGIEnvironment) -> Post | None:
    """Leaves the body to be read again."""
    if not (secret := bearer_secret(environ.get("HTTP_AUTHORIZATION", ""))):
        return None
    try:
        vouched = actor_of_agent_token(secret, address_in(environ))
    except APIException:
        return None
    body = _body_of(environ)
    environ["wsgi.input"] = io.BytesIO(body)
    if b'"agent"' not in body or (vouched and vouched.node != node_name):
        return None
    return Post(node_name, None if vouched else secret, environ.get("REMOTE_ADDR", ""), body)


def _body_of(environ: WSGIEnvironment) -> bytes:
    """Raises TimeoutError if the sender falls silent: a dead link would keep its place for good."""
    if link := environ.get("gunicorn.socket"):
        link.settimeout(_LONGEST_WAIT_SECONDS)
    return bytes(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))
