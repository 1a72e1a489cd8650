"""An operator applies a QoS policy to one pool, in stages, and pauses enforcement."""

from playwright.sync_api import expect

from tests.support.browser import log_in
from tests.support.waiting import eventually

MEDIA = {"matchLabels": {"pool": "media"}}


def standings(demo, name):
    rows = demo.api("GET", f"qos-policies/{name}/nodes/").json["results"]
    return {row["node"]: (row["state"], row["revisionInForce"]) for row in rows}


def confirmations(demo):
    rows = demo.api("GET", "pauses/nodes/").json["results"]
    return {row["node"]: row["state"] for row in rows}


def test_apply_a_policy_to_one_pool_over_rest(demo):
    spec = {"nodeSelector": MEDIA, "priority": 50, "cpu": {"weight": 300}}
    body = {"name": "media-pool", "spec": spec, "rolloutPercent": 50}
    rollout = demo.api("POST", "qos-policies/", body).json["status"]["rollout"]
    assert (rollout["chosenNodes"], rollout["affectedNodes"]) == (1, 2)
    halfway = [("held", None), ("in-force", 1)]
    eventually(lambda: sorted(standings(demo, "media-pool").values()) == halfway, 30)
    assert demo.api("POST", f"rollouts/{rollout['id']}/complete/", {}).status == 200
    everywhere = {"node-07": ("in-force", 1), "node-08": ("in-force", 1)}
    eventually(lambda: standings(demo, "media-pool") == everywhere, 30)
    assert demo.api("DELETE", "qos-policies/media-pool/").status == 204


def test_apply_a_policy_to_one_pool_in_the_console(demo, page):
    log_in(page, demo.url, demo.login)
    page.goto(f"{demo.url}/policies/qos-policies/_new/")
    fields = {"name": "media-trial", "nodeSelector": "pool=media", "priority": "50"}
    for name, text in (fields | {"rolloutPercent": "50"}).items():
        page.fill(f"[name='{name}']", text)
    page.get_by_label("CPU weight", exact=True).fill("300")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("main")).to_contain_text("goes to 1 of 2 nodes")
    eventually(lambda: ("in-force", 1) in standings(demo, "media-trial").values(), 30)
    page.get_by_role("link", name="Open the rollout").click()
    rollout_url = page.url
    page.get_by_role("link", name="All its nodes").click()
    rows = page.get_by_role("region", name="Nodes").locator("tbody tr")
    assert sorted(rows.locator(".badge").all_inner_texts()) == ["Held by rollout", "In force"]
    rows.filter(has_text="In force").get_by_role("link").click()
    documents = page.locator("#node-documents tr")
    expect(documents.filter(has_text="media-trial").first).to_contain_text("In force")
    expect(documents.filter(has_text="Shadowed").first).to_contain_text("Threshold media wins")

    page.goto(rollout_url)
    page.get_by_role("button", name="Widen").click()
    expect(page.locator("main")).to_contain_text("2 of 2 affected nodes")
    page.get_by_role("button", name="Halt").click()
    expect(page.locator("h1")).to_contain_text("Halted")
    page.get_by_role("button", name="Abort").click()
    expect(page.locator("h1")).to_contain_text("Aborted")
    assert demo.api("GET", "qos-policies/media-trial/").status == 404


def test_pause_a_node_in_the_console(demo, page):
    log_in(page, demo.url, demo.login)
    page.goto(f"{demo.url}/nodes/node-03/")
    page.get_by_role("link", name="Pause enforcement").click()
    page.get_by_label("Reason").fill("Chasing a latency spike")
    page.get_by_label("Duration").fill("2h")
    page.get_by_role("button", name="Pause", exact=True).click()
    eventually(lambda: confirmations(demo).get("node-03") == "confirmed", 30)
    page.reload()
    nodes = page.get_by_role("region", name="Confirmations").get_by_role("row")
    expect(nodes.filter(has_text="node-03")).to_contain_text("Confirmed")
    page.get_by_role("button", name="Resume node node-03").click()
    expect(nodes.filter(has_text="node-03")).to_have_count(0)


def test_pause_the_cluster_over_rest_and_see_who_has_not_confirmed(demo, page):
    assert demo.api("PUT", "pauses/all/", {"reason": "Incident"}).status == 200
    eventually(lambda: list(confirmations(demo).values()).count("confirmed") == 22, 30)
    others = {node: state for node, state in confirmations(demo).items() if state != "confirmed"}
    # The stale node's agent reported once, as the demo started.
    assert others.pop("node-19") in ("waiting", "silent")
    assert others == {"node-20": "no-agent"}
    log_in(page, demo.url, demo.login)
    expect(page.locator("body")).to_contain_text("Enforcement is paused on all nodes.")
    assert demo.api("DELETE", "pauses/all/").status == 204
    assert "node-01" not in confirmations(demo)
