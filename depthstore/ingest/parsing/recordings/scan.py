"""A Numba scanner for lines of `[receive time] frame ["origin"]`, which keeps the values of a venue's `Keys`.

Every block ends in a line feed, and no step of a scan moves past one, which is what keeps it in bounds.
Hot loops use unsigned positions, because Numba checks every signed index for being negative.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from depthstore.book import bits
from depthstore.book.compiled import inlined, inner, kernel, kernel_using
from depthstore.ingest.parsing import scan_numbers, vectors
from depthstore.ingest.parsing.recordings import scan_levels, scan_text, scan_times
from depthstore.ingest.parsing.recordings.keys import Keys
from depthstore.ingest.parsing.recordings.scan_levels import Form, Levels, forget, levels, new_levels
from depthstore.ingest.parsing.recordings.scan_text import (
    CLOSE_LIST,
    CLOSE_OBJECT,
    COMMA,
    FEED,
    LOWER_F,
    LOWER_T,
    MINUS,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    hash_of,
    key,
    string,
    word,
)
from depthstore.ingest.parsing.recordings.scan_times import instant, time_value
from depthstore.ingest.parsing.scan_numbers import MISSING, amount, is_digit, number, spaces

LINE, START, END, FAULT, RECEIVED, LEVEL_TIME, ORIGIN, BIDS, ASKS, _OWN = 0, 1, 2, 3, 4, 5, 6, 8, 10, 12
"""The columns of every venue. A text has its hash and then its position, and a side its first level and count."""
BAD_LEVEL, REPEATED_KEY = range(2)
"""Values of FAULT. They matter only in a frame that is used."""
NOT_WHOLE = -(2**63) + 1
"""Stands for a text or a fraction where a whole number belongs."""
_HASH, _WHOLE, _FLAG, _TIME, _TEXT, _DECIMAL, _SIDE, _PLACE, _KINDS = range(9)
_BOTH_SIDES = -2
_ROWS = 32_768
_SLOTS = 256
_FIRST_STRING, _LIST = hash_of("#1"), hash_of("#list")
_AFTER_TIME = np.frombuffer(b":,;|", np.uint8)
_PONG = np.frombuffer(b"pong", np.uint8)


class KeyTable(NamedTuple):
    """`Keys` for the kernel."""

    slots: np.ndarray  # a row a key: its hash, and its column for each kind of value
    nesting: int
    within_lists: bool
    form: Form


class Scanned(NamedTuple):
    """A row of `fields` and of `decimals` for each line that has a frame, and all levels.

    A decimal that the scanner cannot convert exactly is stored as `-1 - position`, for Python to parse.
    """

    fields: np.ndarray
    decimals: np.ndarray
    levels: Levels


@cache
def compiled(keys: Keys) -> tuple[KeyTable, dict[str, int], int]:
    """The table, the column in `fields` of each key, and the count of columns."""
    slots = np.full((_SLOTS, _KINDS), MISSING, np.int64)

    def keep(name: str, kind: int, column: int) -> None:
        slot = hash_of(name) % _SLOTS
        while slots[slot, _HASH] not in (MISSING, hash_of(name)):
            slot = (slot + 1) % _SLOTS
        slots[slot, [_HASH, kind]] = hash_of(name), column

    columns, count = {}, _OWN
    kept = {_WHOLE: keys.wholes, _FLAG: keys.flags, _TIME: keys.times, _TEXT: keys.texts, _PLACE: keys.places}
    for kind, names in kept.items():
        for name in names.split():
            keep(name, kind, count)
            columns[name], count = count, count + 1 + (kind == _TEXT)
    for column, name in enumerate(keys.decimals.split()):
        keep(name, _DECIMAL, column)
    for side, names in ((BIDS, keys.bids), (ASKS, keys.asks), (_BOTH_SIDES, keys.sides)):
        for name in names.split():
            keep(name, _SIDE, side)
    hashes = [*map(hash_of, keys.level), *[MISSING] * 4]
    form = Form._make([*hashes[:4], keys.extras, keys.padding])
    return KeyTable(slots, keys.nesting, keys.within_lists, form), columns, count


def new_scanned(keys: Keys, most_bytes: int, most_rows: int = _ROWS) -> Scanned:
    """Allocate buffers for scans of up to `most_bytes`. Each scan overwrites the last."""
    rows = min(most_rows, most_bytes)
    fields = np.empty((rows, compiled(keys)[2]), np.int64)
    return Scanned(fields, np.empty((rows, len(keys.decimals.split()))), new_levels(most_bytes // 5 + 1))


@inlined
def _slot_of(table: KeyTable, name: int) -> int:
    slot = uint64(name) % uint64(_SLOTS)
    while table.slots[slot, _HASH] != name:
        if table.slots[slot, _HASH] == MISSING:
            return MISSING
        slot = (slot + uint64(1)) % uint64(_SLOTS)
    return int64(slot)


@inlined
def _store(row: np.ndarray, column: int, value: int) -> None:
    if row[uint64(column)] != MISSING:
        row[FAULT] = REPEATED_KEY
    row[uint64(column)] = value


@inlined
def _scalar(data: np.ndarray, i: int, columns: np.ndarray, row: np.ndarray, decimals: np.ndarray) -> int:
    """Scan a string, number or literal, and store it in those `columns` that it suits. Return its end, or -1."""
    if columns[_TIME] != MISSING and data[uint64(i)] != ord("n"):
        value, end = time_value(data, i)
        _store(row, columns[_TIME], value)
        if end >= 0:
            return end
    if columns[_DECIMAL] != MISSING:
        decimals[columns[_DECIMAL]] = amount(data, i)[0]
    if data[uint64(i)] == QUOTE:
        if columns[_WHOLE] != MISSING and columns[_DECIMAL] == MISSING:
            _store(row, columns[_WHOLE], NOT_WHOLE)
        value, end = string(data, i + 1)
        if columns[_TEXT] != MISSING and row[columns[_TEXT]] != value:
            _store(row, columns[_TEXT], value)
            row[columns[_TEXT] + 1] = i
        return end
    if is_digit(data[uint64(i)]) or data[uint64(i)] == MINUS:
        negative = data[uint64(i)] == MINUS
        if negative and not is_digit(data[i + 1]):
            return -1
        value, end = number(data, i + negative)
        if columns[_WHOLE] != MISSING:
            _store(row, columns[_WHOLE], NOT_WHOLE if value == MISSING else -value if negative else value)
        return end
    if columns[_FLAG] != MISSING and (data[i] == LOWER_T or data[i] == LOWER_F):
        _store(row, columns[_FLAG], data[i] == LOWER_T)
    return word(data, i)


@inlined
def _sides(
    data: np.ndarray, i: int, columns: np.ndarray, row: np.ndarray, out: Levels, first: int, form: Form
) -> tuple[int, int]:
    """Scan a side's list, or a list of both, from its `[`. Return its end, or -1, and the count of levels."""
    both, count = columns[_SIDE] == _BOTH_SIDES, first
    if columns[_FLAG] != MISSING:
        row[columns[_FLAG]] = True
    side = BIDS if both else columns[_SIDE]
    while True:
        i = spaces(data, i + 1) if both else i
        if data[i] != OPEN_LIST:
            break
        _store(row, side, count)
        i, count = levels(data, i + 1, out, count, form)
        row[side + 1] = count - row[side]
        if i < 0:
            break
        if not both:
            return i, count
        i = spaces(data, i)
        if side == ASKS and data[i] == CLOSE_LIST:
            return i + 1, count
        if side == ASKS or data[i] != COMMA:
            break
        side = ASKS
    row[FAULT] = BAD_LEVEL
    return -1, first


