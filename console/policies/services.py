"""Every change to policies. Pages, REST and the command line all come through here."""

import json
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import F
from django.http import Http404

from console.accounts.access import SYSTEM, Actor, Permission
from console.accounts.services import revoke_tenant_access
from console.policies.models import Document, PolicyState, Revision
from console.policies.signals import policies_changed
from console.policies.store import current_policies
from scheduling.policy import KINDS, MODES, PolicyDocument, PolicyError, Spec
from scheduling.policy.errors import shown
from scheduling.policy.names import check_name

MAX_REASON_CHARACTERS = 500
# As `expected_revision`: the document must exist.
ANY_REVISION = -1


class ArgumentError(PolicyError):
    """A fault beside the spec: in the name, reason, revision or mode."""


class StaleRevisionError(Exception):
    """The document is no longer at the revision that the caller saw."""


class ConflictError(Exception):
    """The name is taken, or another document depends on this one."""


class Saved(NamedTuple):
    """What a save did or, in a dry run, would do."""

    document: Document
    previous_spec: Spec | None
    changed: bool

    @property
    def created(self) -> bool:
        return self.previous_spec is None


def save_document(
    *,
    actor: Actor,
    kind: str,
    name: str,
    spec: Any,
    reason: str = "",
    expected_revision: int | None = None,
    create_only: bool = False,
    merge: bool = False,
    dry_run: bool = False,
) -> Saved:
    """Create or replace a document; with `merge`, `spec` is a patch to an existing one."""
    actor.require(Permission.EDIT_POLICY)
    _check_name_and_reason(name, reason)
    with _locked():
        document = Document.objects.live().filter(kind=kind, name=name).first()
        if document and create_only:
            raise ConflictError(f"{document} already exists; edit it, or choose another name.")
        if merge:
            spec = KINDS[kind].patched(get_document(kind, name).spec, spec)
        _check_revision(document, expected_revision)
        record = KINDS[kind].build(name, 0, spec)
        if clashes := current_policies().clashes_of(kind, record):
            raise PolicyError(clashes)
        previous = document.spec if document else None
        if document and previous == spec:
            return Saved(document, previous, changed=False)
        document = document or Document(kind=kind, name=name, revision=0)
        document.revision += 1
        document.spec_json = json.dumps(spec)
        document.updated_at, document.updated_by = time.time(), actor.name
        if not dry_run:
            document.save()
            Revision.objects.create(
                document=document,
                number=document.revision,
                spec_json=document.spec_json,
                author=actor.name,
                reason=reason,
                created_at=document.updated_at,
            )
            _announce()
        return Saved(document, previous, changed=True)


def roll_back(
    *,
    actor: Actor,
    kind: str,
    name: str,
    revision: Any,
    reason: str = "",
    expected_revision: int | None = None,
    dry_run: bool = False,
) -> Saved:
    """Save an earlier revision's spec as a new revision."""
    actor.require(Permission.EDIT_POLICY)
    with _locked():
        document = get_document(kind, name)
        if type(revision) is not int or not 1 <= revision <= document.revision:
            fault = f"must be a number from 1 to {document.revision}, got {shown(revision)}"
            raise ArgumentError({"revision": [fault]})
        return save_document(
            actor=actor,
            kind=kind,
            name=name,
            spec=document.revisions.get(number=revision).spec,
            reason=reason or f"Rolled back to revision {revision}",
            expected_revision=expected_revision,
            dry_run=dry_run,
        )


def delete_document(
    *,
    actor: Actor,
    kind: str,
    name: str,
    expected_revision: int | None = None,
    dry_run: bool = False,
) -> Document:
    actor.require(Permission.EDIT_POLICY)
    with _locked():
        document = get_document(kind, name)
        _check_revision(document, expected_revision)
        if referrers := current_policies().referrers_of(kind, name):
            raise ConflictError(f"{document} is used by {', '.join(referrers)}; change that first.")
        if not dry_run:
            document.deleted_at, document.deleted_by = time.time(), actor.name
            document.save()
            if kind == "Tenant":
                # Else they would open the namespaces of whoever takes the name next.
                revoke_tenant_access(name)
            _announce()
        return document


