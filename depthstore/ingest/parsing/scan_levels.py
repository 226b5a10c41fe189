"""Scanning a JSON list of `[price, size]` into dictionary codes.

Most prices and sizes have been seen a moment before. So a text is first looked up by its bytes, which takes no
branch on its length, and is parsed only if it is new.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from depthstore.book.compiled import inlined, inner
from depthstore.ingest.parsing.scan_numbers import amount, decimal, spaces
from depthstore.ingest.parsing.vectors import WINDOW, quotes_at, word_at

_QUOTE, _COMMA, _OPEN_LIST, _CLOSE_LIST = b'",[]'
_AFTER_PRICE, _AFTER_SIZE, _TO_NEXT = (int.from_bytes(each, "little") for each in (b'","', b'"]', b'"],["'))
_TEXT_BYTES = 16
_UP_TO_QUOTE = (255 * np.tri(_TEXT_BYTES, dtype=np.uint8)).view(np.uint64)
"""For each length, a mask of two words that covers a text and its closing quote."""
_SLOT_BITS = 16
_MIXERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
_ONE = np.uint64(1)


class Amounts(NamedTuple):
    """The prices or the sizes of all levels. A value can stand in `distinct` more than once."""

    codes: np.ndarray
    distinct: np.ndarray
    filled: np.ndarray  # one element: the number of entries of `distinct` in use
    texts: np.ndarray  # two words for each of `distinct`; zero if it was not looked up
    slots: np.ndarray  # the latest code of a text with this hash


def new_amounts(room: int) -> Amounts:
    texts, slots = np.empty(2 * room, np.uint64), np.empty(1 << _SLOT_BITS, np.uint32)
    return Amounts(np.empty(room, np.uint32), np.empty(room), np.empty(1, np.int64), texts, slots)


@inlined
def forget(amounts: Amounts) -> None:
    amounts.filled[0] = amounts.texts[0] = amounts.texts[1] = 0
    for slot in range(len(amounts.slots)):
        amounts.slots[slot] = 0


@inlined
def _add(amounts: Amounts, value: float, low: np.uint64, high: np.uint64) -> int:
    code = amounts.filled[0]
    amounts.distinct[code], amounts.texts[2 * code], amounts.texts[2 * code + 1] = value, low, high
    amounts.filled[0] = code + 1
    return code


@inlined
def _code_of(data: np.ndarray, i: int, length: int, amounts: Amounts, may_be_zero: bool) -> int:
    """Return the code of a quoted decimal shorter than `_TEXT_BYTES`, or -1 if it is not a decimal."""
    low = word_at(data, i) & _UP_TO_QUOTE[uint64(length), 0]
    high = word_at(data, i + 8) & _UP_TO_QUOTE[uint64(length), 1]
    slot = (low * _MIXERS[0] + high * _MIXERS[1]) >> uint64(64 - _SLOT_BITS)
    place = uint64(amounts.slots[slot]) << _ONE
    if amounts.texts[place] == low and amounts.texts[place + _ONE] == high:
        return int64(place >> _ONE)
    value, end = decimal(data, i)
    if end != i + length or np.isnan(value) or not (value or may_be_zero):
        return -1
    amounts.slots[slot] = code = _add(amounts, value, low, high)
    return code


@inlined
def _tight_levels(data: np.ndarray, i: int, price: Amounts, size: Amounts, count: int) -> tuple[int, int]:
    """The fast path for levels without spaces, `["1.5","2"],`, starting at a price's first digit.

    Return the position of the last level's closing bracket, and the count of levels. It may load bytes past a
    line feed, but never consumes one.
    """
    closed, last = i, len(data) - WINDOW
    quotes = quotes_at(data, i) if i <= last else uint64(0)
    while i <= last:
        later = quotes & quotes - _ONE
        middle, end = int64(trailing_zeros(quotes)), int64(trailing_zeros(later & later - _ONE))
        if middle >= _TEXT_BYTES or uint64(end - middle - 3) >= uint64(_TEXT_BYTES):
            break
        # Find the next level's quotes in this window, so that it does not wait for another load.
        quotes = quotes_at(data, i) >> uint64(end + 5)
        between, after = int64(word_at(data, i + middle)), int64(word_at(data, i + end))
        if between & 0xFFFFFF != _AFTER_PRICE or after & 0xFFFF != _AFTER_SIZE:
            break
        first = _code_of(data, i, middle, price, False)
        if first < 0:
            break
        second = _code_of(data, i + middle + 3, end - middle - 3, size, True)
        if second < 0:
            break
        price.codes[uint64(count)], size.codes[uint64(count)] = first, second
        closed, i, count = i + end + 1, i + end + 5, count + 1
        if after & 0xFFFFFFFFFF != _TO_NEXT:
            break
    return closed, count


@inner
def levels(data: np.ndarray, i: int, price: Amounts, size: Amounts, count: int) -> tuple[int, int]:
    """Scan a list of levels from after its `[`. Return its end (`-1 - position` for a fault) and the count."""
    i = spaces(data, i)
    if data[i] == _CLOSE_LIST:
        return i + 1, count
    while True:
        i, before = spaces(data, i), count
        if data[i] != _OPEN_LIST:
            return -1 - i, count
        if data[i + 1] == _QUOTE:
            j, count = _tight_levels(data, i + 2, price, size, count)
        if count == before:
            first, j = amount(data, i + 1)
            if data[j] != _COMMA:
                return -1 - i, count
            second, j = amount(data, j + 1)
            if data[j] != _CLOSE_LIST or first == 0 or np.isnan(first + second):
                return -1 - i, count
            price.codes[count] = _add(price, first, uint64(0), uint64(0))
            size.codes[count] = _add(size, second, uint64(0), uint64(0))
            count += 1
        i = spaces(data, j + 1)
        if data[i] != _COMMA:
            return (i + 1 if data[i] == _CLOSE_LIST else -1 - i), count
        i += 1
