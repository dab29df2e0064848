import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = "gpu", "quic", "background-networking", "component-update", "sync"


@pytest.fixture(scope="package")
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--no-first-run", *(f"--disable-{name}" for name in QUIET)]
        )


@pytest.fixture
def visit(chromium):
    """Open a report. The test fails if the page complains, opens a dialog or asks for anything outside itself."""

    def open_page(path, width=1280):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.on("request", lambda each: each.url.startswith(("data:", path.as_uri())) or faults.append(each.url))
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    faults = []
    with chromium.new_context(offline=True) as context:
        yield open_page
    assert faults == []
