"""Chromium, kept off the network, and what a page did in it."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

MARKUP = "<img src=x onerror=alert(1)></script><a href='x'>b</a>&lt;"

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
]


@contextmanager
def chromium():
    """A tab. It may show no error or dialog, and ask for nothing but files and loopback."""
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        tab, faults = browser.new_page(viewport={"width": 1300, "height": 900}), []
        tab.set_default_timeout(120_000)
        tab.requested = []
        tab.on("request", lambda request: tab.requested.append(request.url))
        tab.on("pageerror", lambda error: faults.append(error.stack))
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        tab.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        yield tab
        browser.close()
    assert faults == []
    own = ("file:", "data:", "http://127.0.0.1:")
    assert [url for url in tab.requested if not url.startswith(own)] == []
