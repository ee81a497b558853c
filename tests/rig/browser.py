"""Headless Chromium that reaches nothing but loopback."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from . import programs

PATIENCE_MS = 60_000
MARKUP = "<img src=x onerror=\"document.title='ran'\"><b>[bold red]x"
"""For a browser, and for the libraries that colour a terminal."""

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium():
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=programs.system_program("chromium"), args=[only_loopback])


@contextmanager
def tab(browser, **options):
    """With cookies of its own. An uncaught error in our code fails the test."""
    options = {"locale": "en-US", "viewport": {"width": 1280, "height": 900}, "reduced_motion": "reduce", **options}
    with browser.new_context(**options) as context:
        context.set_default_timeout(PATIENCE_MS)
        errors = []
        context.on("weberror", lambda each: errors.append(str(each.error.stack)))
        yield context.new_page()
        assert not any("/ui/" in each or "/double/panel/" in each for each in errors), errors


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)
