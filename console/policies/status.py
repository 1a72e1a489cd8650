"""What has become of a document, beside what it asks for."""

from typing import Any

from console.accounts.access import SYSTEM
from console.policies.models import Document
from console.reports.holdings import requested_cores
from console.reservations.status import reservation_status
from console.rollouts.status import rollout_status
from console.tenants.tree import Tree


def document_status(document: Document, tree: Tree | None = None) -> dict[str, Any]:
    """As an admin sees it, or as the actor of `tree` does. Many calls can share one tree."""
    if document.kind == "Tenant":
        cores = requested_cores(document.spec.get("namespaces") or [])
        return {"requestedCores": cores, **(tree or Tree(SYSTEM)).status(document.name)}
    if document.kind == "Reservation":
        return reservation_status(document)
    rollout = rollout_status(document)
    return {"rollout": rollout} if rollout else {}
