"""An operator reads a policy's history, undoes a change, and keeps policies in Git."""

import subprocess
import time

import pytest
from playwright.sync_api import expect

from tests.support.browser import log_in, open_page
from tests.support.installation import LOADLINE, Installation, clean_environment


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """These need the demo's policies and leader, and none of its history."""
    with Installation(tmp_path_factory.mktemp("demo"), demo=True) as installation:
        yield installation
        assert "Traceback" not in installation.output()


@pytest.fixture(scope="module")
def page(demo):
    with open_page() as opened:
        log_in(opened, demo.url, demo.login)
        yield opened


def loadline(demo, *arguments, text=None, token=None):
    environment = clean_environment(LOADLINE_TOKEN=token or demo.token)
    command = [*LOADLINE, *arguments, "--server", demo.url]
    return subprocess.run(command, input=text, env=environment, capture_output=True, text=True)


def put(demo, name, reason="", **spec):
    """A Threshold for nodes that the demo does not have."""
    spec["nodeSelector"] = {"matchLabels": {"pool": name}}
    reply = demo.api("PUT", f"thresholds/{name}/", {"spec": spec, "reason": reason})
    assert reply.status in (200, 201), reply.text


def stored(demo, name):
    return demo.api("GET", f"thresholds/{name}/").json


def drifted(demo, prefix):
    """The export, after one document was changed, one deleted and one added here."""
    put(demo, f"{prefix}-changed", cpu=60)
    put(demo, f"{prefix}-deleted")
    text = demo.api("GET", "export/").text
    put(demo, f"{prefix}-changed", cpu=70)
    put(demo, f"{prefix}-added")
    demo.api("DELETE", f"thresholds/{prefix}-deleted/")
    return text


def test_sees_who_changed_a_policy_and_rolls_it_back_in_the_console(demo, page):
    put(demo, "undo", cpu=60)
    page.goto(f"{demo.url}/policies/thresholds/undo/edit/")
    page.fill("[name=cpu]", "75")
    page.get_by_label("Reason").fill("winter sale")
    page.get_by_role("button", name="Save", exact=True).click()
    page.get_by_role("link", name="History").click()
    for text in ("60% → 75%", "winter sale", demo.login[0]):
        expect(page.locator("tbody tr").first).to_contain_text(text)
    expect(page.locator("tbody tr").first.locator("time")).to_be_visible()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Roll back to 1").click()
    expect(page.locator("tbody tr").first).to_contain_text("75% → 60%")
    assert stored(demo, "undo")["spec"]["cpu"] == 60


def test_is_refused_a_save_over_a_newer_edit_and_loses_nothing(demo, page):
    put(demo, "race", cpu=60)
    page.goto(f"{demo.url}/policies/thresholds/race/edit/")
    page.fill("[name=cpu]", "75")
    put(demo, "race", cpu=60, memory=90)
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("85% → 90%")
    expect(page.locator("[name=cpu]")).to_have_value("75")
    assert stored(demo, "race")["spec"]["cpu"] == 60
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("Saved race as revision 3.")).to_be_visible()
    spec = stored(demo, "race")["spec"]
    assert (spec["cpu"], spec["memory"]) == (75, 90)


def test_reads_history_and_rolls_back_through_rest(demo):
    put(demo, "rest", cpu=60)
    started = time.time()
    put(demo, "rest", "winter sale", cpu=75)
    newest = demo.api("GET", "thresholds/rest/revisions/").json["results"][0]
    assert (newest["author"], newest["reason"]) == ("token:LOADLINE_ADMIN_TOKEN", "winter sale")
    assert newest["diff"] == [{"field": "cpu", "from": 60, "to": 75}]
    assert newest["createdAt"] >= started
    stale = {"Authorization": f"Bearer {demo.token}", "If-Match": '"1"'}
    assert demo.request("PUT", "/api/v1/thresholds/rest/", b'{"spec": {}}', stale).status == 412
    planned = demo.api("POST", "thresholds/rest/rollback/?dryRun=true", {"revision": 1}).json
    assert planned["effects"]["available"], planned["effects"]
    undone = demo.api("POST", "thresholds/rest/rollback/", {"revision": 1}).json
    assert (undone["revision"], undone["spec"]["cpu"]) == (3, 60)


def test_exports_and_sees_drift_in_the_console(demo, page, tmp_path):
    def show_drift():
        page.get_by_label("Files").set_input_files(file)
        page.get_by_role("button", name="Show drift").click(timeout=60_000)

    file = tmp_path / "policies.yaml"
    page.goto(f"{demo.url}/gitops/")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download policies.yaml").click()
    download.value.save_as(file)
    show_drift()
    expect(page.get_by_role("heading", name="No drift")).to_be_visible()

    file.write_text(drifted(demo, "page"))
    show_drift()
    for name, text in (
        ("changed", "70% → 60%"),
        ("deleted", "Only in Git"),
        ("added", "Only here"),
    ):
        expect(page.get_by_role("row").filter(has_text=f"page-{name}")).to_contain_text(text)
    put(demo, "page-changed", cpu=71)
    page.get_by_role("button", name="Apply 2 changes").click(timeout=60_000)
    expect(page.get_by_role("alert")).to_contain_text("Nothing was applied")
    expect(page.locator("#drift")).to_contain_text("71% → 60%")
    page.get_by_role("button", name="Apply 2 changes").click()
    expect(page.get_by_text("1 created, 1 changed, 0 deleted")).to_be_visible()
    assert stored(demo, "page-changed")["spec"]["cpu"] == 60


def test_exports_and_sees_drift_from_a_shell_through_rest(demo):
    exported = loadline(demo, "export").stdout
    again = loadline(demo, "apply", "-f", "-", "--prune", text=exported)
    assert (
        again.stdout == f"0 created, 0 changed, 0 deleted, {exported.count('kind: ')} unchanged\n"
    )

    text = drifted(demo, "shell")
    checked = loadline(demo, "apply", "-f", "-", "--prune", "--check", text=text)
    assert checked.returncode == 1
    for line in (
        "Threshold shell-changed would be changed\n  cpu: 70 -> 60\n",
        "Threshold shell-deleted would be created\n",
        "Threshold shell-added would be deleted\n",
        "Effects: ",
    ):
        assert line in checked.stdout
    applied = loadline(demo, "apply", "-f", "-", "--prune", "--reason", "from Git", text=text)
    assert "Threshold shell-changed changed (revision 3)" in applied.stdout
    assert demo.api("GET", "export/").text == text
    assert loadline(demo, "apply", "-f", "-", "--prune", "--check", text=text).returncode == 0


def test_is_told_in_one_line_why_a_file_was_not_applied(demo):
    text = "{apiVersion: loadline.dev/v1, kind: Tenant, metadata: {name: a}, spec: {parent: gone}}"
    refused = loadline(demo, "apply", "-f", "-", text=text)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert refused.stderr.startswith("loadline: standard input: Tenant a: spec.parent: there is no")
    stranger = loadline(demo, "export", token="unknown")
    assert (stranger.returncode, stranger.stdout) == (1, "")
    assert "LOADLINE_TOKEN was refused" in stranger.stderr
