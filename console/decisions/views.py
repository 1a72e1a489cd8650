"""The pod list, and the page that says why a pod is where it is."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from console.accounts.access import Permission, actor_of, page_requires
from console.decisions.models import Decision
from console.decisions.queries import PodFilters, history_of, visible_pods, with_reasons
from console.policies.store import current_policies
from console.ui.lists import page_of

_DECISIONS_PER_PAGE = 10
_PLURALS = {"Threshold": "thresholds", "QoSPolicy": "qos-policies", "Tenant": "tenants"}


@page_requires(Permission.READ_OWN)
def pod_list(request: HttpRequest) -> HttpResponse:
    filters = PodFilters(request.GET)
    pods = with_reasons(filters.apply(visible_pods(actor_of(request))))
    context = filters.context(request) | {"page": page_of(request, pods)}
    return render(request, "decisions/pod_list.html", context)


def _explanation(decision: Decision) -> dict[str, Any]:
    """The stored explanation, with its scores laid out in columns and its policies linkable."""
    nodes = decision.explanation.get("nodes", [])
    plugins = list(dict.fromkeys(plugin for node in nodes for plugin in node.get("scores", {})))
    current = current_policies()
    return {
        **decision.explanation,
        "plugins": plugins,
        "nodes": [
            node | {"cells": [node.get("scores", {}).get(plugin) for plugin in plugins]}
            for node in nodes
        ],
        "policies": [
            policy | {"plural": _PLURALS[policy["kind"]]}
            if policy["kind"] in _PLURALS and current.find(policy["kind"], policy["name"])
            else policy
            for policy in decision.explanation.get("policies", [])
        ],
    }


@page_requires(Permission.READ_OWN)
def pod_page(request: HttpRequest, namespace: str, name: str) -> HttpResponse:
    history = history_of(actor_of(request), namespace, name)
    decision = history.latest
    if wanted := request.GET.get("decision"):
        is_id = wanted.isdecimal() and len(wanted) < 19
        decision = history.decisions.filter(pk=int(wanted)).first() if is_id else None
        if decision is None:
            raise Http404(f"That decision about {namespace}/{name} is not kept.")
    context = {
        "namespace": namespace,
        "name": name,
        "pod": history.pod,
        "tenant": current_policies().tenant_of(namespace),
        "decision": decision,
        "is_latest": decision == history.latest,
        "why": _explanation(decision) if decision else None,
        "page": page_of(request, history.decisions.defer("explanation"), _DECISIONS_PER_PAGE),
    }
    return render(request, "decisions/pod.html", context)
