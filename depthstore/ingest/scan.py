"""Numba kernels that scan vendor bytes.

Every block ends in a line feed, and no step of a scan moves past one, which is what keeps it in bounds.
Positions are unsigned where it is hot, as Numba checks a signed index for being negative.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from depthstore.book.compiled import inlined, kernel

MISSING = -1
KEYS = {
    # Whole numbers.
    "ts": 0, "cts": 1, "u": 2, "U": 3, "pu": 4, "E": 5, "T": 6, "t": 7, "lastUpdateId": 8,
    # Text, kept as a hash, with its position in the next column.
    "topic": 9, "stream": 9, "type": 11, "e": 11, "s": 13, "X": 15,
    # Level lists, kept as the first level's index, with the count in the next column.
    "b": 17, "bids": 17, "a": 19, "asks": 19,
    "m": 21, "M": 22, "p": 23, "q": 24,
}  # fmt: skip
TOPIC, KIND, SYMBOL, ORDER_TYPE, BIDS, ASKS, MAKER, BEST_MATCH, PRICE, QUANTITY = (
    KEYS[key] for key in ("topic", "type", "s", "X", "b", "a", "m", "M", "p", "q")
)
AGGREGATE_ID, RECEIVED, LINE, START, COLUMNS = range(25, 30)
OK, NOT_JSON, BAD_LEVEL, REPEATED_KEY = range(4)

_TAB, _FEED, _RETURN, _SPACE, _QUOTE, _COMMA, _COLON, _BACKSLASH = b'\t\n\r ",:\\'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT, _MINUS, _PLUS, _POINT, _ZERO, _NINE = b"[]{}-+.09"
_LOWER_E, _UPPER_E, _LOWER_U, _LOWER_T, _LOWER_F = b"eEutf"
_ESCAPES = np.frombuffer(b'"\\/bfnrt', np.uint8)
_WORDS = np.frombuffer(b"true\0\0false\0null\0\0", np.uint8).reshape(3, 6)
_POWERS = 10.0 ** np.arange(23)
_ONE = np.uint64(1)
_HASH_BASE, _HASH_MASK = 1_000_003, (1 << 62) - 1


def _hash(text: str) -> int:
    value = 0
    for byte in text.encode():
        value = (value * _HASH_BASE + byte) & _HASH_MASK
    return value


_SLOTS = 257
_KEY_TABLE = np.full((_SLOTS, 2), MISSING, np.int64)
for _key, _column in KEYS.items():
    _slot = _hash(_key) % _SLOTS
    while _KEY_TABLE[_slot, 0] != MISSING:
        _slot = (_slot + 1) % _SLOTS
    _KEY_TABLE[_slot] = _hash(_key), _column


class Scanned(NamedTuple):
    """A row of `fields` and of `trade` (price, quantity) for each line that is not blank, and all levels.

    A decimal that one division cannot give exactly is left as minus one less its position, for `float`.
    """

    fields: np.ndarray
    trade: np.ndarray
    price: np.ndarray
    size: np.ndarray


@inlined
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _NINE


@inlined
def decimal(data: np.ndarray, start: int) -> tuple[float, int]:
    """An unsigned decimal and the position after it; NaN if there is none. See `Scanned` for hard ones.

    A whole number under 2**53 and a power of ten up to 1e22 are both exact, so their quotient is the nearest
    double, as `float` gives.
    """
    i, mantissa, places = uint64(start), 0, 0
    while _is_digit(data[i]):
        mantissa = mantissa * 10 + (data[i] - _ZERO)
        i += _ONE
    digits = int64(i) - start
    if digits == 0:
        return np.nan, start
    if data[i] == _POINT:
        i += _ONE
        while _is_digit(data[i]):
            mantissa = mantissa * 10 + (data[i] - _ZERO)
            i += _ONE
        places = int64(i) - start - digits - 1
        if places == 0:
            return np.nan, start
    if digits + places <= 15 and data[i] | 32 != _LOWER_E:
        return mantissa / _POWERS[uint64(places)], int64(i)
    return _long_decimal(data, start, int64(i), places)


@kernel
def _long_decimal(data: np.ndarray, start: int, end: int, places: int) -> tuple[float, int]:
    after = _exponent(data, end)
    if after != end:
        return (np.nan, start) if after < 0 else (-1.0 - start, after)
    while places and data[end - 1] == _ZERO:
        end, places = end - 1, places - 1
    mantissa = 0
    for i in range(start, end):
        if data[i] != _POINT:
            mantissa = mantissa * 10 + (data[i] - _ZERO)
            if mantissa > 1 << 53:
                return -1.0 - start, after
    return (mantissa / _POWERS[places] if places <= 22 else -1.0 - start), after


@kernel
def _digits(data: np.ndarray, i: int) -> int:
    """The position after one or more digits, or -1."""
    if not _is_digit(data[i]):
        return -1
    while _is_digit(data[i]):
        i += 1
    return i


@kernel
def _exponent(data: np.ndarray, i: int) -> int:
    if data[i] != _LOWER_E and data[i] != _UPPER_E:
        return i
    return _digits(data, i + 2 if data[i + 1] == _PLUS or data[i + 1] == _MINUS else i + 1)


@kernel
def _number(data: np.ndarray, start: int) -> tuple[int, int]:
    """A JSON number's value if it is a whole number that fits, else MISSING; and its end, or -1."""
    first = start + 1 if data[start] == _MINUS else start
    whole = _digits(data, first)
    if whole < 0 or (data[first] == _ZERO and whole > first + 1):
        return MISSING, -1
    end = _digits(data, whole + 1) if data[whole] == _POINT else whole
    end = _exponent(data, end) if end >= 0 else end
    if end != whole or first != start or whole - first > 19 or (whole - first == 19 and data[first] == _NINE):
        return MISSING, end
    value = 0
    for i in range(first, whole):
        value = value * 10 + (data[i] - _ZERO)
    return value, end


