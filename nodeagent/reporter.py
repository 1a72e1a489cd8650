"""Sends samples and status on a thread of its own, so that a slow console costs no sample."""

import http.client
import json
import logging
import random
import threading
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from nodeagent.backlog import Backlog, unpack
from nodeagent.config import ConfigRefusedError, Inbox
from nodeagent.console_client import ConsoleClient
from nodeagent.errors import AgentError

_log = logging.getLogger(__name__)

_MIN_PAUSE_SECONDS = 0.25
_MAX_PAUSE_SECONDS = 15
# Sending the same samples again would get the same answer.
_FINAL_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)


class Reporter:
    def __init__(
        self,
        client: ConsoleClient,
        backlog: Backlog,
        inbox: Inbox,
        describe_agent: Callable[[str], dict[str, Any]],
    ) -> None:
        self._client = client
        self._backlog = backlog
        self._inbox = inbox
        self._describe_agent = describe_agent
        self._due = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._last_failure: str | None = None
        # What went wrong with the last reply or the last samples, to show on the node's page.
        self._problems: dict[str, str] = {}

    def start(self) -> None:
        self._thread.start()

    def report_soon(self) -> None:
        self._due.set()

    def stop(self, wait_seconds: float) -> None:
        """Make one last attempt to send what is left."""
        self._stopping.set()
        self._due.set()
        self._thread.join(wait_seconds)

    def _run(self) -> None:
        pause_seconds = _MIN_PAUSE_SECONDS
        while True:
            self._due.wait()
            self._due.clear()
            is_last = self._stopping.is_set()
            is_sent = self._send_all()
            if is_last:
                return
            if is_sent:
                pause_seconds = _MIN_PAUSE_SECONDS
            else:
                pause_seconds = min(pause_seconds * 2, _MAX_PAUSE_SECONDS)
                self._due.set()
            # At random, so that a cluster's agents do not all return in the same instant.
            self._stopping.wait(pause_seconds * random.uniform(0.5, 1))

    def _send_all(self) -> bool:
        while True:
            try:
                self._send(self._backlog.oldest())
            except (OSError, ValueError, http.client.HTTPException, AgentError) as error:
                if str(error) != self._last_failure:
                    _log.warning("Cannot report, and will keep trying: %s", error)
                self._last_failure = str(error)
                return False
            if self._last_failure is not None:
                _log.info("Reporting again.")
                self._last_failure = None
            if self._backlog.oldest() is None:
                return True

    def _send(self, packed: bytes | None) -> None:
        def build_report(local_address: str) -> dict[str, Any]:
            agent = self._describe_agent(local_address)
            agent["errors"] = [*self._problems.values(), *agent["errors"]]
            return (unpack(packed) if packed else {}) | {"agent": agent}

        status, reply = self._client.post(build_report)
        if 200 <= status < 300:
            self._take_config(json.loads(reply))
            if packed:
                self._backlog.discard(packed)
                self._note("samples", None)
            return
        answer = f"HTTP {status} {' '.join(reply[:300].decode(errors='replace').split())}"
        if not packed or status not in _FINAL_REFUSALS:
            raise AgentError(f"the console answered {answer}")
        self._backlog.discard(packed)
        self._note("samples", f"The console refused samples: {answer}")

    def _take_config(self, reply: Any) -> None:
        try:
            config = reply["config"]
            self._inbox.take_reply(
                config["body"].encode(), str(config["signature"]), reply["signingKey"].encode()
            )
        except (KeyError, TypeError, AttributeError):
            self._note("config", "The console's reply held no config.")
        except ConfigRefusedError as refusal:
            self._note("config", f"Refused the console's config: {str(refusal)[:300]}")
        else:
            self._note("config", None)

    def _note(self, subject: str, problem: str | None) -> None:
        # Only the start and the end of trouble are news; its wording may differ each time.
        if (subject in self._problems) != (problem is not None):
            self._due.set()
        if problem is None:
            self._problems.pop(subject, None)
        elif problem != self._problems.get(subject):
            self._problems[subject] = problem
            _log.warning("%s", problem)
