"""A Numba scanner for Tardis `incremental_book_L2` rows, exactly as Tardis writes them.

A block in any other form falls back to the general table reader, which parses it or reports the error.
"""

import re
from typing import NamedTuple

import numpy as np
from numba import uint64

from depthstore.book.compiled import inlined, inner, kernel, kernel_using
from depthstore.ingest.parsing import scan_numbers, vectors
from depthstore.ingest.parsing.scan_numbers import decimal
from depthstore.ingest.parsing.vectors import word_at

_COMMA, _FEED, _RETURN, _ZERO, _NINE = b",\n\r09"
_TRUE, _FALSE, _BID, _ASK = (
    np.frombuffer(word, np.uint8) for word in (b"true,", b"false,", b"bid,", b"ask,")
)
_SHORTEST_ROW = len("a,b,1000000000000000,1000000000000000,true,bid,1,1\n")
_STAMP_DIGITS = 16
_CELL = re.compile(rb"[^,\r\n]+")
TS, RECEIVED, IS_SNAPSHOT, ROW = range(4)


class ScannedRows(NamedTuple):
    runs: np.ndarray
    """For each run of rows with the same stamps: `TS`, `RECEIVED`, `IS_SNAPSHOT` and its first `ROW`."""
    is_ask: np.ndarray
    price: np.ndarray
    size: np.ndarray


def scan_updates(block: memoryview, instrument: bytes) -> ScannedRows | None:
    """`instrument` is what every row starts with, such as `bybit,BTCUSDT,`."""
    data, room = np.frombuffer(block, np.uint8), len(block) // _SHORTEST_ROW + 1
    out = ScannedRows(np.empty((room, 4), np.int64), np.empty(room, np.bool_), np.empty(room), np.empty(room))
    runs, rows = _scan(data, np.frombuffer(instrument, np.uint8).copy(), out)
    if rows < 0:
        return None
    scanned = ScannedRows(out.runs[:runs], out.is_ask[:rows], out.price[:rows], out.size[:rows])
    for values in (scanned.price, scanned.size):
        if values.min() < 0:
            # `decimal` returns `-1 - position` for a number that it cannot convert exactly.
            hard = np.flatnonzero(values < 0)
            values[hard] = [float(_CELL.match(block, int(-1 - each))[0]) for each in values[hard]]  # type: ignore[index]
            if not 0 < values[hard].min() <= values[hard].max() < np.inf:
                return None
    return scanned


@inlined
def _starts_with(data: np.ndarray, i: int, word: np.ndarray) -> bool:
    for j in range(len(word)):  # noqa: SIM110
        if data[uint64(i + j)] != word[j]:
            return False
    return True


@inlined
def _repeats(data: np.ndarray, i: int, earlier: int, length: int) -> bool:
    """Whether `length` bytes, eight or more, are the same at both places."""
    if length == 0 or i + length > len(data):
        return False
    difference = word_at(data, i + length - 8) ^ word_at(data, earlier + length - 8)
    for j in range(0, length - 8, 8):
        difference |= word_at(data, i + j) ^ word_at(data, earlier + j)
    return difference == 0


@inner
def _stamps(data: np.ndarray, i: int, run: np.ndarray) -> int:
    """Read `timestamp,local_timestamp,is_snapshot,`. Return the position after them, or -1."""
    for column in (TS, RECEIVED):
        run[column] = 0
        for j in range(i, i + _STAMP_DIGITS):
            if not _ZERO <= data[j] <= _NINE:
                return -1
            run[column] = run[column] * 10 + (data[j] - _ZERO)
        if data[i + _STAMP_DIGITS] != _COMMA:
            return -1
        i += _STAMP_DIGITS + 1
    run[IS_SNAPSHOT] = _starts_with(data, i, _TRUE)
    if run[IS_SNAPSHOT]:
        return i + len(_TRUE)
    return i + len(_FALSE) if _starts_with(data, i, _FALSE) else -1


@kernel_using(scan_numbers, vectors)
def _scan(data: np.ndarray, instrument: np.ndarray, out: ScannedRows) -> tuple[int, int]:
    i = runs = rows = opening = shared = 0
    while i < len(data):
        if not _repeats(data, i, opening, shared):
            if not _starts_with(data, i, instrument) or runs == len(out.runs):
                return 0, -1
            opening, shared = i, _stamps(data, i + len(instrument), out.runs[runs]) - i
            out.runs[runs, ROW] = rows
            runs += 1
        if shared <= 0 or rows == len(out.price):
            return 0, -1
        i += shared
        is_ask = _starts_with(data, i, _ASK)
        if not is_ask and not _starts_with(data, i, _BID):
            return 0, -1
        price, i = decimal(data, i + len(_BID))
        if data[uint64(i)] != _COMMA:
            return 0, -1
        size, i = decimal(data, i + 1)
        i += data[uint64(i)] == _RETURN
        if data[uint64(i)] != _FEED or price == 0 or np.isnan(price + size):
            return 0, -1
        out.is_ask[uint64(rows)], out.price[uint64(rows)], out.size[uint64(rows)] = is_ask, price, size
        i, rows = i + 1, rows + 1
    return runs, rows


@kernel
def bids_first(
    edges: np.ndarray, rows: ScannedRows, bids: np.ndarray, price: np.ndarray, size: np.ndarray
) -> None:
    """Copy each message's rows, from one edge to the next, with its bids before its asks, and count the bids."""
    for message in range(len(edges) - 1):
        start, stop, asks = edges[message], edges[message + 1], 0
        for i in range(start, stop):
            asks += rows.is_ask[uint64(i)]
        bids[message] = stop - start - asks
        next_bid, next_ask = start, stop - asks
        for i in range(start, stop):
            is_ask = rows.is_ask[uint64(i)]
            place = uint64(next_ask if is_ask else next_bid)
            price[place], size[place] = rows.price[uint64(i)], rows.size[uint64(i)]
            next_ask, next_bid = next_ask + is_ask, next_bid + 1 - is_ask
