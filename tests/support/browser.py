"""A real Chromium, driven by Playwright."""

import os
import shutil
from contextlib import contextmanager

import pytest

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
]


def find_chromium():
    for name in ("chromium", "chromium-browser", "google-chrome"):
        if path := shutil.which(name):
            return path
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return give_up("chromium is not on PATH")


@contextmanager
def open_page(**context_options):
    """Yield a page.

    Script errors, breaches of the content security policy and requests that leave loopback fail
    the test on exit.
    """
    from playwright.sync_api import sync_playwright

    executable = find_chromium()
    problems = []

    def note_request(request):
        if not request.url.startswith(("http://127.0.0.1", "http://localhost", "data:", "blob:")):
            problems.append(f"request to {request.url}")

    def note_message(message):
        if "Content Security Policy" in message.text:
            problems.append(f"{message.page.url}: {message.text}")

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=_QUIET)
        try:
            options = {"viewport": {"width": 1440, "height": 900}} | context_options
            page = browser.new_context(**options).new_page()
            page.on("pageerror", lambda error: problems.append(f"script error: {error}"))
            page.on("request", note_request)
            page.on("console", note_message)
            yield page
        finally:
            browser.close()
    assert not problems, problems


def log_in(page, url, login):
    """Sign in at an installation's URL with a (name, password) pair."""
    name, password = login
    page.goto(f"{url}/login/")
    page.fill("input[name=username]", name)
    page.fill("input[name=password]", password)
    page.press("input[name=password]", "Enter")
    page.wait_for_url(lambda address: "/login/" not in address)
