"""Which configs the agent takes: signed for this node, well formed, and newer than the last."""

import hashlib
import hmac
import json
import re
import threading
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NamedTuple

from nodeagent.controls import CONTROLS

MAX_CONFIG_BYTES = 1024 * 1024
_FORMAT = 1
_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)


class ConfigRefusedError(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Config(NamedTuple):
    epoch: int
    revision: int
    # Pod UID -> control -> value.
    pods: dict[str, dict[str, Any]]
    body: bytes
    digest: str

    def identity(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "revision": self.revision, "digest": self.digest}


class Inbox:
    """Holds the newest config. Pushes and report replies arrive on different threads."""

    def __init__(self, node_name: str, saved: Config | None, on_new: Callable[[], None]) -> None:
        self.config = saved
        self._node_name = node_name
        self._on_new = on_new
        self._key: bytes | None = None
        self._lock = threading.Lock()

    def take_push(self, body: bytes, signature: str) -> Config:
        with self._lock:
            return self._take(body, signature, self._key)

    def take_reply(self, body: bytes, signature: str, key: bytes) -> None:
        # One step, so that no old push can slip in between the key and the newest config.
        with self._lock:
            try:
                self._take(body, signature, key)
            except ConfigRefusedError as refusal:
                if refusal.status != HTTPStatus.CONFLICT:
                    raise
            self._key = key

    def _take(self, body: bytes, signature: str, key: bytes | None) -> Config:
        if key is None or not hmac.compare_digest(
            hmac.new(key, body, "sha256").hexdigest().encode(), signature.encode(errors="replace")
        ):
            raise ConfigRefusedError(HTTPStatus.UNAUTHORIZED, "the signature is missing or wrong")
        held = self.config
        config = held if held and held.body == body else parse_config(body, self._node_name)
        if held and (config.epoch, config.revision) <= (held.epoch, held.revision):
            raise ConfigRefusedError(
                HTTPStatus.CONFLICT,
                f"revision {config.revision} of epoch {config.epoch} is not newer than "
                f"revision {held.revision} of epoch {held.epoch}",
            )
        self.config = config
        self._on_new()
        return config


def parse_config(body: bytes, node_name: str) -> Config:
    try:
        return _parse(body, node_name)
    except KeyError as error:
        reason = f"the field {error} is missing"
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        reason = str(error)
    raise ConfigRefusedError(HTTPStatus.BAD_REQUEST, f"bad config: {reason}")


def _parse(body: bytes, node_name: str) -> Config:
    if len(body) > MAX_CONFIG_BYTES:
        raise ValueError(f"it is over {MAX_CONFIG_BYTES} bytes")
    document = json.loads(body)
    if document["format"] != _FORMAT:
        raise ValueError(f"format {document['format']!r} is unknown; upgrade the agent")
    if document["node"] != node_name:
        raise ValueError(f"it is for node {document['node']!r}")
    if type(document["epoch"]) is not int or type(document["revision"]) is not int:
        raise ValueError("epoch and revision must be whole numbers")
    pods = {uid: pod["controls"] for uid, pod in document["pods"].items()}
    for uid, controls in pods.items():
        if not _NAME.fullmatch(uid):
            raise ValueError(f"{uid!r} is not a pod UID")
        for name, value in controls.items():
            if not _NAME.fullmatch(name):
                raise ValueError(f"{name!r} is not a control")
            known = CONTROLS.get(name)
            if known and (type(value) is not int or value not in known.allowed):
                raise ValueError(
                    f"{name} of pod {uid} is {value!r}, "
                    f"outside {known.allowed[0]} to {known.allowed[-1]}"
                )
    if document["mode"] != "enforce":
        pods = {}
    digest = hashlib.sha256(body).hexdigest()
    return Config(document["epoch"], document["revision"], pods, body, digest)
