"""Who may read which documents: cluster roles all of them, a tenant its own Tenant."""

from django.http import Http404

from console.accounts.access import Actor, Permission
from console.policies.models import Document, DocumentQuerySet
from console.policies.services import get_document
from scheduling.policy import Kind
from scheduling.policy.errors import shown


def read_permission(kind: Kind) -> Permission:
    return Permission.READ_OWN if kind.name == "Tenant" else Permission.READ_CLUSTER


def visible_documents(actor: Actor, kind: Kind) -> DocumentQuerySet:
    actor.require(read_permission(kind))
    documents = Document.objects.live().filter(kind=kind.name)
    if actor.can(Permission.READ_CLUSTER):
        return documents
    return documents.filter(name=actor.tenant or "")


def visible_document(actor: Actor, kind: Kind, name: str) -> Document:
    actor.require(read_permission(kind))
    if not actor.can(Permission.READ_CLUSTER) and name != actor.tenant:
        raise Http404(f"There is no {kind.name} named {shown(name)}.")
    return get_document(kind.name, name)