@inlined
def _frame(
    data: np.ndarray, i: int, table: KeyTable, out: Scanned, place: int, count: int
) -> tuple[bool, int, int]:
    """Validate one JSON object or list, and store its known keys.

    Return whether it is valid, the position reached and the count of levels.
    """
    row, decimals = out.fields[place], out.decimals[place]
    depth, lists = 0, 0  # bit 0 of `lists` says whether the innermost container is a list
    slot, strings = MISSING, 0
    while True:
        start, opened, end = i, False, -1
        if slot != MISSING and table.slots[slot, _PLACE] != MISSING:
            row[table.slots[slot, _PLACE]] = i
        if slot != MISSING and data[i] == OPEN_LIST and table.slots[slot, _SIDE] != MISSING:
            end, count = _sides(data, i, table.slots[slot], row, out.levels, count, table.form)
        if end >= 0:
            i = end
        elif data[uint64(i)] == OPEN_LIST or data[uint64(i)] == OPEN_OBJECT:
            depth, lists, opened = depth + 1, lists << 1 | (data[i] == OPEN_LIST), True
            i += 1
        elif slot == MISSING:
            i = scan_text.scalar_end(data, i)
        else:
            i = _scalar(data, i, table.slots[slot], row, decimals)
        if i < 0 or depth > 60:
            return False, start, count
        i = spaces(data, i)
        while data[uint64(i)] == (CLOSE_LIST if lists & 1 else CLOSE_OBJECT):
            i, depth, lists, opened = spaces(data, i + 1), depth - 1, lists >> 1, False
            if depth == 0:
                return True, i, count
        if not opened:
            if data[uint64(i)] != COMMA:
                return False, i, count
            i = spaces(data, i + 1)
        slot, start = MISSING, i
        if not lists & 1:
            name, i = key(data, i)
            if i < 0:
                return False, start, count
            if depth <= table.nesting and (table.within_lists or not lists):
                slot = _slot_of(table, name)
        elif depth == 1 and data[i] == QUOTE:
            slot, strings = _slot_of(table, _FIRST_STRING + strings), strings + 1
        elif depth == 1 and data[i] == OPEN_LIST:
            slot = _slot_of(table, _LIST)


