"""Chromium, kept off the network, and what a page did in it."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

MARKUP = "<img src=x onerror=alert(1)></script><a href='x'>b</a>&lt;"

SIZES = {"laptop": {"width": 1300, "height": 900}, "phone": {"width": 390, "height": 800}}

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu-compositing",  # in software, that takes a second for every change of size
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
]


@contextmanager
def launched():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        yield browser
        browser.close()


@contextmanager
def new_tab(browser):
    """It may show no error or dialog, and ask for nothing but files and loopback."""
    with browser.new_context(viewport=SIZES["laptop"]) as context:
        tab, faults = context.new_page(), []
        tab.set_default_timeout(120_000)
        tab.requested = []
        tab.on("request", lambda request: tab.requested.append(request.url))
        tab.on("pageerror", lambda error: faults.append(error.stack))
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        tab.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        yield tab
    assert faults == []
    own = ("file:", "data:", "http://127.0.0.1:")
    assert [url for url in tab.requested if not url.startswith(own)] == []


@contextmanager
def chromium():
    """A tab in a browser of its own. The `tab` fixture shares one."""
    with launched() as browser, new_tab(browser) as tab:
        yield tab


def look(tab, state, *selectors, last=False):
    """At each size, these parts are visible and nothing is wider than the screen.

    With RFRIG_SCREENSHOTS set to a folder, pictures of the state go there. The `last` look leaves
    the tab at a phone's size, which saves drawing it again.
    """
    for name, size in SIZES.items():
        tab.set_viewport_size(size)
        tab.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
        assert all(tab.locator(selector).first.is_visible() for selector in selectors)
        if folder := os.environ.get("RFRIG_SCREENSHOTS"):
            tab.wait_for_timeout(300)
            tab.screenshot(path=Path(folder, f"{state}-{name}.png"), full_page=True)
    if not last:
        tab.set_viewport_size(SIZES["laptop"])
