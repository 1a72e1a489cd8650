"""The REST route that imports a peer's configuration."""

from typing import Any

from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework.exceptions import ParseError, ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from console.accounts.access import Permission
from console.api.schema import object_of
from console.gitops import services
from console.imports.conversion import convert
from console.imports.reading import MAX_TOTAL_BYTES, File
from console.policies.api_base import PolicyView
from console.policies.api_routes import DIFF
from console.policies.applying import Applied
from console.policies.changes import diff_json
from console.policies.errors import ArgumentError, ConflictError
from console.policies.files import as_manifest
from scheduling.policy import KINDS, PolicyError

_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_FILE = object_of("name", "content", name=_TEXT, content=_TEXT)
_KEY = object_of(
    **dict.fromkeys(("file", "object", "path", "value", "reason"), _TEXT),
    outcome={"type": "string", "enum": ["carried", "approximated", "dropped", "envelope"]},
    targets=_TEXTS,
    implied={"type": "boolean"},
)
_REPLY = object_of(
    dryRun={"type": "boolean"},
    results={"type": "array", "items": object_of(kind=_TEXT, name=_TEXT, action=_TEXT, diff=DIFF)},
    effects=object_of() | {"nullable": True},
    fingerprint=_TEXT,
    documents={"type": "array", "items": object_of()},
    keys={"type": "array", "items": _KEY},
    notes=_TEXTS,
)


class ImportView(PolicyView):
    permissions = {"POST": Permission.EDIT_POLICY}
    # JSON's escapes make the files longer.
    max_body_bytes = 2 * MAX_TOTAL_BYTES

    @extend_schema(
        request={
            "application/json": object_of(
                "files", files={"type": "array", "items": _FILE}, reason=_TEXT
            )
        },
        parameters=[
            OpenApiParameter("dryRun", bool, description="Save nothing."),
            OpenApiParameter(
                "If-Match", str, OpenApiParameter.HEADER, description="A dry run's fingerprint."
            ),
        ],
        responses={
            200: _REPLY,
            400: OpenApiResponse(description="A file cannot be read, or clashes with a policy."),
            409: OpenApiResponse(description="A document of that name is the cluster's."),
            412: OpenApiResponse(description="Policies have changed since the dry run."),
        },
    )
    def post(self, request: Request) -> Response:
        """Turn a peer's configuration into policy documents, and save all or none."""
        run = services.drift_of if self.dry_run else services.apply
        body = self.body(required=["files"], optional=["reason"])
        expected = request.headers.get("If-Match", "*").removeprefix("W/").strip(' "')
        try:
            conversion = convert(_files_of(body["files"]))
            outcome = run(
                self.actor,
                conversion.documents,
                prune=False,
                reason=body.get("reason", ""),
                expected_fingerprint=None if expected == "*" else expected,
            )
        except ArgumentError:
            raise
        except PolicyError as error:
            raise ParseError(str(error)) from None
        reply = {
            "dryRun": self.dry_run,
            "documents": [as_manifest(each) for each in conversion.documents],
            "keys": [each._asdict() for each in conversion.findings],
            "notes": conversion.notes,
            "results": [_result_json(each) for each in outcome.results],
            "effects": outcome.effects,
            "fingerprint": outcome.fingerprint,
        }
        if outcome.refusal is None:
            return Response(reply)
        status = 409 if isinstance(outcome.refusal, ConflictError) else 400
        return Response({"detail": str(outcome.refusal), **reply}, status)


def _result_json(result: Applied) -> dict[str, Any]:
    document = result.document
    diff = diff_json(KINDS[document.kind], result.previous_spec, document.spec)
    return {"kind": document.kind, "name": document.name, "action": result.action, "diff": diff}


def _files_of(raw: Any) -> list[File]:
    def is_file(each: Any) -> bool:
        has_fields = isinstance(each, dict) and each.keys() == {"name", "content"}
        return has_fields and all(isinstance(text, str) for text in each.values())

    if not (isinstance(raw, list) and raw and all(map(is_file, raw))):
        raise ValidationError({"files": ['must be a list like [{"name": "…", "content": "…"}]']})
    return [File(each["name"], each["content"].encode()) for each in raw]
