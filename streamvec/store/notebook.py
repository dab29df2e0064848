"""Results as small HTML tables, which a notebook shows in place of their `repr`."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any, TypeVar

T = TypeVar("T")
_ROWS = 15
_ITEMS = 10  # of a list in one cell


class Results(list[T]):
    """A list of named tuples. `names` are the user's for dimensions. It pickles as a plain list."""

    def __init__(self, results: Iterable[T], names: Mapping[int, str] | None = None) -> None:
        super().__init__(results)
        self._names = names or {}

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def _repr_html_(self) -> str | None:
        if not self:
            return None
        rows = [self._row(result) for result in self[:_ROWS]]
        caption = f"The first {_ROWS} of {len(self):,}" if len(self) > _ROWS else ""
        return html_table(list(rows[0]), [list(row.values()) for row in rows], caption)

    def _row(self, result: Any) -> dict[str, Any]:
        row = result._asdict()
        if row.get("dim") in self._names:
            row["dim"] = f"{row['dim']} {self._names[row['dim']]}"
        return row


def html_table(headers: Sequence[str], rows: Iterable[Sequence[object]], caption: str = "") -> str:
    """Every cell stays text. The classes keep a notebook from taking words with dollar signs for mathematics."""

    def line(tag: str, cells: Sequence[object]) -> str:
        marked = (f'<{tag} style="text-align: left">{escape(_text(cell))}</{tag}>' for cell in cells)
        return f"<tr>{''.join(marked)}</tr>"

    title = f"<caption>{escape(caption)}</caption>" if caption else ""
    body = "".join(line("td", row) for row in rows)
    head = line("th", headers)
    return f'<table class="tex2jax_ignore mathjax_ignore">{title}<thead>{head}</thead><tbody>{body}</tbody></table>'


def _text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value[:_ITEMS])) + (", …" if len(value) > _ITEMS else "")
    if isinstance(value, tuple):
        return " ".join(map(_text, value))
    return f"{value:.3g}" if isinstance(value, float) else str(value)
