"""The machine's own Chromium, kept off the network, and a server for it to visit.

A test file gets the fixtures by `pytest_plugins = ["browsing"]`. PYTEST_DONT_REWRITE
"""

import shutil
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from support import ids, serving, unavailable

DESKTOP = {"width": 1280, "height": 720}
PHONE = {"width": 390, "height": 700}
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=30_000)


class Site(NamedTuple):
    printed: str  # the address that `serve` printed

    def at(self, query=""):
        """The printed address with this query, and with its token if it has one."""
        return urlsplit(self.printed)._replace(query=query).geturl()


@contextmanager
def served(index, *options, **environment):
    with serving(index.path, *options, **environment) as printed:
        yield Site(printed)


def shows(page, *lists):
    """Wait until the page lists these hits."""
    page.wait_for_function(
        """(wanted) => JSON.stringify(wanted) === JSON.stringify(
            [...document.querySelectorAll(".list")].map(
                (list) => [...list.querySelectorAll("li")].map((item) => item.dataset.id)))""",
        arg=[ids(hits) for hits in lists],
    )
    assert all(lists)


def too_wide(page):
    """Whatever can be scrolled sideways, the page included."""
    return page.evaluate(
        """[...document.querySelectorAll("html, .scrolls, dialog[open]")]
            .filter((box) => box.scrollWidth > box.clientWidth + 1)
            .map((box) => box.className || box.tagName)"""
    )


@contextmanager
def chromium():
    # The whole browser also draws a toolbar for each test, which costs more than most tests do.
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if not program:
        unavailable("there is no chromium on the PATH")
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=_OFFLINE) as browser,
    ):
        yield browser


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """It fails the test if a script does, or if anything is asked of another host.

    So does each further tab, from `page.context.new_page()`.
    """
    faults = []

    def check_request(request):
        if not request.url.removeprefix("blob:").startswith(("http://127.0.0.1:", "file:")):
            faults.append(request.url)

    with browser.new_context(viewport=DESKTOP) as context:
        context.on("weberror", lambda failure: faults.append(failure.error))
        context.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        context.on("request", check_request)
        yield context.new_page()
        assert not any(tab.evaluate("window.hacked") for tab in context.pages)
    assert not faults


@pytest.fixture(params=[DESKTOP, PHONE], ids=["desktop", "phone"])
def any_screen(request, page):
    """Runs a test that uses `page` on a desktop, and again on a phone."""
    page.set_viewport_size(request.param)
