"""Splitting UTF-8 text into words, and sorting them. A word is text[start:stop]."""

import numpy as np

from streamvec.kernels.compiler import Bytes, Ids, Longs, inline, kernel
from streamvec.system.arrays import Array
from streamvec.text.characters import CONNECTOR, IGNORED, INFIX, LETTER, LINE_END, MARK, SEPARATOR

_EDGES = 4096
_MASKS = np.array([2**64 - 2 ** (64 - 8 * size) for size in range(9)], np.uint64)


@inline
def _character(text: Bytes, classes: Bytes, at: int) -> tuple[int, int]:
    """The class of the character at a place, and the place after it. The text is valid UTF-8."""
    lead = text[np.uint64(at)]
    if lead < 0x80:
        return classes[lead], at + 1
    size = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    point = lead & (0x7F >> size)
    for i in range(1, size):
        point = (point << 6) | (text[at + i] & 0x3F)
    return classes[point], at + size


@inline
def _continues(text: Bytes, classes: Bytes, at: int) -> bool:
    """Whether a word goes on after a connector."""
    kind = IGNORED
    while kind == IGNORED and at < len(text):
        kind, at = _character(text, classes, at)
    return kind in (MARK, LETTER)


@inline
def _group_from(text: Bytes, classes: Bytes, groups: Bytes, at: int, step: int) -> int:
    """The group of the first character that counts, going from a byte in the direction of `step`. An infix has none."""
    while 0 <= at < len(text):
        if text[at] & 0xC0 != 0x80:
            kind, _ = _character(text, classes, at)
            group, _ = _character(text, groups, at)
            if kind != IGNORED:
                return group * (kind != INFIX)
        at += step
    return 0