def set_mode(*, actor: Actor, mode: Any, dry_run: bool = False) -> None:
    actor.require(Permission.EDIT_POLICY)
    if mode not in MODES:
        raise ArgumentError({"mode": [f"must be one of {', '.join(MODES)}, got {shown(mode)}"]})
    if dry_run:
        return
    with _locked():
        if PolicyState.objects.exclude(mode=mode).update(
            mode=mode, mode_changed_by=actor.name, mode_changed_at=time.time()
        ):
            _announce()


def get_document(kind: str, name: str) -> Document:
    document = (
        None if "\0" in name else Document.objects.live().filter(kind=kind, name=name).first()
    )
    if document is None:
        raise Http404(f"There is no {kind} named {shown(name)}.")
    return document


@transaction.atomic
def install() -> None:
    """Give a new database its state row and the default Threshold."""
    if PolicyState.objects.get_or_create(pk=1, defaults={"stamp": uuid.uuid4().hex})[1]:
        spec_json = json.dumps(KINDS["Threshold"].default_spec())
        document = Document.objects.create(
            kind="Threshold",
            name="default",
            revision=1,
            spec_json=spec_json,
            updated_at=time.time(),
            updated_by=SYSTEM.name,
        )
        document.revisions.create(
            number=1, spec_json=spec_json, author=SYSTEM.name, reason="Installed"
        )


def seed(mode: str | None, documents: Iterable[PolicyDocument]) -> bool:
    """Set up a new installation, all or nothing. Returns False, doing nothing, on any other."""
    with _locked():
        if not PolicyState.objects.filter(seeded=False).update(seeded=True):
            return False
        set_mode(actor=SYSTEM, mode=mode or "observe")
        for kind, name, spec, _ in _in_order_of_reference(list(documents)):
            # The built-in default gives way, so that the seeded one is revision 1.
            Document.objects.filter(kind=kind, name=name, revision=1).delete()
            save_document(actor=SYSTEM, kind=kind, name=name, spec=spec, reason="Installed")
        return True


def _in_order_of_reference(documents: list[PolicyDocument]) -> list[PolicyDocument]:
    """KINDS lists a kind before those that refer to it; a tenant must also follow its parent."""
    tenants = {each.name: each.build() for each in documents if each.kind == "Tenant"}

    def place(document: PolicyDocument) -> tuple[int, int]:
        depth = len(tenants[document.name].lineage(tenants)) if document.kind == "Tenant" else 0
        return list(KINDS).index(document.kind), depth

    return sorted(documents, key=place)


@contextmanager
def _locked() -> Iterator[None]:
    """One writer at a time. An UPDATE locks on SQLite too, where select_for_update does not."""
    with transaction.atomic():
        PolicyState.objects.update(stamp=F("stamp"))
        yield


def _announce() -> None:
    stamp = uuid.uuid4().hex
    PolicyState.objects.update(stamp=stamp)

    def tell_listeners() -> None:
        # Of many saves in one transaction, only the last needs telling.
        if PolicyState.objects.filter(stamp=stamp).exists():
            # A failing listener must not make a committed save look failed.
            policies_changed.send_robust(sender=PolicyState)

    transaction.on_commit(tell_listeners)


def _check_name_and_reason(name: Any, reason: Any) -> None:
    try:
        check_name(name)
    except ValueError as error:
        raise ArgumentError({"name": [str(error)]}) from None
    if not isinstance(reason, str) or len(reason) > MAX_REASON_CHARACTERS or "\0" in reason:
        raise ArgumentError(
            {"reason": [f"must be text of up to {MAX_REASON_CHARACTERS} characters"]}
        )


def _check_revision(document: Document | None, expected: int | None) -> None:
    if expected is None:
        return
    if document is None:
        raise StaleRevisionError(
            "The document does not exist, or was deleted. Nothing was changed."
        )
    if expected not in (document.revision, ANY_REVISION):
        raise StaleRevisionError(
            f"{document} is at revision {document.revision}, saved by {document.updated_by}, "
            f"not {expected}. Nothing was changed."
        )
