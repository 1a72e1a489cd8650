import csv
import json
import re
from urllib.parse import urlsplit

import pytest

from tests.support.browser import log_in, open_page
from tests.support.waiting import eventually

MONTHLY = "tenants/analytics/capacity-report/?month=this&tz=Asia/Kolkata"
MEASURES = ("guaranteed", "requested", "used", "borrowed", "lent")


@pytest.fixture(scope="module")
def page(demo):
    with open_page(viewport={"width": 1280, "height": 900}, color_scheme="dark") as page:
        log_in(page, demo.url, demo.login)
        yield page


def test_find_the_worst_node_and_zone_through_rest(demo):
    spots = demo.api("GET", "hot-spots/").json
    node, zone = spots["nodes"][0], spots["zones"][0]
    names = [each["name"] for each in demo.api("GET", "nodes/").json["results"]]
    usage = {name: demo.api("GET", f"nodes/{name}/utilization/?window=24h").json for name in names}
    worst = max(each["cpu"]["p99"] for each in usage.values())
    assert usage[node["node"]]["cpu"]["p99"] == pytest.approx(worst, abs=0.5)
    assert node["p99"] == pytest.approx(worst, abs=0.5)
    in_zone = demo.api("GET", f"nodes/{zone['node']}/utilization/?window=24h&zone={zone['zone']}")
    assert zone["p99"] == pytest.approx(in_zone.json["cpu"]["p99"], abs=0.5)
    assert {each["tenant"] for each in node["tenants"]} & {"shop", "media", "analytics"}


def test_find_the_worst_node_and_zone_in_the_console(demo, page):
    spots = demo.api("GET", "hot-spots/").json
    page.goto(f"{demo.url}/nodes/")
    page.get_by_role("link", name="Worst p99 in 24h").click()
    for key in ("nodes", "zones"):
        row, spot = page.locator(f"#{key} tbody tr").first.inner_text(), spots[key][0]
        assert spot["node"] in row
        assert spot["tenants"][0]["tenant"] in row
    page.wait_for_selector(".chart[data-drawn]")
    plot = page.locator(".card:has(.chart)").first.inner_text()
    assert "of allocatable over the last 24h" in plot
    assert "100%" in plot
    [silent] = demo.api("GET", "nodes/?state=stale").json["results"]
    page.goto(f"{demo.url}/nodes/{silent['name']}/?window=24h")
    page.wait_for_selector(".chart[data-drawn]")
    line = page.evaluate("() => document.querySelector('.chart').data[0]")
    assert (line["y"][-1], line["connectgaps"]) == (None, False)


def test_export_a_monthly_report_through_rest(demo):
    report = demo.api("GET", MONTHLY).json
    same = f"tenants/analytics/capacity-report/?from={report['from']}&to={report['to']}"
    rows = demo.api("GET", f"{same}&tz=Asia/Kolkata&format=csv").text.splitlines()
    *days, total = csv.DictReader(rows)
    assert (days[0]["period"][-3:], days[0]["from"][-9:]) == ("-01", "18:30:00Z")
    for key in ("guaranteedCoreHours", "borrowedCoreHours", "lentCoreHours", "dataPercent"):
        assert float(total[key]) == pytest.approx(report[key], rel=0.01)
    assert min(report["guaranteedCoreHours"], report["borrowedCoreHours"]) > 0


def test_export_a_monthly_report_in_the_console(demo, page):
    page.goto(f"{demo.url}/reports/")
    page.get_by_role("link", name="analytics", exact=True).click()
    page.get_by_role("link", name="This month").click()
    page.fill("#tz", "Europe/Berlin")
    page.get_by_role("button", name="Show").click()
    page.wait_for_url(re.compile("Berlin"))
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    *_, total = csv.DictReader(download.value.path().read_text().splitlines())
    address = urlsplit(page.get_by_role("link", name="JSON").get_attribute("href"))
    report = json.loads(page.request.get(f"{demo.url}{address.path}?{address.query}").text())
    assert report["timeZone"] == total["timeZone"] == "Europe/Berlin"
    for measure in MEASURES:
        row = page.get_by_role("region", name="Totals").locator("tr", has_text=measure)
        shown = float(row.locator("td").first.inner_text().replace(",", ""))
        # The demo goes on reporting between the three requests.
        for exported in (total, report):
            assert float(exported[f"{measure}CoreHours"]) == pytest.approx(shown, abs=10)


def test_the_demo_shows_waiting_advice_a_trend_and_spare_nodes(demo):
    report = demo.api("GET", "tenants/analytics/capacity-report/").json
    assert min(report["waitingPodHours"], report["evictions"]) > 0
    assert report["trend"]["cpu"]["date"]
    assert any(each["advice"]["cpu"] for each in report["workloads"])
    cluster = demo.api("GET", "cluster-report/").json
    spare = cluster["spareNodes"]
    assert len(spare["nodes"]) + sum(spare["kept"].values()) == cluster["nodeCount"]
    eventually(lambda: demo.api("GET", "cluster-report/").json["spareNodes"]["nodes"], 60)


def test_a_report_prints_light_and_without_its_controls(demo, page):
    page.goto(f"{demo.url}/reports/analytics/")
    page.wait_for_selector(".chart[data-drawn]")
    assert page.pdf(prefer_css_page_size=True).startswith(b"%PDF")
    page.emulate_media(media="print")
    assert not page.locator(".sidebar").is_visible()
    assert not page.locator("#tz").is_visible()
    background = page.evaluate("() => getComputedStyle(document.querySelector('.card')).background")
    page.emulate_media(media="screen")
    assert "rgb(255, 255, 255)" in background