@inline
def _find_edges(text: Bytes, classes: Bytes, groups: Bytes, at: int, edges: Longs) -> tuple[int, int]:
    """Fill `edges` with the start and stop of each word from `at` on, a line end being a word of no length.

    Return how many there are, and where to go on. No branch depends on where words end, which no CPU can predict.
    """
    found, inside = 0, False
    while at < len(text) and found < len(edges) // 2:
        for at in range(at, min(at + len(edges) // 2 - 4, len(text))):  # noqa: B020
            byte = text[np.uint64(at)]
            kind = classes[byte]
            if (byte >= 0x80) | ((kind != LETTER) & (kind != SEPARATOR)):
                break
            edges[np.uint64(found)] = at
            found += inside != (kind == LETTER)
            inside = kind == LETTER
        kind, following = _character(text, classes, at)  # perhaps again, which does no harm
        goes_on = kind in (MARK, IGNORED) or (kind == CONNECTOR and _continues(text, classes, following))
        if kind == INFIX and inside:
            group, _ = _character(text, groups, at)
            goes_on = _group_from(text, classes, groups, following, 1) == group
            goes_on = goes_on and _group_from(text, classes, groups, at - 1, -1) == group
        within = kind == LETTER or (inside and goes_on)
        edges[found] = at
        found += inside != within
        if kind == LINE_END:
            edges[found] = edges[found + 1] = at
            found += 2
        at, inside = following, within
    if inside and at < len(text):
        return found - 1, edges[found - 1]
    edges[found] = at
    return found + inside, at


@inline
def _head(text: Bytes, start: int, stop: int) -> np.uint64:
    """A word's first eight bytes as a number, which settles most comparisons."""
    head, size = np.uint64(0), min(max(stop - start, 0), 8)
    if start + 8 <= len(text):
        for i in range(8):  # compiles to one load
            head |= np.uint64(text[np.uint64(start) + np.uint64(i)]) << np.uint64(56 - 8 * i)
    else:
        for i in range(size):
            head |= np.uint64(text[start + i]) << np.uint64(56 - 8 * i)
    return head & _MASKS[np.uint64(size)]


@inline
def _compare_tails(text: Bytes, start: int, stop: int, other_start: int, other_stop: int) -> int:
    """Below, at or above zero as one word sorts before, with or after another that has the same head."""
    for i in range(8, min(stop - start, other_stop - other_start)):
        if text[start + i] != text[other_start + i]:
            return np.int64(text[start + i]) - np.int64(text[other_start + i])  # type: ignore[return-value]
    return (stop - start) - (other_stop - other_start)


@inline
def _slot(table: Array, text: Bytes, start: int, stop: int, keys: Array, starts: Longs, stops: Longs) -> np.uint64:
    """Where the table has this word, or else has room for it. It leaves the word's key in the last row of `keys`."""
    head, neck, odd = _head(text, start, stop), _head(text, start + 8, stop), np.uint64(0x9E3779B97F4A7C15)
    keys[-1, 0], keys[-1, 1] = head, neck
    value = head + (neck >> np.uint64(3)) * odd
    for i in range(start + 16, stop):
        value = (value + text[i]) * odd
    mask = np.uint64(len(table) - 1)
    slot = ((value ^ (value >> np.uint64(32))) * odd >> np.uint64(32)) & mask
    while table[slot] >= 0:
        word = table[slot]
        same_key = (keys[np.uint64(word), 0] == head) & (keys[np.uint64(word), 1] == neck)
        if same_key and (stop - start < 16 or _compare_tails(text, start, stop, starts[word], stops[word]) == 0):
            break
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def split(text: Bytes, classes: Bytes, groups: Bytes, end_of_line: int) -> tuple[Ids, Longs, Longs]:
    """The text as ids, given in order of first appearance, and the start and stop of each distinct word.

    No word holds a NUL, so a short one is known by its key: its first 16 bytes.
    """
    most = len(text) // 2 + 1
    tokens, edges = np.empty(len(text), np.uint32), np.empty(_EDGES, np.int64)
    starts, stops, keys = np.empty(most, np.int64), np.empty(most, np.int64), np.empty((most + 1, 2), np.uint64)
    table = np.full(1 << 16, -1, np.int32)
    count = distinct = at = 0
    while at < len(text):
        found, at = _find_edges(text, classes, groups, at, edges)
        for edge in range(0, found, 2):
            start, stop = edges[edge], edges[edge + 1]
            if start == stop:
                tokens[count + edge // 2] = end_of_line
                continue
            slot = _slot(table, text, start, stop, keys, starts, stops)
            if table[slot] < 0:
                starts[distinct], stops[distinct], table[slot] = start, stop, distinct
                keys[distinct, 0], keys[distinct, 1] = keys[-1, 0], keys[-1, 1]
                distinct += 1
            tokens[count + edge // 2] = table[slot]
        count += found // 2
        if 3 * distinct > len(table):
            table = np.full(4 * len(table), -1, np.int32)
            for word in range(distinct):
                table[_slot(table, text, starts[word], stops[word], keys, starts, stops)] = word
    return tokens[:count], starts[:distinct], stops[:distinct]


@kernel
def _heads(text: Bytes, starts: Longs, stops: Longs) -> Longs:
    """As signed numbers in the same order."""
    heads = np.empty(len(starts), np.int64)
    for i in range(len(starts)):
        heads[i] = _head(text, starts[i], stops[i]) ^ np.uint64(1 << 63)
    return heads


@inline
def _merge_sort(text: Bytes, starts: Longs, stops: Longs, words: Longs, scratch: Longs) -> None:
    """Of words with one head."""
    run = len(words)
    for i in range(1, len(words)):  # most often they are one word, from many pieces
        if _compare_tails(text, starts[words[i - 1]], stops[words[i - 1]], starts[words[i]], stops[words[i]]) > 0:
            run = 1
    while run < len(words):
        for first in range(0, len(words), 2 * run):
            middle, last = min(first + run, len(words)), min(first + 2 * run, len(words))
            left, right = first, middle
            for i in range(first, last):
                a, b = words[min(left, last - 1)], words[min(right, last - 1)]
                if left == middle or (
                    right < last and _compare_tails(text, starts[b], stops[b], starts[a], stops[a]) < 0
                ):
                    scratch[i], right = b, right + 1
                else:
                    scratch[i], left = a, left + 1
        for i in range(len(words)):
            words[i] = scratch[i]
        run *= 2


@kernel
def _settle_ties(text: Bytes, starts: Longs, stops: Longs, heads: Longs, order: Longs) -> tuple[Longs, Longs]:
    places, scratch, distinct, first = np.empty_like(order), np.empty_like(order), 0, 0
    for last in range(1, len(order) + 1):
        if last == len(order) or heads[order[last]] != heads[order[first]]:
            _merge_sort(text, starts, stops, order[first:last], scratch)
            for i in range(first, last):
                word, before = order[i], order[distinct - 1]
                if i == first or _compare_tails(text, starts[before], stops[before], starts[word], stops[word]):
                    order[distinct] = word
                    distinct += 1
                places[word] = distinct - 1
            first = last
    return order[:distinct], places


def sort_distinct(text: Bytes, starts: Longs, stops: Longs) -> tuple[Longs, Longs]:
    """Like np.unique in byte order: one index for each distinct word, and each word's place among those."""
    heads = _heads(text, starts, stops)
    return _settle_ties(text, starts, stops, heads, np.argsort(heads))


@kernel
def join(text: Bytes, starts: Longs, stops: Longs) -> Bytes:
    """The words end to end."""
    joined, at = np.empty((stops - starts).sum(), np.uint8), 0
    for word in range(len(starts)):
        for i in range(starts[word], stops[word]):
            joined[np.uint64(at)] = text[np.uint64(i)]
            at += 1
    return joined


@kernel
def renumber(tokens: Ids, places: Longs, counts: Longs, end_of_line: int) -> Ids:
    """Replace each id by its place, and count the places. Ids with a negative place go, and so do empty lines."""
    size = 0
    for token in tokens:
        place = end_of_line if token == end_of_line else places[token]
        if place < 0 or (place == end_of_line and size > 0 and tokens[size - 1] == end_of_line):
            continue
        tokens[size] = place
        size += 1
        if place != end_of_line:
            counts[place] += 1
    return tokens[:size]
