"""The data of the page's browser of dimensions, within a fixed size whatever the store's."""

import base64
import math
from itertools import islice
from typing import Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from streamvec.analysis.report.grouping import group_dimensions
from streamvec.store.bands import COMMON
from streamvec.store.clarity import judge_dimensions
from streamvec.store.explaining import MARKS
from streamvec.store.senses import SETTINGS
from streamvec.store.store import Store, is_ranked
from streamvec.store.vectors import SparseRows
from streamvec.system.arrays import Array, offsets_of

_DATA_BYTES = 9_000_000  # which leaves a megabyte of the page's ten for its charts and script
_VALUE_BYTES = 4  # a place and a step, in base 64
_DIMENSION_VALUES = 200_000
_TOP_WORDS = 40
_EXAMPLE_PLACES = 0.03, 0.08, 0.15, 0.25, 0.4  # among the common words


def _common_words(store: Store) -> list[str]:
    """The most frequent words, or an even sample where the store's order does not tell them."""
    if is_ranked(store):
        return list(islice(store, COMMON))
    return list(islice(store, 0, None, math.ceil(len(store) / COMMON)))


def example_words(store: Store) -> list[str]:
    """A few words, each with its two nearest neighbours."""
    common = _common_words(store)
    seeds = [common[int(place * len(common))] for place in _EXAMPLE_PLACES]
    among = COMMON if is_ranked(store) else None
    near = {seed: store.similar(seed, 2, among=among) if len(store[seed].values) else [] for seed in seeds}
    return list(dict.fromkeys(word for seed in near for word in (seed, *(word for word, _ in near[seed]))))


def browser_data(store: Store, chosen: list[str]) -> dict[str, Any]:
    """The data for the most frequent words and the `chosen` ones. Only the former name dimensions, as in `dims`."""
    common = _common_words(store)
    words = list(dict.fromkeys([*common, *chosen]))
    matrix = store.matrix(words)
    by_word, columns = SparseRows(matrix.indptr, matrix.indices, matrix.data), matrix[: len(common)].tocsc()
    by_dim = SparseRows(columns.indptr, columns.indices, columns.data)
    sizes = np.diff(by_word.indptr)
    top = max(min(_DIMENSION_VALUES // (2 * store.dim), _TOP_WORDS), 1)
    lengths = np.sqrt(np.bincount(by_word.row_numbers(), by_word.values.astype("f8") ** 2, len(words)))
    units = matrix.multiply(1 / np.where(lengths, lengths, 1)[:, None]).tocsr()
    data = {
        "words": words,
        "common": len(common),
        "ranked": is_ranked(store),
        "examples": chosen,
        "names": store.names,
        "marks": judge_dimensions(store),
        "markMeanings": MARKS,
        "senseSettings": SETTINGS._asdict(),
        "sizes": _packed(sizes, "<u2"),
        "lengths": _packed(lengths, "<f4"),
        "use": _packed(np.diff(by_dim.indptr), "<u2"),
        "highest": _strongest(by_dim.filtered(by_dim.values > 0), top),
        "lowest": _strongest(by_dim.filtered(by_dim.values < 0), top),
        **group_dimensions(units[: len(common)]),
    }
    # Each word keeps its `most` largest values, which is as many as the page has room for.
    no_values = _strongest(by_word.filtered(np.zeros(len(by_word.values), bool)), 0)
    room = (_DATA_BYTES - len(as_json(data | {"vectors": no_values}).encode())) // _VALUE_BYTES
    most = next((n for n in range(sizes.max(), 0, -1) if np.minimum(sizes, n).sum() <= room), 1)
    return data | {"vectors": _strongest(by_word, most)}


def as_json(data: dict[str, Any]) -> str:
    """JSON that is safe inside a script element."""
    return htmlsafe_json_dumps(data, ensure_ascii=False, separators=(",", ":"))


def _strongest(rows: SparseRows, most: int) -> dict[str, str]:
    """Each row's largest values in order of magnitude, as bytes under the row's own scale."""
    order, scales = np.lexsort((-np.abs(rows.values), rows.row_numbers())), rows.largest() / 127
    kept = order[np.arange(len(order)) - rows.per_value(rows.indptr[:-1]) < most]
    steps = np.rint(np.abs(rows.values) / rows.per_value(scales)).clip(1, 127) * np.sign(rows.values)
    return {
        "starts": _packed(offsets_of(np.diff(rows.indptr).clip(max=most)), "<u4"),
        "places": _packed(rows.indices[kept], "<u2"),
        "steps": _packed(steps[kept], "i1"),
        "scales": _packed(scales, "<f4"),
    }


def _packed(values: Array, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()
