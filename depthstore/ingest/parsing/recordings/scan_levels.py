"""Scanning a JSON list of levels into dictionary codes.

Most prices and sizes have been seen a moment before. So a text is first looked up by its bytes, which takes no
branch on its length, and is parsed only if it is new.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from depthstore.book.bits import trailing_zeros
from depthstore.book.compiled import inlined, inner
from depthstore.ingest.parsing.recordings.scan_text import (
    CLOSE_LIST,
    CLOSE_OBJECT,
    COMMA,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    hash_of,
    key,
    scalar_end,
    string,
)
from depthstore.ingest.parsing.recordings.scan_times import time_value
from depthstore.ingest.parsing.scan_numbers import MISSING, amount, decimal, is_digit, spaces
from depthstore.ingest.parsing.vectors import WINDOW, quotes_at, word_at

_BETWEEN, _AFTER_SIZE, _TO_NEXT = (int.from_bytes(each, "little") for each in (b'","', b'"]', b'"],["'))
_BID, _OFFER = hash_of("bid"), hash_of("offer")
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


class Levels(NamedTuple):
    price: Amounts
    size: Amounts
    is_ask: np.ndarray  # filled only where levels name their side
    latest: np.ndarray  # one element: the latest time of a level since it was reset


class Form(NamedTuple):
    """How a level is written: hashes of an object's keys, which are MISSING for a list, and as in `Keys`."""

    price: int
    size: int
    side: int
    time: int
    extras: bool
    padding: bool


def new_levels(room: int) -> Levels:
    return Levels(_new_amounts(room), _new_amounts(room), np.empty(room, np.bool_), np.empty(1, np.int64))


def _new_amounts(room: int) -> Amounts:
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
def _code_of_value(amounts: Amounts, value: float) -> int:
    slot = np.float64(value).view(np.uint64) * _MIXERS[0] >> uint64(64 - _SLOT_BITS)
    code = int64(amounts.slots[slot])
    if code >= amounts.filled[0] or amounts.distinct[code] != value:
        amounts.slots[slot] = code = _add(amounts, value, uint64(0), uint64(0))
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
def _tight_levels(data: np.ndarray, i: int, out: Levels, count: int, extras: bool) -> tuple[int, int]:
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
        length = end - middle - 3
        if extras:
            end = _after_counts(data, i + end) - i
            quotes = quotes_at(data, min(i + end + 5, last))
        else:
            # Find the next level's quotes in this window, so that it does not wait for another load.
            quotes = quotes_at(data, i) >> uint64(end + 5)
        between, after = int64(word_at(data, i + middle)), int64(word_at(data, i + end))
        if between & 0xFFFFFF != _BETWEEN or after & 0xFFFF != _AFTER_SIZE:
            break
        first = _code_of(data, i, middle, out.price, False)
        if first < 0:
            break
        second = _code_of(data, i + middle + 3, length, out.size, True)
        if second < 0:
            break
        out.price.codes[uint64(count)], out.size.codes[uint64(count)] = first, second
        closed, i, count = i + end + 1, i + end + 5, count + 1
        if after & 0xFFFFFFFFFF != _TO_NEXT:
            break
    return closed, count


@inlined
def _after_counts(data: np.ndarray, i: int) -> int:
    """From a size's closing quote, pass up to two quoted counts of up to four digits. Return the last quote."""
    for _ in range(2):
        text = int64(word_at(data, i))
        if text & 0xFFFFFF != _BETWEEN:
            break
        length = 3
        while length < 7 and is_digit(text >> 8 * length & 255):
            length += 1
        if text >> 8 * length & 255 != QUOTE:
            break
        i += length
    return i


@inner
def _listed(data: np.ndarray, i: int, out: Levels, extras: bool) -> tuple[float, float, int]:
    """Scan a level from after its `[`. Return its price, its size and its `]`, which is -1 for a fault."""
    price, i = amount(data, i)
    if data[i] != COMMA:
        return price, price, -1
    size, i = amount(data, i + 1)
    while extras and data[i] == COMMA:
        start = spaces(data, i + 1)
        time, i = time_value(data, start)
        out.latest[0] = max(out.latest[0], time)
        i = scalar_end(data, start) if i < 0 else i
        if i < 0:
            return price, size, -1
        i = spaces(data, i)
    return price, size, (i if data[i] == CLOSE_LIST else -1)


@inner
def _keyed(data: np.ndarray, i: int, out: Levels, count: int, form: Form) -> tuple[float, float, int]:
    """The same for a level that is an object, from its `{`."""
    price = size = np.nan
    has_side = form.side == MISSING
    while True:
        name, i = key(data, spaces(data, i + 1))
        if i < 0:
            break
        if name == form.price and np.isnan(price):
            price, i = amount(data, i)
            i = -1 if np.isnan(price) else i
        elif name == form.size and np.isnan(size):
            size, i = amount(data, i)
            i = -1 if np.isnan(size) else i
        elif name == form.side and data[i] == QUOTE:
            side, i = string(data, i + 1)
            out.is_ask[count], has_side = side == _OFFER, side == _OFFER or side == _BID
        elif name == form.time:
            time, i = time_value(data, start := i)
            out.latest[0] = max(out.latest[0], time)
            i = scalar_end(data, start) if i < 0 else i
        else:
            i = -1 if name == form.price or name == form.size else scalar_end(data, i)
        if i < 0:
            break
        i = spaces(data, i)
        if data[i] != COMMA:
            return price, size, (i if data[i] == CLOSE_OBJECT and has_side else -1)
    return price, size, -1


@inner
def levels(data: np.ndarray, i: int, out: Levels, count: int, form: Form) -> tuple[int, int]:
    """Scan a list of levels from after its `[`. Return its end, which is -1 for a fault, and the count."""
    i, is_list = spaces(data, i), form.price == MISSING
    if data[i] == CLOSE_LIST:
        return i + 1, count
    while True:
        i, before = spaces(data, i), count
        if data[i] != (OPEN_LIST if is_list else OPEN_OBJECT):
            return -1, count
        if is_list and data[i + 1] == QUOTE:
            end, count = _tight_levels(data, i + 2, out, count, form.extras)
        if count == before:
            if is_list:
                price, size, end = _listed(data, i + 1, out, form.extras)
            else:
                price, size, end = _keyed(data, i, out, count, form)
            if end < 0 or np.isnan(price + size) or (price == 0 and not (form.padding and size == 0)):
                return -1, count
            if price:
                out.price.codes[count] = _code_of_value(out.price, price)
                out.size.codes[count] = _code_of_value(out.size, size)
                count += 1
        i = spaces(data, end + 1)
        if data[i] != COMMA:
            return (i + 1 if data[i] == CLOSE_LIST else -1), count
        i += 1
