"""Logins and API tokens."""

import hashlib
import hmac
import secrets
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import Http404

from console.accounts.access import Actor, Permission
from console.accounts.models import Membership, Role, Token
from console.policies.store import current_policies
from scheduling.policy.errors import shown
from scheduling.policy.names import check_name

MAX_TOKEN_NAME_CHARACTERS = 300
# The width of the columns that record who did something.
_MAX_ACTOR_CHARACTERS = 150


@transaction.atomic
def create_login(name: str, role: str, tenant: str | None = None) -> str:
    """Create a login, or reset the one of that name. Returns its new random password."""
    if role not in Permission.READ_OWN.value or (role == Role.TENANT) != bool(tenant):
        raise ValueError("A login is an admin, operator or viewer, or a tenant with its name.")
    password = secrets.token_urlsafe(15)
    user, _ = User.objects.get_or_create(username=name)
    user.set_password(password)
    user.save()
    Membership.objects.update_or_create(user=user, defaults={"role": role, "tenant": tenant or ""})
    return password


def create_token(
    *, actor: Actor, name: Any, role: Any, tenant: Any = None, node: Any = None
) -> str:
    """Returns the secret, which cannot be had again. Raises ValidationError, by field."""
    actor.require(Permission.ADMINISTER)
    errors = {}
    limit = MAX_TOKEN_NAME_CHARACTERS
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= limit):
        errors["name"] = f"must be 1 to {limit} printable characters, got {shown(name)}"
    if role not in Role.values:
        errors["role"] = f"must be one of {', '.join(Role.values)}, got {shown(role)}"
    for scope, value in (("tenant", tenant), ("node", node)):
        if fault := _scope_fault(scope, value, role):
            errors[scope] = fault
    if errors:
        raise ValidationError(errors)
    secret = f"ll_{secrets.token_urlsafe(32)}"
    Token.objects.create(
        name=name,
        digest=digest_of(secret),
        role=role,
        tenant=tenant or "",
        node=node or "",
        created_by=actor.name,
    )
    return secret


def _scope_fault(scope: str, value: Any, role: Any) -> str | None:
    if value in (None, ""):
        return f"is required for the role {scope}" if role == scope else None
    if role != scope:
        return f"goes only with the role {scope}; remove it"
    try:
        check_name(value)
    except ValueError as error:
        return str(error)
    if scope == "tenant" and not current_policies().find("Tenant", value):
        return f"there is no tenant named {value}; create it first"
    return None


def revoke_token(*, actor: Actor, token_id: int) -> None:
    actor.require(Permission.ADMINISTER)
    if not Token.objects.filter(pk=token_id).delete()[0]:
        raise Http404(f"There is no token {token_id}.")


def revoke_tenant_access(tenant: str) -> None:
    """End the tokens and roles that were given for this tenant."""
    Token.objects.filter(tenant=tenant).delete()
    Membership.objects.filter(tenant=tenant).delete()


def actor_of_secret(secret: str) -> Actor | None:
    digest = digest_of(secret)
    if settings.ADMIN_TOKEN and hmac.compare_digest(
        digest, digest_of(settings.ADMIN_TOKEN.strip())
    ):
        return Actor("token:LOADLINE_ADMIN_TOKEN", Role.ADMIN.value)
    token = Token.objects.filter(digest=digest).first()
    if token is None:
        return None
    name = f"token:{token.name}"[:_MAX_ACTOR_CHARACTERS]
    return Actor(name, token.role, token.tenant or None, token.node or None)


def digest_of(secret: str) -> str:
    # A secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
