"""REST routes for API tokens."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from console.accounts import services
from console.accounts.access import Permission
from console.accounts.models import Role, Token
from console.api.schema import PAGE_PARAMETERS, object_of, page_of
from console.api.views import ApiView

_TEXT = {"type": "string"}
_SCOPE = {"type": "string", "nullable": True}
_GIVEN = {"name": _TEXT, "role": {**_TEXT, "enum": Role.values}, "tenant": _SCOPE, "node": _SCOPE}
_LISTED = {"id": {"type": "integer"}, **_GIVEN, "createdBy": _TEXT, "createdAt": {"type": "number"}}


class _TokenView(ApiView):
    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        if "dryRun" in request.query_params:
            raise ValidationError({"dryRun": ["tokens have no dry run; remove it"]})


class TokenListView(_TokenView):
    permissions = {"GET": Permission.ADMINISTER, "POST": Permission.ADMINISTER}

    @extend_schema(parameters=PAGE_PARAMETERS, responses={200: page_of(object_of(**_LISTED))})
    def get(self, request: Request) -> Response:
        """List the tokens, without their secrets."""
        return self.paginated(Token.objects.all(), _token_json)

    @extend_schema(
        request={"application/json": object_of("name", "role", **_GIVEN)},
        responses={201: object_of(token=_TEXT, **_LISTED)},
    )
    def post(self, request: Request) -> Response:
        """Create a token. Its secret is in this reply only."""
        body = self.body(required=["name", "role"], optional=["tenant", "node"])
        secret = services.create_token(actor=self.actor, **body)
        token = Token.objects.get(digest=services.digest_of(secret))
        reply = {"token": secret, **_token_json(token)}
        return Response(reply, status=201, headers={"Cache-Control": "no-store"})


class TokenView(_TokenView):
    permissions = {"DELETE": Permission.ADMINISTER}

    def delete(self, request: Request, token_id: int) -> Response:
        """Revoke a token, at once."""
        services.revoke_token(actor=self.actor, token_id=token_id)
        return Response(status=204)


def _token_json(token: Token) -> dict[str, Any]:
    return {
        "id": token.pk,
        "name": token.name,
        "role": token.role,
        "tenant": token.tenant or None,
        "node": token.node or None,
        "createdBy": token.created_by,
        "createdAt": token.created_at,
    }
