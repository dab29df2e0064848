import json
import shutil

import pytest
from playwright.sync_api import sync_playwright
from support import cli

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

    def open_page(path, width=1280, address=""):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.on("request", lambda each: each.url.startswith(("data:", path.as_uri())) or faults.append(each.url))
        page.goto(path.as_uri() + address)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    faults = []
    with chromium.new_context(offline=True) as context:
        yield open_page
    assert faults == []


@pytest.fixture(scope="package")
def of_run(topics, topics_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "pairs.txt").write_text("t0w0 t0w1 9\nt1w0 t1w1 8\nt0w0 t1w0 1\nt2w0 t3w0 2")
    options = (
        "--similarity",
        folder / "pairs.txt",
        "--coherence",
        topics.path,
        "--words",
        "T0w0,t1w0",
        "--words",
        "t2w0",
    )
    result = json.loads(cli("report", topics_run.path, "-o", folder / "run.html", *options, "--json").stdout)
    assert result == {"path": str(folder / "run.html"), "bytes": (folder / "run.html").stat().st_size}
    return folder / "run.html"
