"""A Numba scanner for exchange messages, one JSON object a line.

Every block ends in a line feed, and no step of a scan moves past one, which is what keeps it in bounds.
Hot loops use unsigned positions, because Numba checks every signed index for being negative.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from depthstore.book.compiled import inlined, inner, kernel_using
from depthstore.ingest.parsing import scan_levels, scan_numbers, vectors
from depthstore.ingest.parsing.scan_levels import Amounts, forget, levels, new_amounts
from depthstore.ingest.parsing.scan_numbers import MISSING, amount, is_digit, number, spaces

KEYS = {
    # Whole numbers.
    "ts": 0, "cts": 1, "u": 2, "U": 3, "pu": 4, "E": 5, "T": 6, "t": 7, "lastUpdateId": 8,
    # Text, kept as a hash, with its position in the next column.
    "topic": 9, "stream": 9, "type": 11, "e": 11, "s": 13, "X": 15,
    # Level lists, kept as the first level's index, with the count in the next column.
    "b": 17, "bids": 17, "a": 19, "asks": 19,
    "m": 21, "M": 22, "p": 23, "q": 24, "B": 25, "A": 26,
}  # fmt: skip
TOPIC, KIND, SYMBOL, ORDER_TYPE, BIDS, ASKS, MAKER, BEST_MATCH, PRICE, QUANTITY = (
    KEYS[key] for key in ("topic", "type", "s", "X", "b", "a", "m", "M", "p", "q")
)
AGGREGATE_ID, RECEIVED, LINE, START, COLUMNS = range(27, 32)
OK, NOT_JSON, BAD_LEVEL, REPEATED_KEY = range(4)

_FEED, _SPACE, _QUOTE, _COMMA, _COLON, _BACKSLASH = b'\n ",:\\'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT, _MINUS = b"[]{}-"
_LOWER_U, _LOWER_T, _LOWER_F = b"utf"
_ESCAPES = np.frombuffer(b'"\\/bfnrt', np.uint8)
_WORDS = np.frombuffer(b"true\0\0false\0null\0\0", np.uint8).reshape(3, 6)
_HASH_BASE, _HASH_MASK = 1_000_003, (1 << 62) - 1


def hash_of(text: str) -> int:
    value = 0
    for byte in text.encode():
        value = (value * _HASH_BASE + byte) & _HASH_MASK
    return value


_ROWS = 32_768
_DECIMALS = 6
_SLOTS = 257
_KEY_TABLE = np.full((_SLOTS, 2), MISSING, np.int64)
for _key, _column in KEYS.items():
    _slot = hash_of(_key) % _SLOTS
    while _KEY_TABLE[_slot, 0] != MISSING:
        _slot = (_slot + 1) % _SLOTS
    _KEY_TABLE[_slot] = hash_of(_key), _column


class Scanned(NamedTuple):
    """A row of `fields` and of `decimals` for each line that is not blank, and all levels.

    A decimal that the scanner cannot convert exactly is stored as `-1 - position`, for Python to parse.
    """

    fields: np.ndarray
    decimals: np.ndarray  # a trade's price and quantity, a quote's two sizes, and its bid and ask
    price: Amounts
    size: Amounts


def new_scanned(most_bytes: int) -> Scanned:
    """Allocate buffers for scans of up to `most_bytes`. Each scan overwrites the last."""
    rows, levels = min(_ROWS, most_bytes), most_bytes // len("[1,1]") + 1
    fields, decimals = np.empty((rows, COLUMNS), np.int64), np.empty((rows, _DECIMALS))
    return Scanned(fields, decimals, new_amounts(levels), new_amounts(levels))


@inlined
def _string(data: np.ndarray, i: int) -> tuple[int, int]:
    """Scan a string from after its opening quote. Return its hash and its end, which is -1 if invalid."""
    value = 0
    while data[uint64(i)] != _QUOTE:
        end = _escape(data, i + 1) if data[uint64(i)] == _BACKSLASH else i + 1
        if end < 0 or data[uint64(i)] < _SPACE:
            return MISSING, -1
        while i < end:
            value = (value * _HASH_BASE + data[uint64(i)]) & _HASH_MASK
            i += 1
    return value, i + 1


@inner
def _escape(data: np.ndarray, i: int) -> int:
    for byte in _ESCAPES:
        if data[i] == byte:
            return i + 1
    if data[i] != _LOWER_U:
        return -1
    for j in range(i + 1, i + 5):
        if not (is_digit(data[j]) or _LOWER_F - 5 <= data[j] | 32 <= _LOWER_F):
            return -1
    return i + 5


@inner
def _word(data: np.ndarray, i: int) -> int:
    word = 0 if data[i] == _LOWER_T else 1 if data[i] == _LOWER_F else 2
    for j in range(6):
        if _WORDS[word, j] == 0:
            return i + j
        if data[i + j] != _WORDS[word, j]:
            break
    return -1


@inlined
def _column_of(key: int) -> int:
    slot = key % _SLOTS
    while _KEY_TABLE[slot, 0] != key and _KEY_TABLE[slot, 0] != MISSING:
        slot = (slot + 1) % _SLOTS
    return _KEY_TABLE[slot, 1]


@inlined
def _scalar(data: np.ndarray, i: int, column: int, out: Scanned, row: int) -> int:
    """Scan a string, number or literal, and store it if it suits `column`. Return its end, or -1."""
    if column >= PRICE:
        out.decimals[row, column - PRICE] = amount(data, i)[0]
    if data[i] == _QUOTE:
        if column == BIDS or column == ASKS:
            out.decimals[row, 4 if column == BIDS else 5] = amount(data, i)[0]
        value, end = _string(data, i + 1)
        if TOPIC <= column < BIDS:
            out.fields[row, column], out.fields[row, column + 1] = value, i
        return end
    if is_digit(data[i]) or data[i] == _MINUS:
        value, end = number(data, i)
        if 0 <= column < TOPIC or column == ASKS:
            out.fields[row, AGGREGATE_ID if column == ASKS else column] = value
        return end
    if (column == MAKER or column == BEST_MATCH) and (data[i] == _LOWER_T or data[i] == _LOWER_F):
        out.fields[row, column] = data[i] == _LOWER_T
    return _word(data, i)


@inlined
def _object(data: np.ndarray, i: int, out: Scanned, row: int, count: int) -> tuple[int, int, int]:
    """Validate one JSON object, and store the known keys of its top two levels.

    Return the fault, the position reached and the count of levels.
    """
    depth, lists = 0, 0  # bit 0 of `lists` says whether the innermost container is a list
    column = MISSING
    while True:
        i = spaces(data, i)
        start, opened = i, False
        if data[i] == _OPEN_LIST and (column == BIDS or column == ASKS):
            out.fields[row, column] = count
            i, count = levels(data, i + 1, out.price, out.size, count)
            if i < 0:
                return BAD_LEVEL, -1 - i, count
            out.fields[row, column + 1] = count - out.fields[row, column]
        elif data[i] == _OPEN_LIST or data[i] == _OPEN_OBJECT:
            depth, lists, opened = depth + 1, lists << 1 | (data[i] == _OPEN_LIST), True
            i += 1
        else:
            i = _scalar(data, i, column, out, row)
        if i < 0 or depth > 60:
            return NOT_JSON, start, count
        i = spaces(data, i)
        while data[i] == (_CLOSE_LIST if lists & 1 else _CLOSE_OBJECT):
            i, depth, lists, opened = spaces(data, i + 1), depth - 1, lists >> 1, False
            if depth == 0:
                return OK, i, count
        if not opened:
            if data[i] != _COMMA:
                return NOT_JSON, i, count
            i = spaces(data, i + 1)
        column, start = MISSING, i
        if not lists & 1:
            key, i = _string(data, i + 1) if data[i] == _QUOTE else (MISSING, -1)
            if i < 0 or data[spaces(data, i)] != _COLON:
                return NOT_JSON, start, count
            i = spaces(data, i) + 1
            column = _column_of(key) if depth <= 2 and lists == 0 else MISSING
            if column != MISSING and out.fields[row, column] != MISSING:
                return REPEATED_KEY, start, count


@kernel_using(scan_levels, scan_numbers, vectors)
def scan_lines(data: np.ndarray, i: int, line: int, out: Scanned) -> tuple[int, int, int, int, int]:
    """Scan lines of `[receive time] {JSON}` from position `i`, until the data ends or `out.fields` is full.

    Return the fault, the position and line reached, and the rows and levels filled.
    """
    forget(out.price)
    forget(out.size)
    rows = count = 0
    while i < len(data) and rows < len(out.fields):
        i = spaces(data, i)
        if data[i] != _FEED:
            for column in range(COLUMNS):
                out.fields[rows, column] = MISSING
            for column in range(_DECIMALS):
                out.decimals[rows, column] = np.nan
            if is_digit(data[i]):
                out.fields[rows, RECEIVED], end = number(data, i)
                if out.fields[rows, RECEIVED] == MISSING:
                    return NOT_JSON, i, line, rows, count
                i = spaces(data, end)
            out.fields[rows, LINE], out.fields[rows, START] = line, i
            if data[i] != _OPEN_OBJECT:
                return NOT_JSON, i, line, rows, count
            fault, i, count = _object(data, i, out, rows, count)
            if fault != OK or data[i] != _FEED:
                return max(fault, NOT_JSON), i, line, rows, count
            rows += 1
        i, line = i + 1, line + 1
    return OK, i, line, rows, count
