"""Kubernetes label selectors. They are hashable, so that results can be cached by selector."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

_INTEGER = re.compile(r"[+-]?\d{1,19}", re.ASCII)


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def admits(self, value: str | None) -> bool:
        """Whether a label with this value passes; None is an absent label."""
        operator = self.operator
        if operator == "In":
            return value in self.values
        if operator == "NotIn":
            return value not in self.values
        if operator == "Exists":
            return value is not None
        if operator == "DoesNotExist":
            return value is None
        if operator not in ("Gt", "Lt") or value is None or len(self.values) != 1:
            return False
        (bound,) = self.values
        if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound)):
            return False
        return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)


def parse_requirements(expressions: Iterable[Mapping[str, Any]] | None) -> tuple[Requirement, ...]:
    return tuple(
        Requirement(each["key"], each["operator"], frozenset(each.get("values") or ()))
        for each in expressions or ()
    )


class LabelSelector(NamedTuple):
    """Requirements that must all hold. With none, it selects everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def parse(cls, raw: Mapping[str, Any] | None) -> "LabelSelector":
        """Read `{"matchLabels", "matchExpressions"}`, already validated."""
        raw = raw or {}
        exact = cls.of_labels(raw.get("matchLabels") or {})
        return cls(exact.requirements + parse_requirements(raw.get("matchExpressions")))

    @classmethod
    def of_labels(cls, labels: Mapping[str, str]) -> "LabelSelector":
        return cls(
            tuple(Requirement(key, "In", frozenset((labels[key],))) for key in sorted(labels))
        )

    def matches(self, labels: Mapping[str, str]) -> bool:
        # A loop, since `all` and its generator would take longer than the tests themselves.
        for each in self.requirements:  # noqa: SIM110
            if not each.admits(labels.get(each.key)):
                return False
        return True
