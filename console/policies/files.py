"""Policy documents in YAML or JSON files. Needs neither a database nor Django's set-up."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from console.text import decode
from scheduling.policy import KINDS, PolicyDocument, PolicyError, PolicySet
from scheduling.policy.errors import shown
from scheduling.policy.names import check_name

API_VERSION = "loadline.dev/v1"
_MAX_FILE_BYTES = 1 << 20
_MAX_DEPTH = 32
_MAX_VALUES = 100_000
_TOP_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")


class _StrictLoader(yaml.SafeLoader):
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
        elif node is not None and node.end_mark is None:
            raise _fault("an alias refers to itself", event.start_mark)
        else:
            self._value_count += self._sizes[id(node)]
        if self._value_count > _MAX_VALUES:
            raise _fault(f"over {_MAX_VALUES} values, with aliases expanded", event.start_mark)
        return node


# A spec is JSON, in which a time is text.
_StrictLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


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


def read_documents(path: str | Path) -> list[PolicyDocument]:
    """Every document of a file, valid alone and together. Raises PolicyError."""
    documents: dict[tuple[str, str], PolicyDocument] = {}
    for number, raw in enumerate(_objects_in(Path(path)), start=1):
        document = _document_of(raw, path, number)
        if documents.setdefault((document.kind, document.name), document) is not document:
            raise PolicyError(
                f"{document.kind} {document.name} is given twice; keep one", str(path)
            )
    if not documents:
        raise PolicyError(f"holds no document; add one of {', '.join(KINDS)}", str(path))
    policies = PolicySet.of(documents.values())
    for document in documents.values():
        if clashes := policies.clashes_of(document.kind, document.build()):
            raise _spec_error(clashes, path, document)
    return list(documents.values())


def _objects_in(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise PolicyError(f"cannot be read: {error.strerror}", str(path)) from None
    if len(content) > _MAX_FILE_BYTES:
        raise PolicyError("is larger than the limit of 1 MiB", str(path))
    try:
        text = decode(content)
    except ValueError as error:
        raise PolicyError(str(error), str(path)) from None
    if text.lstrip().startswith(("{", "[")):
        # JSON may be indented with tabs, which YAML forbids.
        text = text.replace("\t", " ")
    try:
        loaded = list(yaml.load_all(text, _StrictLoader))
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = "; indent with spaces" if "\n\t" in text else ""
        raise PolicyError(f"{line}{error.problem}{hint}", str(path)) from None
    except yaml.YAMLError as error:
        raise PolicyError(f"is not YAML text; save it as UTF-8 ({error})", str(path)) from None
    except (ValueError, LookupError, AttributeError) as error:
        # PyYAML lets these out for scalars such as `!!int x` or `!!bool maybe`.
        raise PolicyError(f"holds a value that cannot be read: {error}", str(path)) from None
    for each in loaded:
        if isinstance(each, dict) and str(each.get("kind")).endswith("List"):
            each = each.get("items")
        if each is not None:
            yield from each if isinstance(each, list) else [each]


def _document_of(raw: Any, path: str | Path, number: int) -> PolicyDocument:
    source = f"{path}: document {number}"
    if not isinstance(raw, dict):
        raise PolicyError(f"must have apiVersion, kind and metadata, got {shown(raw)}", source)
    if raw.get("apiVersion") != API_VERSION:
        fault = f"must be {API_VERSION}, got {shown(raw.get('apiVersion'))}"
        raise PolicyError({"apiVersion": [fault]}, source)
    kind, metadata, spec = raw.get("kind"), raw.get("metadata"), raw.get("spec")
    if not isinstance(kind, str) or kind not in KINDS:
        fault = f"must be one of {', '.join(KINDS)}, got {shown(kind)}"
        raise PolicyError({"kind": [fault]}, source)
    for key in raw:
        if key not in _TOP_FIELDS:
            raise PolicyError(f"unknown field {shown(key)}; settings go under spec", source)
    if not isinstance(metadata, dict) or metadata.get("name") is None:
        raise PolicyError({"metadata.name": ["is missing; give the document a name"]}, source)
    try:
        name = check_name(metadata["name"])
    except ValueError as error:
        raise PolicyError({"metadata.name": [str(error)]}, source) from None
    document = PolicyDocument(kind, name, {} if spec is None else spec)
    try:
        document.build()
    except PolicyError as error:
        raise _spec_error(error.errors, path, document) from None
    return document


def _spec_error(
    errors: dict[str, list[str]], path: str | Path, document: PolicyDocument
) -> PolicyError:
    under_spec = {f"spec.{field}".rstrip("."): faults for field, faults in errors.items()}
    return PolicyError(under_spec, f"{path}: {document.kind} {document.name}")
