"""A call that is given no callback warns through Python's `warnings`, and in a notebook shows a progress bar."""

import inspect
import os
import warnings

import numpy as np
import pytest
from jupyter_client import KernelManager
from support import make_store, warnings_of

import streamvec


def test_a_warning_names_the_callers_line_unless_a_callback_takes_it(tmp_path):
    (source := tmp_path / "vectors.txt").write_text("the 1 0\nof 0 1\nthe 1 1\n")
    with pytest.warns(streamvec.StreamvecWarning) as caught:
        streamvec.import_vectors(source, tmp_path / "first")
    warning = caught.pop(streamvec.StreamvecWarning)
    assert (warning.filename, warning.lineno) == (__file__, inspect.currentframe().f_lineno - 2)
    with warnings.catch_warnings(action="error", category=streamvec.StreamvecWarning):
        streamvec.import_vectors(source, tmp_path / "second", progress=(events := []).append)
    assert str(warning.message) in warnings_of(events)


@pytest.mark.parametrize("method", ["transform", "explain_text"])
def test_a_stores_warning_does_too(tmp_path, method):
    store = make_store(tmp_path / "store", np.eye(2))
    with pytest.warns(streamvec.StreamvecWarning, match="100% of the tokens") as caught:
        getattr(store, method)(["unknown"])
    assert (caught[0].filename, caught[0].lineno) == (__file__, inspect.currentframe().f_lineno - 1)


@pytest.fixture
def notebook(tmp_path):
    """A function that runs a cell in a real kernel, and returns the HTML that it displayed."""

    def run(cell):
        messages = []
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=120)["content"]
        assert reply["status"] == "ok", reply
        return [
            (each["msg_type"], each["content"]["data"]["text/html"]) for each in messages if "data" in each["content"]
        ]

    kernel = KernelManager(connection_file=str(tmp_path / "kernel.json"))
    kernel.start_kernel(cwd=tmp_path, env=os.environ | {"IPYTHONDIR": str(tmp_path)})
    client = kernel.client()
    try:
        client.start_channels()
        client.wait_for_ready(120)
        yield run
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def test_a_notebook_shows_one_bar_for_a_long_call_with_no_callback(notebook, topics_store):
    notebook(f"import streamvec, streamvec.events; store = {str(topics_store)!r}")
    assert notebook("streamvec.events._BAR_DELAY = 1e9; streamvec.export(store, 'quick');") == []
    notebook("streamvec.events._BAR_DELAY = 0")
    bar = '<progress value="160" max="160"></progress> exporting: 100%'
    for name in ("first", "second"):
        assert notebook(f"streamvec.export(store, '{name}');") == [("display_data", bar), ("update_display_data", "")]
    assert notebook("streamvec.export(store, 'silent', progress=lambda event: None);") == []
