"""A capacity report as CSV."""

import csv
from typing import Any

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from console.reports.capacity import FIGURES
from console.reports.period import iso_time


def csv_response(report: dict[str, Any]) -> HttpResponse:
    """Return a row for each UTC day, then the total. An unknown figure is an empty cell."""
    # A tenant's name starts with a letter or digit, so no cell can be read as a formula.
    name = f"{report['tenant']}-capacity-{iso_time(report['from'])[:10]}.csv"
    response = HttpResponse(content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = str(content_disposition_header(True, name))
    writer = csv.writer(response)
    writer.writerow(["tenant", "period", "from", "to", *FIGURES])
    days = [(iso_time(day["from"])[:10], day) for day in report["days"]]
    for period, row in [*days, ("total", report)]:
        times = [iso_time(row["from"]), iso_time(row["to"])]
        writer.writerow([report["tenant"], period, *times, *(row[key] for key in FIGURES)])
    return response
