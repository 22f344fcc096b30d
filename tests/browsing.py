"""The machine's own Chromium, kept off the network."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from support import unavailable

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    program = shutil.which("chromium") or unavailable("there is no chromium on the PATH")
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=_OFFLINE) as browser,
    ):
        yield browser