@inner
def _after_lead(data: np.ndarray, i: int, row: np.ndarray) -> int:
    row[RECEIVED], i = instant(data, i)
    i = spaces(data, i)
    for mark in _AFTER_TIME:
        if data[i] == mark:
            return spaces(data, i + 1)
    return i


@inner
def _after_origin(data: np.ndarray, i: int, row: np.ndarray) -> int:
    value, end = string(data, i + 1)
    row[ORIGIN], row[ORIGIN + 1] = value, i
    return i if end < 0 else end


@inner
def _is_pong(data: np.ndarray, i: int) -> bool:
    """Some venues answer a ping with this bare word."""
    for byte in _PONG:
        if data[i] != byte:
            return False
        i += 1
    return data[spaces(data, i)] == FEED


@kernel_using(bits, scan_levels, scan_numbers, scan_text, scan_times, vectors)
def scan_lines(
    data: np.ndarray, i: int, line: int, table: KeyTable, out: Scanned
) -> tuple[bool, int, int, int, int]:
    """Scan from position `i`, until the data ends, a line is not JSON or `out.fields` is full.

    Return whether all was JSON, the position and line reached, and the rows and levels filled.
    """
    forget(out.levels.price)
    forget(out.levels.size)
    # With plain zeros, all that follows would be compiled for those literals too.
    rows = count = int64(0)
    while i < len(data) and rows < len(out.fields):
        i = spaces(data, i)
        if data[i] != FEED:
            row = out.fields[rows]
            for column in range(len(row)):
                row[column] = MISSING
            for column in range(out.decimals.shape[1]):
                out.decimals[rows, column] = np.nan
            if is_digit(data[i]):
                i = _after_lead(data, i, row)
            if data[i] == OPEN_OBJECT or data[i] == OPEN_LIST:
                row[LINE], row[START], out.levels.latest[0] = line, i, MISSING
                is_json, i, count = _frame(data, i, table, out, rows, count)
                row[END], row[LEVEL_TIME] = i, out.levels.latest[0]
                if is_json and data[i] == QUOTE:
                    i = _after_origin(data, i, row)
                if not is_json or data[i] != FEED:
                    return False, i, line, rows, count
                rows += 1
            elif _is_pong(data, i):
                i = spaces(data, i + len(_PONG))
            else:
                return False, i, line, rows, count
        i, line = i + 1, line + 1
    return True, i, line, rows, count


@kernel
def gather_sides(codes: np.ndarray, sides: np.ndarray, out: np.ndarray) -> None:
    """Join the stretches of `codes` that the rows of `sides` give by first level and count."""
    done = uint64(0)
    for i in range(len(sides)):
        for level in range(sides[i, 0], sides[i, 0] + sides[i, 1]):
            out[done] = codes[uint64(level)]
            done += uint64(1)
