"""Why a pod is where it is, and whether more would fit, on the demo."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import log_in
from tests.support.waiting import eventually


def explained(demo, query, is_wanted):
    """The explanation of the first listed pod that is wanted."""

    def find():
        for pod in demo.api("GET", f"pods/?{query}").json["results"]:
            reply = demo.api("GET", f"pods/{pod['namespace']}/{pod['name']}/explain/")
            if reply.status == 200 and is_wanted(reply.json):
                return reply.json
        return None

    return eventually(find, 45)


@pytest.fixture(scope="module")
def why(demo):
    return {
        "pending": explained(demo, "q=thumbnailer&state=pending", lambda why: why["nodes"]),
        "placed": explained(demo, "q=pricing&state=bound", lambda why: why["nodes"]),
        "throttled": explained(
            demo, "namespace=analytics&sort=-name", lambda why: why["throttles"]
        ),
        "evicted": explained(demo, "q=renderer&state=ended", lambda why: why["eviction"]),
    }


def test_rest_says_why_a_pod_is_pending_placed_throttled_or_evicted(why):
    assert why["pending"]["outcome"] == "pending"
    assert {"kind": "Threshold", "name": "media", "revision": 1} in why["pending"]["policies"]
    assert any("65%" in text for node in why["pending"]["nodes"] for text in node["figures"])

    [chosen] = [node for node in why["placed"]["nodes"] if node["chosen"]]
    assert chosen["name"] == why["placed"]["node"]
    assert chosen["total"] == max(node.get("total", 0) for node in why["placed"]["nodes"])

    spell = why["throttled"]["throttles"][0]
    assert spell["batchCores"] >= spell["lowestAllowanceCores"]
    assert (spell["threshold"], spell["thresholdRevision"]) == ("general", 1)

    figures = why["evicted"]["eviction"]["figures"]
    assert figures["usedPercent"] > figures["limitPercent"] == 85
    assert (figures["threshold"], figures["thresholdRevision"]) == ("media", 1)


def test_an_operator_finds_a_pod_by_name_and_reads_why(demo, why, page):
    log_in(page, demo.url, demo.login)
    expected = {
        "pending": ("Why pending", "65%", "media revision 1"),
        "placed": (f"Why {why['placed']['node']}", "Chosen", "revision"),
        "throttled": ("Why it was throttled", "Batch pods used", "general, revision 1"),
        "evicted": ("Ended", "over the limit of 85%", "media, revision 1"),
    }
    for fate, texts in expected.items():
        name = why[fate]["name"]
        page.goto(f"{demo.url}/pods/?state=all")
        page.fill("main input[name=q]", name)
        page.press("main input[name=q]", "Enter")
        page.wait_for_url(f"**q={name}*")
        page.get_by_role("link", name=name, exact=True).first.click()
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)


@pytest.fixture(scope="module")
def lower_ceiling(demo):
    """Media requests 79 CPUs, which leaves room for 15 of the 20."""
    quota = {"min": {"cpu": "100", "memory": "256Gi"}, "max": {"cpu": "110"}}
    assert demo.api("PATCH", "tenants/media/", {"spec": {"quota": quota}}).status == 200


@pytest.fixture(scope="module")
def tenant_token(demo):
    def of(tenant):
        body = {"name": f"{tenant}-fit", "role": "tenant", "tenant": tenant}
        return demo.api("POST", "tokens/", body).json["token"]

    return of


def test_a_tenant_asks_over_rest_whether_20_more_pods_fit(demo, lower_ceiling, tenant_token):
    media, shop = tenant_token("media"), tenant_token("shop")
    capped = demo.api("GET", "tenants/media/fit/?count=20&cpu=2", token=media).json
    assert (capped["fits"], capped["limit"]) == (False, "ceiling")
    assert "tenant media over its cpu ceiling of 110" in capped["message"]
    used = demo.api("GET", "tenants/media/", token=media).json["status"]["used"]["cpu"]
    assert capped["fitting"] == (110 - used) // 2

    assert demo.api("GET", "tenants/shop/fit/?count=2&cpu=2", token=shop).json["fits"]
    assert demo.api("GET", "tenants/shop/fit/?count=20&cpu=2", token=media).status == 404


def test_a_tenant_asks_in_the_console_whether_20_more_pods_fit(demo, lower_ceiling, page):
    body = {"name": "media-fit", "role": "tenant", "tenant": "media"}
    password = demo.api("POST", "users/", body).json["password"]
    log_in(page, demo.url, ("media-fit", password))
    page.get_by_role("link", name="Quotas").click()
    page.click("a[href$='/media/fit/']")
    page.fill("main input[name=count]", "20")
    page.fill("main input[name=cpu]", "2")
    page.get_by_role("button", name="Try them").click()
    answer = page.get_by_role("status").filter(has_text="of 20 would fit")
    expect(answer).to_contain_text("A quota's ceiling stops the next one")
    expect(answer).to_contain_text("cpu ceiling of 110")
