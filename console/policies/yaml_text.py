"""YAML that means the same to its author, to Loadline and to kubectl."""

import re
from typing import Any

import yaml

from scheduling.policy.errors import shown

_MAX_DEPTH = 32
_MAX_VALUES = 100_000
_TAG = "tag:yaml.org,2002:"
# YAML 1.1 takes 070 for 56 and 1:30 for 90.
_OTHER_BASE = re.compile(r"[-+]?0[0-9_]+|.*:.*")
# What some YAML reader takes for a number or a truth value, though PyYAML does not.
_NOT_TEXT_ELSEWHERE = re.compile(r"[yn]|[-+]?(0[box][0-9a-f_]+|[0-9_.]+(e[-+]?[0-9]+)?)", re.I)


class StrictLoader(yaml.SafeLoader):
    """Refuses repeated keys, and files that are too deep or too large once aliases are expanded."""

    def __init__(self, stream: str) -> None:
        super().__init__(stream)
        self._depth = 0
        self._value_count = 0
        self._sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise _fault(f"nested more than {_MAX_DEPTH} levels deep", event.start_mark)
        count_before = self._value_count
        node = super().compose_node(parent, index)
        self._depth -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._value_count += 1
            self._sizes[id(node)] = self._value_count - count_before
            _check_keys(node)
            _join_surrogates(node)
        elif node is not None and node.end_mark is None:
            raise _fault("an alias refers to itself", event.start_mark)
        else:
            self._value_count += self._sizes[id(node)]
        if self._value_count > _MAX_VALUES:
            raise _fault(f"over {_MAX_VALUES} values, with aliases expanded", event.start_mark)
        return node

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        # A spec is JSON, in which a time is text. A number's field refuses text by name.
        is_number = tag in (f"{_TAG}int", f"{_TAG}float")
        is_text = tag == f"{_TAG}timestamp" or (is_number and _OTHER_BASE.fullmatch(value))
        return f"{_TAG}str" if is_text else tag


# JSON's 1e3, which PyYAML would leave as text.
StrictLoader.add_implicit_resolver(
    f"{_TAG}float", re.compile(r"-?[0-9]+(\.[0-9]+)?[eE][-+]?[0-9]+$"), list("-0123456789")
)


def _fault(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _check_keys(node: Any) -> None:
    if isinstance(node, yaml.MappingNode):
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise _fault(f"{shown(key.value)} is given twice; keep one", key.start_mark)
                seen.add(key.value)


def _join_surrogates(node: Any) -> None:
    """JSON escapes an emoji as two halves, which PyYAML keeps apart and UTF-8 cannot hold."""
    if isinstance(node, yaml.ScalarNode) and not node.value.isascii():
        try:
            node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeError:
            raise _fault("holds a broken Unicode character; remove it", node.start_mark) from None


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = "'" if _NOT_TEXT_ELSEWHERE.fullmatch(text) else None
    return dumper.represent_scalar(f"{_TAG}str", text, style='"' if "\n" in text else style)


_Dumper.add_representer(str, _represent_text)


def dump_all(values: list[Any]) -> str:
    """In ASCII, which no shell or editor re-encodes, and with no line folded."""
    return yaml.dump_all(values, Dumper=_Dumper, sort_keys=False, width=1 << 30)
