"""The capacity report's pages and REST route."""

import time
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from console.accounts.access import Permission, actor_of, page_requires
from console.api.views import ApiView
from console.reports.capacity import FIGURES, MEASURES, SERIES_FIGURES, capacity_report
from console.reports.export import csv_response
from console.reports.holdings import requests_by_namespace
from console.reports.period import iso_time, parse_period
from console.tenants.tree import Tree, namespaces_under
from console.ui import charts
from console.ui.lists import page_of
from console.usage.schemas import NUMBER_OR_NULL, TIME, array_of, object_of
from scheduling.policy import Tenant

_PERIOD_FIELDS = {"from": TIME, "to": TIME, **dict.fromkeys(FIGURES, NUMBER_OR_NULL)}
_SCHEMA = object_of(
    {
        "tenant": {"type": "string"},
        "namespaces": array_of({"type": "string"}),
        **_PERIOD_FIELDS,
        "days": array_of(object_of(_PERIOD_FIELDS)),
        "step": {"type": "integer", "description": "Seconds between the series' points"},
        "series": array_of(
            object_of({"time": TIME, **dict.fromkeys(SERIES_FIGURES, NUMBER_OR_NULL)})
        ),
    }
)


def _requested_report(tenant: Tenant, request: HttpRequest | Request) -> dict[str, Any]:
    if request.GET.get("format", "") not in ("", "json", "csv"):
        raise ValidationError({"format": "must be json or csv"})
    now = time.time()
    return capacity_report(tenant, *parse_period(request.GET, now), now)


class CapacityReportView(ApiView):
    permissions = {"GET": Permission.READ_OWN}

    @extend_schema(
        summary="What a tenant requested and used over a period",
        tags=["tenants"],
        parameters=[
            OpenApiParameter("from", description="ISO 8601 or Unix seconds. Default: a week back."),
            OpenApiParameter("to", description="The end, not included. Default: now."),
            OpenApiParameter("format", enum=["json", "csv"]),
        ],
        responses={(200, "application/json"): _SCHEMA, (200, "text/csv"): {"type": "string"}},
    )
    def get(self, request: Request, name: str) -> HttpResponse:
        report = _requested_report(Tree(self.actor).tenant(name), request)
        return csv_response(report) if request.GET.get("format") == "csv" else Response(report)


@page_requires(Permission.READ_OWN)
def report_list(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    tree = Tree(actor)
    page = page_of(request, sorted((each for each, _ in tree.rows), key=lambda each: each.name))
    covered = {tenant.name: namespaces_under(tree.policies, tenant.name) for tenant in page}
    held = requests_by_namespace({name for names in covered.values() for name in names})
    rows = [
        (tenant, *(sum(held[n][i] for n in covered[tenant.name] if n in held) for i in range(2)))
        for tenant in page
    ]
    context = {"page": page, "rows": rows, "can_add": actor.can(Permission.EDIT_POLICY)}
    return render(request, "reports/list.html", context)


@page_requires(Permission.READ_OWN)
def capacity_page(request: HttpRequest, name: str) -> HttpResponse:
    tree = Tree(actor_of(request))
    tenant = tree.tenant(name)
    context: dict[str, Any] = {"tenant": tenant, "presets": _presets(request)}
    context["namespaces"] = namespaces_under(tree.policies, name)
    try:
        report = _requested_report(tenant, request)
    except ValidationError as error:
        context |= {"errors": error.message_dict.items()}
        context |= {"start": request.GET.get("from", ""), "end": request.GET.get("to", "")}
        return render(request, "reports/capacity.html", context, status=400)
    context |= {
        "report": report,
        "start": iso_time(report["from"])[:16],
        "end": iso_time(report["to"])[:16],
        "query": urlencode({"from": report["from"], "to": report["to"]}),
        "measures": [(m, report[f"{m}CoreHours"], report[f"{m}GiBHours"]) for m in MEASURES],
        "days": [(iso_time(day["from"])[:10], day) for day in reversed(report["days"])],
        "cpu_chart": _chart(report, "Cores", " cores"),
        "memory_chart": _chart(report, "GiB", " GiB"),
    }
    return render(request, "reports/capacity.html", context)


def _presets(request: HttpRequest) -> list[tuple[str, str, bool]]:
    today = datetime.now(UTC).date()
    month = today.replace(day=1)
    periods = {
        "Today": {"from": today},
        "7 days": {},
        "This month": {"from": month},
        "Last month": {"from": (month - timedelta(days=1)).replace(day=1), "to": month},
    }
    queries = {label: urlencode(period) for label, period in periods.items()}
    return [(label, query, query == request.GET.urlencode()) for label, query in queries.items()]


def _chart(report: dict[str, Any], suffix: str, unit: str) -> charts.Figure:
    times = [point["time"] for point in report["series"]]
    requested, used = (
        [point[measure + suffix] for point in report["series"]] for measure in ("requested", "used")
    )
    lines = [
        charts.line("Used", times, used, fill=True),
        charts.line("Requested", times, requested, colour="series-2", dash="dot", step=True),
    ]
    return charts.time_chart(lines, unit=unit, span=(report["from"], report["to"]))
