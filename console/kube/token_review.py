"""Asks the API server whose a service-account token is."""

from typing import NamedTuple

import msgspec

from console.kube.transport import Transport

_PATH = "/apis/authentication.k8s.io/v1/tokenreviews"
_EXTRA = "authentication.kubernetes.io/"
# A web thread waits for this.
_TIMEOUT_SECONDS = 3


class Review(NamedTuple):
    """`user` is empty for a token that is not valid for the audience; `error` may say why."""

    user: str = ""
    pod: str = ""
    node: str = ""
    error: str = ""


def review_token(transport: Transport, token: str, audience: str) -> Review:
    """Raises ApiError if the API server gives no verdict."""
    body = {
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenReview",
        "spec": {"token": token, "audiences": [audience]},
    }
    reply = transport.request("POST", _PATH, body, timeout_seconds=_TIMEOUT_SECONDS, attempts=1)
    status = msgspec.json.decode(reply).get("status", {})
    # An authenticator that knows nothing of audiences accepts the token and names none.
    if not status.get("authenticated") or audience not in status.get("audiences", ()):
        return Review(error=status.get("error", ""))
    user = status["user"]
    pod, node = (user.get("extra", {}).get(f"{_EXTRA}{k}-name", [""])[0] for k in ("pod", "node"))
    return Review(user["username"], pod, node)
