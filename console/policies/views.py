"""Pages for policy documents and the mode."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from console.accounts.access import Permission, actor_of, page_requires
from console.policies import services
from console.policies.forms import DocumentForm
from console.policies.models import Document, PolicyState
from console.policies.presentation import as_yaml, change_rows, setting_rows, value_text
from console.policies.preview import reach_of
from console.policies.profile_form import form_for
from console.policies.visibility import visible_document, visible_documents
from console.reservations.status import reservation_status
from console.ui.lists import page_of
from scheduling.policy import KINDS, Kind, PolicyError

_BY_PLURAL = {kind.plural: kind for kind in KINDS.values()}
_REFUSALS = (PolicyError, services.StaleRevisionError, services.ConflictError)


def _kind_of(plural: str) -> Kind:
    if plural not in _BY_PLURAL:
        raise Http404("There is no such kind of policy.")
    return _BY_PLURAL[plural]


def _page(request: HttpRequest, template: str, status: int = 200, **context: Any) -> HttpResponse:
    context["can_edit"] = actor_of(request).can(Permission.EDIT_POLICY)
    return render(request, f"policies/{template}.html", context, status=status)


def _status_of(document: Document) -> dict[str, Any] | None:
    return reservation_status(document) if document.kind == "Reservation" else None


def _posted_number(request: HttpRequest, name: str) -> int:
    """0, which no revision has, for anything but a number."""
    text = request.POST.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 10 else 0


@page_requires(Permission.READ_OWN)
def document_list(request: HttpRequest, plural: str) -> HttpResponse:
    kind = _kind_of(plural)
    query = request.GET.get("q", "").replace("\0", "").strip()[:253]
    documents = visible_documents(actor_of(request), kind).filter(name__icontains=query)
    page = page_of(request, documents)
    columns = [kind.settings[path] for path in kind.columns]
    rows = [
        (each, [value_text(c, c.raw_in(each.spec)) for c in columns], _status_of(each))
        for each in page
    ]
    deleted = Document.objects.filter(kind=kind.name).exclude(deleted_at=None)
    return _page(
        request,
        "list",
        kind=kind,
        columns=columns,
        rows=rows,
        page=page,
        query=query,
        deleted=deleted.order_by("-deleted_at")[:10],
    )


@page_requires(Permission.READ_OWN)
def document_detail(request: HttpRequest, plural: str, name: str) -> HttpResponse:
    kind = _kind_of(plural)
    document = visible_document(actor_of(request), kind, name)
    return _page(
        request,
        "detail",
        kind=kind,
        document=document,
        settings=setting_rows(kind, document.spec),
        reach=reach_of(document.as_policy_document()),
        yaml=as_yaml(document),
        document_status=_status_of(document),
    )


@page_requires(Permission.READ_OWN)
def document_history(request: HttpRequest, plural: str, name: str) -> HttpResponse:
    kind = _kind_of(plural)
    document = visible_document(actor_of(request), kind, name)
    page = page_of(request, document.revisions.all())
    earlier = document.revisions.filter(number__in=[each.number - 1 for each in page])
    specs = {each.number: each.spec for each in earlier}
    rows = [(each, change_rows(kind, specs.get(each.number - 1, {}), each.spec)) for each in page]
    return _page(request, "history", kind=kind, document=document, rows=rows, page=page)


@page_requires(Permission.EDIT_POLICY)
def document_new(request: HttpRequest, plural: str) -> HttpResponse:
    """`?from=ID` starts from another document's spec, be it live or deleted."""
    kind = _kind_of(plural)
    source_id, source = request.GET.get("from", ""), None
    if source_id.isdecimal() and len(source_id) < 18:
        source = Document.objects.filter(kind=kind.name, pk=int(source_id)).first()
    form = form_for(kind, request.POST or None, source.spec if source else {}, revision=None)
    if source and source.deleted_at:
        form.initial["name"] = source.name
    return _edit(request, kind, form, None)


@page_requires(Permission.EDIT_POLICY)
def document_edit(request: HttpRequest, plural: str, name: str) -> HttpResponse:
    kind = _kind_of(plural)
    document = services.get_document(kind.name, name)
    form = form_for(kind, request.POST or None, document.spec, document.revision)
    return _edit(request, kind, form, document)


def _edit(
    request: HttpRequest, kind: Kind, form: DocumentForm, document: Document | None
) -> HttpResponse:
    context: dict[str, Any] = {"kind": kind, "form": form, "document": document}
    if not form.is_valid():
        return _page(request, "form", 400 if form.is_bound else 200, **context)
    try:
        saved = services.save_document(
            actor=actor_of(request),
            kind=kind.name,
            name=document.name if document else form.cleaned_data["name"],
            spec=form.cleaned_data["spec"],
            reason=form.cleaned_data["reason"],
            expected_revision=form.cleaned_data.get("revision"),
            create_only=document is None,
            dry_run="preview" in request.POST,
        )
    except PolicyError as error:
        form.add_policy_error(error)
        return _page(request, "form", 400, **context)
    except services.ConflictError as error:
        form.add_error("name", str(error))
        return _page(request, "form", 409, **context)
    except services.StaleRevisionError as error:
        return _page(request, "form", 409, stale=str(error), **context)
    if "preview" in request.POST:
        changes = change_rows(kind, saved.previous_spec or {}, saved.document.spec)
        reach = reach_of(saved.document.as_policy_document())
        return _page(request, "form", changes=changes, reach=reach, **context)
    _tell_saved(request, saved)
    return redirect("document", kind.plural, saved.document.name)


def _tell_saved(request: HttpRequest, saved: services.Saved) -> None:
    document = saved.document
    if saved.changed:
        messages.success(request, f"Saved {document.name} as revision {document.revision}.")
    else:
        messages.info(request, f"Nothing changed; revision {document.revision} stays in force.")


@page_requires(Permission.EDIT_POLICY)
@require_POST
def document_rollback(request: HttpRequest, plural: str, name: str) -> HttpResponse:
    try:
        saved = services.roll_back(
            actor=actor_of(request),
            kind=_kind_of(plural).name,
            name=name,
            revision=_posted_number(request, "to"),
            expected_revision=_posted_number(request, "revision"),
        )
    except _REFUSALS as error:
        messages.error(request, str(error))
    else:
        _tell_saved(request, saved)
    return redirect("document-history", plural, name)


@page_requires(Permission.EDIT_POLICY)
def document_delete(request: HttpRequest, plural: str, name: str) -> HttpResponse:
    kind = _kind_of(plural)
    document = services.get_document(kind.name, name)
    if request.method != "POST":
        reach = reach_of(document.as_policy_document())
        return _page(request, "delete", kind=kind, document=document, reach=reach)
    try:
        services.delete_document(
            actor=actor_of(request),
            kind=kind.name,
            name=name,
            expected_revision=_posted_number(request, "revision"),
        )
    except _REFUSALS as error:
        messages.error(request, str(error))
        return redirect("document", plural, name)
    messages.success(request, f"Deleted {name}.")
    return redirect("document-list", plural)


@page_requires(Permission.READ_OWN)
def mode(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return _page(request, "mode", state=PolicyState.objects.get())
    try:
        services.set_mode(actor=actor_of(request), mode=request.POST.get("mode"))
    except PolicyError as error:
        messages.error(request, str(error))
    else:
        messages.success(request, f"The mode is now {request.POST['mode']}.")
    return redirect("mode")