@inlined
def _spaces(data: np.ndarray, i: int) -> int:
    while data[uint64(i)] == _SPACE or data[uint64(i)] == _TAB or data[uint64(i)] == _RETURN:
        i += 1
    return i


@inlined
def _string(data: np.ndarray, i: int) -> tuple[int, int]:
    """From just inside a string: its hash, and the position after it, or -1."""
    value = 0
    while data[uint64(i)] != _QUOTE:
        end = _escape(data, i + 1) if data[uint64(i)] == _BACKSLASH else i + 1
        if end < 0 or data[uint64(i)] < _SPACE:
            return MISSING, -1
        while i < end:
            value = (value * _HASH_BASE + data[uint64(i)]) & _HASH_MASK
            i += 1
    return value, i + 1


@kernel
def _escape(data: np.ndarray, i: int) -> int:
    for byte in _ESCAPES:
        if data[i] == byte:
            return i + 1
    if data[i] != _LOWER_U:
        return -1
    for j in range(i + 1, i + 5):
        if not (_is_digit(data[j]) or _LOWER_F - 5 <= data[j] | 32 <= _LOWER_F):
            return -1
    return i + 5


@kernel
def _word(data: np.ndarray, i: int) -> int:
    word = 0 if data[i] == _LOWER_T else 1 if data[i] == _LOWER_F else 2
    for j in range(6):
        if _WORDS[word, j] == 0:
            return i + j
        if data[i + j] != _WORDS[word, j]:
            break
    return -1


@kernel
def _amount(data: np.ndarray, i: int) -> tuple[float, int]:
    """A price or size, quoted or bare, and the position after the spaces that follow it."""
    i = _spaces(data, i)
    if data[i] != _QUOTE:
        value, end = decimal(data, i)
        return (value if _number(data, i)[1] == end else np.nan), _spaces(data, end)
    value, i = decimal(data, i + 1)
    return (value, _spaces(data, i + 1)) if data[i] == _QUOTE else (np.nan, i)


@kernel
def _levels(data: np.ndarray, i: int, price: np.ndarray, size: np.ndarray, count: int) -> tuple[int, int]:
    """From just inside a list of [price, size]: the position after it, or -1 less that of a fault."""
    i = _spaces(data, i)
    if data[i] == _CLOSE_LIST:
        return i + 1, count
    while True:
        # As exchanges write it: ["1.5","2"],
        while data[uint64(i)] == _OPEN_LIST and data[uint64(i + 1)] == _QUOTE:
            first, j = decimal(data, i + 2)
            if data[uint64(j)] != _QUOTE or data[uint64(j + 1)] != _COMMA or data[uint64(j + 2)] != _QUOTE:
                break
            second, j = decimal(data, j + 3)
            if (
                data[uint64(j)] != _QUOTE
                or data[uint64(j + 1)] != _CLOSE_LIST
                or data[uint64(j + 2)] != _COMMA
            ):
                break
            if first == 0 or np.isnan(first + second):
                break
            price[uint64(count)], size[uint64(count)] = first, second
            i, count = j + 3, count + 1
        i = _spaces(data, i)
        if data[i] != _OPEN_LIST:
            return -1 - i, count
        first, j = _amount(data, i + 1)
        if data[j] != _COMMA:
            return -1 - i, count
        second, j = _amount(data, j + 1)
        if data[j] != _CLOSE_LIST or first == 0 or np.isnan(first + second):
            return -1 - i, count
        price[count], size[count] = first, second
        i, count = _spaces(data, j + 1), count + 1
        if data[i] != _COMMA:
            return (i + 1 if data[i] == _CLOSE_LIST else -1 - i), count
        i += 1


