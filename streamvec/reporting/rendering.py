"""The files in `page/`, filled in and joined into one."""

import base64
import hashlib
import io
import warnings
from importlib.resources import files
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

import streamvec
from streamvec.reporting.charts import STYLE


def render(**facts: Any) -> str:
    script, style, page = (
        (files(__package__) / "page" / name).read_text(encoding="utf-8")
        for name in ("browser.js", "style.css", "page.html")
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters |= {"image": _image, "sha256": _sha256, "commas": "{:,}".format}
    return environment.from_string(page).render(facts, script=script, style=style, version=streamvec.__version__)


def _image(figure: Figure) -> str:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")  # the browser does
        figure.savefig(svg := io.BytesIO(), format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _sha256(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
