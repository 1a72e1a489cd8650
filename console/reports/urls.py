from django.urls import path

from console.reports.views import CapacityReportView, capacity_page, report_list

pages = [
    path("reports/", report_list, name="report-list"),
    path("reports/<str:name>/", capacity_page, name="capacity-report"),
]
api = [
    path(
        "tenants/<str:name>/capacity-report/",
        CapacityReportView.as_view(),
        name="api-capacity-report",
    )
]