@inlined
def _column_of(key: int) -> int:
    slot = key % _SLOTS
    while _KEY_TABLE[slot, 0] != key and _KEY_TABLE[slot, 0] != MISSING:
        slot = (slot + 1) % _SLOTS
    return _KEY_TABLE[slot, 1]


@kernel
def _scalar(data: np.ndarray, i: int, column: int, out: Scanned, row: int) -> int:
    """Keep a string, number or word if `column` takes it. Gives the position after it, or -1."""
    if column >= PRICE:
        out.trade[row, column - PRICE] = _amount(data, i)[0]
    if data[i] == _QUOTE:
        value, end = _string(data, i + 1)
        if TOPIC <= column < BIDS:
            out.fields[row, column], out.fields[row, column + 1] = value, i
        return end
    if _is_digit(data[i]) or data[i] == _MINUS:
        value, end = _number(data, i)
        if 0 <= column < TOPIC or column == ASKS:
            out.fields[row, AGGREGATE_ID if column == ASKS else column] = value
        return end
    if (column == MAKER or column == BEST_MATCH) and (data[i] == _LOWER_T or data[i] == _LOWER_F):
        out.fields[row, column] = data[i] == _LOWER_T
    return _word(data, i)


@kernel
def _object(data: np.ndarray, i: int, out: Scanned, row: int, count: int) -> tuple[int, int, int]:
    """One JSON object, validated whole. Keys count in it and in its own objects. Gives fault, position, levels."""
    depth, lists = 0, 0  # bit 0 of `lists` says whether the innermost container is a list
    column = MISSING
    while True:
        i = _spaces(data, i)
        start, opened = i, False
        if data[i] == _OPEN_LIST and (column == BIDS or column == ASKS):
            out.fields[row, column] = count
            i, count = _levels(data, i + 1, out.price, out.size, count)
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
        i = _spaces(data, i)
        while data[i] == (_CLOSE_LIST if lists & 1 else _CLOSE_OBJECT):
            i, depth, lists, opened = _spaces(data, i + 1), depth - 1, lists >> 1, False
            if depth == 0:
                return OK, i, count
        if not opened:
            if data[i] != _COMMA:
                return NOT_JSON, i, count
            i = _spaces(data, i + 1)
        column, start = MISSING, i
        if not lists & 1:
            key, i = _string(data, i + 1) if data[i] == _QUOTE else (MISSING, -1)
            if i < 0 or data[_spaces(data, i)] != _COLON:
                return NOT_JSON, start, count
            i = _spaces(data, i) + 1
            column = _column_of(key) if depth <= 2 and lists == 0 else MISSING
            if column != MISSING and out.fields[row, column] != MISSING:
                return REPEATED_KEY, start, count


@kernel
def scan_lines(data: np.ndarray, i: int, line: int, out: Scanned) -> tuple[int, int, int, int, int]:
    """Scan lines of `[receive time] {JSON}` from position `i`, until the data ends or `out.fields` is full.

    `out.price` and `out.size` need room for a level in every five bytes.
    Gives the fault, the position and line reached, and the rows and levels filled.
    """
    rows = count = 0
    while i < len(data) and rows < len(out.fields):
        i = _spaces(data, i)
        if data[i] != _FEED:
            for column in range(COLUMNS):
                out.fields[rows, column] = MISSING
            out.trade[rows, 0] = out.trade[rows, 1] = np.nan
            if _is_digit(data[i]):
                out.fields[rows, RECEIVED], end = _number(data, i)
                if out.fields[rows, RECEIVED] == MISSING:
                    return NOT_JSON, i, line, rows, count
                i = _spaces(data, end)
            out.fields[rows, LINE], out.fields[rows, START] = line, i
            if data[i] != _OPEN_OBJECT:
                return NOT_JSON, i, line, rows, count
            fault, i, count = _object(data, i, out, rows, count)
            if fault != OK or data[i] != _FEED:
                return max(fault, NOT_JSON), i, line, rows, count
            rows += 1
        i, line = i + 1, line + 1
    return OK, i, line, rows, count
