"""Splitting UTF-8 text into words, and sorting them. A word is text[start:stop]."""

import numpy as np

from streamvec.arrays import Array
from streamvec.kernels.compiler import Bytes, Ids, Longs, inline, kernel
from streamvec.tokenizer import CONNECTOR, LETTER, LINE_END, MARK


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
def _word_end(text: Bytes, classes: Bytes, at: int) -> int:
    while at < len(text):
        kind, following = _character(text, classes, at)
        if kind == CONNECTOR and following < len(text):
            kind, following = _character(text, classes, following)
        if kind != LETTER and kind != MARK:
            break
        at = following
    return at


@inline
def _head(text: Bytes, start: int, stop: int) -> np.uint64:
    """A word's first eight bytes as a number, which settles most comparisons."""
    head, size = np.uint64(0), min(stop - start, 8)
    for i in range(start, start + size):
        head = (head << np.uint64(8)) | text[np.uint64(i)]
    return head << np.uint64(64 - 8 * size)


@inline
def _compare_tails(text: Bytes, start: int, stop: int, other_start: int, other_stop: int) -> int:
    """Below, at or above zero as one word sorts before, with or after another that has the same head."""
    for i in range(8, min(stop - start, other_stop - other_start)):
        if text[start + i] != text[other_start + i]:
            return np.int64(text[start + i]) - np.int64(text[other_start + i])  # type: ignore[return-value]
    return (stop - start) - (other_stop - other_start)


@inline
def _hash(text: Bytes, start: int, stop: int, head: np.uint64) -> np.uint64:
    odd = np.uint64(0x9E3779B97F4A7C15)
    value = head
    for i in range(start + 8, stop):
        value = (value + text[i]) * odd
    return ((value ^ (value >> np.uint64(32))) * odd) >> np.uint64(32)


@inline
def _refill(table: Array, text: Bytes, starts: Longs, stops: Longs, heads: Array) -> None:
    for word in range(len(starts)):
        slot = np.int64(_hash(text, starts[word], stops[word], heads[word])) & (len(table) - 1)
        while table[slot] >= 0:
            slot = (slot + 1) & (len(table) - 1)
        table[slot] = word


@kernel
def split(text: Bytes, classes: Bytes, end_of_line: int) -> tuple[Ids, Longs, Longs]:
    """The text as ids, given in order of first appearance, and the start and stop of each distinct word."""
    most = len(text) // 2 + 1
    tokens = np.empty(len(text), np.uint32)
    starts, stops, heads = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, np.uint64)
    table = np.full(1 << 12, -1, np.int32)
    count = distinct = at = 0
    while at < len(text):
        start = at
        kind, at = _character(text, classes, at)
        if kind == LINE_END and (count == 0 or tokens[count - 1] != end_of_line):
            tokens[count] = end_of_line
            count += 1
        if kind != LETTER:
            continue
        at = _word_end(text, classes, at)
        head = _head(text, start, at)
        slot = np.int64(_hash(text, start, at, head)) & (len(table) - 1)
        while table[slot] >= 0:
            word = table[slot]
            if heads[word] == head and _compare_tails(text, start, at, starts[word], stops[word]) == 0:
                break
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            starts[distinct], stops[distinct], heads[distinct], table[slot] = start, at, head, distinct
            distinct += 1
        tokens[count] = table[slot]
        count += 1
        if 2 * distinct > len(table):
            table = np.full(4 * len(table), -1, np.int32)
            _refill(table, text, starts[:distinct], stops, heads)
    return tokens[:count], starts[:distinct], stops[:distinct]


@kernel
def sort_distinct(text: Bytes, starts: Longs, stops: Longs) -> tuple[Longs, Longs]:
    """Like np.unique in byte order: one index for each distinct word, and each word's place among those."""
    size = len(starts)
    heads = np.empty(size, np.uint64)
    order, merged = np.empty(size, np.int64), np.empty(size, np.int64)
    for i in range(size):
        heads[i], order[i] = _head(text, starts[i], stops[i]), i

    def precedes(a: int, b: int) -> bool:
        if heads[a] != heads[b]:
            return bool(heads[a] < heads[b])
        return _compare_tails(text, starts[a], stops[a], starts[b], stops[b]) < 0

    run = 1
    while run < size:
        for first in range(0, size, 2 * run):
            middle, last = min(first + run, size), min(first + 2 * run, size)
            left, right = first, middle
            for i in range(first, last):
                if left == middle or (right < last and precedes(order[right], order[left])):
                    merged[i] = order[right]
                    right += 1
                else:
                    merged[i] = order[left]
                    left += 1
        order, merged, run = merged, order, 2 * run

    places, distinct = merged, 0
    for i in range(size):
        word = order[i]
        if distinct == 0 or precedes(order[distinct - 1], word):
            order[distinct] = word
            distinct += 1
        places[word] = distinct - 1
    return order[:distinct], places


@kernel
def join(text: Bytes, starts: Longs, stops: Longs) -> Bytes:
    """The words end to end."""
    joined, at = np.empty((stops - starts).sum(), np.uint8), 0
    for word in range(len(starts)):
        for i in range(starts[word], stops[word]):
            joined[at] = text[i]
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
