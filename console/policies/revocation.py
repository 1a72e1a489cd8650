"""Who loses their access when a document is deleted."""

from django.template.defaultfilters import pluralize

from console.accounts.models import Membership, Token
from console.policies.models import Document


def revoked_with(document: Document) -> str:
    """In words, or "" if nobody does."""
    if document.kind != "Tenant":
        return ""
    tokens = Token.objects.filter(tenant=document.name).count()
    logins = Membership.objects.filter(tenant=document.name).count()
    if not tokens and not logins:
        return ""
    return (
        f"Revokes {tokens} token{pluralize(tokens)} and the access of {logins} "
        f"login{pluralize(logins)}. Creating the tenant again does not bring them back."
    )
