import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.browser import log_in, open_page
from tests.support.installation import LOADLINE, Installation, clean_environment
from tests.support.oidc_provider import Provider


@pytest.fixture(scope="module")
def provider():
    with Provider() as running:
        yield running


@pytest.fixture(scope="module")
def console(tmp_path_factory, provider):
    """A demo that starts while its identity provider is down."""
    provider.is_down = True
    with Installation(
        tmp_path_factory.mktemp("demo"), demo=True, env=provider.environment()
    ) as demo:
        provider.is_down = False
        yield demo
        assert "Traceback" not in demo.output()


@pytest.fixture(scope="module")
def shared_page():
    with open_page() as opened:
        opened.on("dialog", lambda dialog: dialog.accept())
        yield opened


@pytest.fixture
def page(shared_page):
    """Signed out, without the cost of starting another browser."""
    shared_page.context.clear_cookies()
    return shared_page


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def tenants_seen(console, token):
    return [each["name"] for each in console.api("GET", "tenants/", token=token).json["results"]]


def test_set_up_a_tenant_with_a_login_and_a_token_in_the_console(console, page):
    assert console.api("PUT", "qos-policies/gold/", {"spec": {"class": "LS"}}).status == 201
    log_in(page, console.url, console.login)
    page.goto(f"{console.url}/policies/tenants/_new/")
    fields = {"name": "labs", "namespaces": "labs", "quota_min": "cpu=4", "quota_max": "cpu=8"}
    for name, value in (fields | {"allowedClasses": "LS"}).items():
        page.fill(f"main [name={name}]", value)
    page.select_option("[name=defaultQoSPolicy]", "gold")
    press(page, "Save")
    page.get_by_role("link", name="Issue a login").click()
    press(page, "Create user")
    expect(page.locator("#secret")).to_be_in_viewport()
    password = page.inner_text("#secret")
    page.get_by_role("link", name="Issue a token").click()
    press(page, "Create token")
    token = page.inner_text("#secret")

    spec = console.api("GET", "tenants/labs/", token=token).json["spec"]
    assert (spec["quota"]["max"], spec["defaultQoSPolicy"]) == ({"cpu": "8"}, "gold")
    assert tenants_seen(console, token) == ["labs"]
    page.get_by_role("row", name="labs").get_by_role("button", name="Revoke").click()
    expect(page.locator("main")).to_contain_text("The token is revoked")
    assert console.api("GET", "tenants/", token=token).status == 401

    page.goto(f"{console.url}/audit/?subject=labs")
    expect(page.locator("tbody")).to_contain_text(
        re.compile("token.revoked.*token.created.*user.created", re.DOTALL)
    )
    press(page, "Sign out")
    log_in(page, console.url, ("labs", password))
    assert page.goto(f"{console.url}/policies/tenants/labs/").status == 200
    assert page.goto(f"{console.url}/users/").status == 403


def test_set_up_a_tenant_with_a_login_and_a_token_through_rest(console, page):
    quota = {"min": {"cpu": "4"}, "max": {"cpu": "8"}}
    spec = {"namespaces": ["maps"], "quota": quota, "allowedClasses": ["LS"]}
    assert console.api("PUT", "tenants/maps/", {"spec": spec}).status == 201
    scope = {"name": "maps", "role": "tenant", "tenant": "maps"}
    password = console.api("POST", "users/", scope).json["password"]
    made = console.api("POST", "tokens/", scope | {"expiresIn": "30d"}).json

    assert tenants_seen(console, made["token"]) == ["maps"]
    assert console.api("GET", "nodes/", token=made["token"]).status == 403
    assert console.api("GET", "tokens/?q=maps").json["results"][0]["lastUsedAt"]
    assert console.api("DELETE", f"tokens/{made['id']}/").status == 204
    assert console.api("GET", "tenants/", token=made["token"]).status == 401
    log_in(page, console.url, ("maps", password))
    listed = page.request.get(f"{console.url}/api/v1/tenants/").json()["results"]
    assert [each["name"] for each in listed] == ["maps"]


def test_sign_in_at_the_identity_provider(console, provider, page):
    provider.claims = {"sub": "u1", "email": "on-call@example.com", "groups": ["guests"]}
    page.goto(f"{console.url}/users/")
    page.get_by_role("link", name="Use single sign-on").click()
    expect(page.get_by_role("alert")).to_contain_text("none of your groups has a role")

    provider.claims["groups"] = ["platform"]
    page.goto(f"{console.url}/users/")
    page.get_by_role("link", name="Use single sign-on").click()
    expect(page.get_by_role("row", name="oidc:on-call@example.com")).to_contain_text("admin")


def test_get_back_in_after_a_lockout(console, page):
    console.api("POST", "users/", {"name": "forgetful", "role": "admin"})
    page.goto(f"{console.url}/login/")
    for _ in range(5):
        page.fill("[name=username]", "forgetful")
        page.fill("[name=password]", "a wrong guess")
        with page.expect_navigation():
            press(page, "Sign in")
    expect(page.locator("h1")).to_have_text("Too many failed sign-ins")

    command = [*LOADLINE, "login", "forgetful", "--data-dir", console.data_dir]
    output = subprocess.check_output(command, env=clean_environment(), text=True)
    log_in(page, console.url, ("forgetful", re.search(r"password: (\S+)", output)[1]))
    assert page.goto(f"{console.url}/users/").status == 200
