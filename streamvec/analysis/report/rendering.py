"""The files in `page/`, filled in and joined into one."""

import base64
import io
import secrets
import warnings
from importlib.resources import files
from pathlib import PurePath
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

import streamvec
from streamvec.analysis.report.browser import as_json
from streamvec.analysis.report.charts import MISSING_GLYPH, STYLE


def render(**facts: Any) -> str:
    """The script's modules go into an import map as data URLs, so that they import each other within the one file."""
    texts = {file.name: file.read_text(encoding="utf-8") for file in (files(__package__) / "page").iterdir()}
    modules = {
        name[:-3]: _data_url("text/javascript", text.encode()) for name, text in texts.items() if name.endswith(".js")
    }
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"image": _image, "as_json": as_json, "commas": "{:,}".format, "folder": _folder}
    return environment.from_string(texts["page.html"]).render(
        facts, modules=modules, style=texts["style.css"], nonce=secrets.token_hex(16), version=streamvec.__version__
    )


def _image(figure: Figure) -> str:
    svg = io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", MISSING_GLYPH)  # the browser has its own fonts
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return _data_url("image/svg+xml", svg.getvalue())


def _folder(path: str) -> str:
    """The end of a path, which names a corpus or run without telling a reader where its owner keeps things."""
    return "/".join(PurePath(path).parts[-2 if PurePath(path).name in ("corpus", "run") else -1 :])


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
