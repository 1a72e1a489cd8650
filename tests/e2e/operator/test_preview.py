"""An operator previews a threshold change. Nothing changes until it is applied."""

from playwright.sync_api import expect

from tests.support.browser import log_in, open_page
from tests.support.waiting import eventually

THRESHOLD = "thresholds/general/"


def sections_of(demo, spec):
    reply = demo.api("PUT", f"{THRESHOLD}?dryRun=true", {"spec": spec})
    assert reply.status == 200, reply.text
    return {each["key"]: each for each in reply.json["effects"]["sections"]}


def test_previewing_a_threshold_in_the_browser_saves_nothing(demo):
    stored = demo.api("GET", THRESHOLD).json
    with open_page() as page:
        log_in(page, demo.url, demo.login)
        page.goto(f"{demo.url}/policies/thresholds/general/edit/")
        page.get_by_role("textbox", name="CPU limit").fill("10")
        page.get_by_role("textbox", name="Suppress batch at").fill("5")
        page.get_by_role("textbox", name="Always leave batch").fill("0")
        page.get_by_role("button", name="Preview").click()
        expect(page.locator(".preview [role=status]")).to_contain_text("nodes would close")
        expect(page.locator("#preview-closed dd").first).to_contain_text("limit 10%")
        expect(page.locator("#preview-throttled dd").first).to_contain_text("node at 5%")
        expect(page.locator("#preview-pastWeek")).to_contain_text("of the week's hours have data")
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 390
    assert demo.api("GET", THRESHOLD).json["revision"] == stored["revision"]


def test_previewing_a_threshold_through_rest_changes_nothing_until_it_is_applied(demo):
    stored = demo.api("GET", THRESHOLD).json
    spec = stored["spec"] | {"cpu": 10, "suppress": {"cpu": 5}}
    sections = sections_of(demo, spec)
    closed = sections["closed"]["items"]
    assert all(
        each["after"]["usedPercent"] >= 10 == each["after"]["limitPercent"] for each in closed
    )
    assert all(
        each["batchCores"] > each["allowanceCores"] for each in sections["throttled"]["items"]
    )
    week = sections["pastWeek"]["items"][0]
    assert week["nodeHoursAfter"] > week["nodeHoursBefore"] and 0 < week["dataPercent"] <= 100
    assert demo.api("GET", THRESHOLD).json["revision"] == stored["revision"]
    assert "closed" in sections_of(demo, spec)

    assert demo.api("PUT", THRESHOLD, {"spec": spec}).status == 200
    opened = eventually(lambda: sections_of(demo, stored["spec"]).get("opened"))
    assert {each["node"] for each in opened["items"]} & {each["node"] for each in closed}
