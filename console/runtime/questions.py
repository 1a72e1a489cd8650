"""Questions for the leader, which alone has the picture of the cluster. The database bears them."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from console.runtime.models import Question
from console.runtime.status import scheduler_status

_WAIT_SECONDS = 8
_LOOK_EVERY_SECONDS = 0.05
_FORGOTTEN_SECONDS = 3600


class NoAnswerError(Exception):
    """Its text says why the leader cannot answer."""


def ask_leader(topic: str, **arguments: Any) -> dict[str, Any]:
    """Wait for the steward that serves this topic."""
    status = scheduler_status()
    if not status["live"]:
        raise NoAnswerError(status["problem"] or "No scheduler is leading.")
    # Left by web processes that were killed while they waited.
    Question.objects.filter(asked_at__lt=time.time() - _FORGOTTEN_SECONDS).delete()
    question = Question.objects.create(topic=topic, arguments=arguments, asked_at=time.time())
    asked = Question.objects.filter(pk=question.pk)
    deadline = time.monotonic() + _WAIT_SECONDS
    try:
        while time.monotonic() < deadline:
            time.sleep(_LOOK_EVERY_SECONDS)
            if found := asked.values_list("answer", flat=True).first():
                return dict(found)
    finally:
        asked.delete()
    problem = scheduler_status()["problem"] or ""
    raise NoAnswerError(f"The leader did not answer within {_WAIT_SECONDS} s. {problem}".strip())


def open_questions(topic: str) -> dict[int, dict[str, Any]]:
    """The arguments of each by its ID, oldest first."""
    waiting = Question.objects.filter(topic=topic, answer__isnull=True).order_by("pk")
    return dict(waiting.values_list("pk", "arguments"))


def reply(question_ids: Iterable[int], answer: Mapping[str, Any]) -> None:
    Question.objects.filter(pk__in=list(question_ids)).update(answer=answer)
