"""The CRC-32 that OKX and Kraken send of the top of their books.

Both hash the text of each number, which a float does not keep. So a number is printed with the decimals that it
needs, padded with zeros to a least count for prices and another for sizes. The two counts are found by trying
them against a checksum, and are tried first on the next one.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from depthstore.book.compiled import inlined, inner
from depthstore.book.messages import Rule

MATCH, MISMATCH, CANNOT_TELL = range(3)
OKX_LEVELS, KRAKEN_LEVELS = 25, 10
_MOST_PADDING, _MOST_DECIMALS = 12, 18
_POWERS = 10.0 ** np.arange(_MOST_DECIMALS + 1)
_EXACT = 2.0**52
"""Below this, a count of a number's last decimal place has a float of its own."""
_ZERO, _POINT, _COLON = b"0.:"
_TEN, _BYTE, _EIGHT = np.uint64(10), np.uint64(255), np.uint64(8)
_PRICE, _SIZE, _SEARCHED = range(3)


def _crc_table() -> np.ndarray:
    table = np.arange(256, dtype=np.uint64)
    for _ in range(8):
        table = table >> np.uint64(1) ^ np.uint64(0xEDB88320) * (table & np.uint64(1))
    return table


_CRC = _crc_table()


class Checker(NamedTuple):
    """What a check works in."""

    top: np.ndarray  # (side, level, price or size); a size of zero where there is no level
    padding: np.ndarray  # the least decimals of a price and of a size, and whether they have been looked for
    text: np.ndarray


def new_checker() -> Checker:
    room = 4 * OKX_LEVELS * (2 * _MOST_DECIMALS + 4)
    return Checker(np.zeros((2, OKX_LEVELS, 2)), np.zeros(3, np.int64), np.empty(room, np.uint8))


@inlined
def _decimals(value: float) -> int:
    """The fewest that give this float."""
    count = 0
    while count < _MOST_DECIMALS and np.rint(value * _POWERS[count]) / _POWERS[count] != value:
        count += 1
    return count


@inlined
def _print_digits(number: np.uint64, least: int, text: np.ndarray, at: int) -> int:
    """With zeros in front to make `least` digits. Return the place after them."""
    count = least
    while count <= _MOST_DECIMALS and number >= uint64(_POWERS[count]):
        count += 1
    for place in range(at + count - 1, at - 1, -1):
        text[uint64(place)], number = uint64(_ZERO) + number % _TEN, number // _TEN
    return at + count


@inner
def _print(value: float, padding: int, with_point: bool, text: np.ndarray, at: int) -> int:
    """Without its point, a number has no leading zeros either."""
    decimals, whole = _decimals(value), np.floor(value)
    at = _print_digits(uint64(min(whole, _POWERS[-1])), int64(with_point), text, at)
    if with_point and max(decimals, padding):
        text[at], at = _POINT, at + 1
    fraction = uint64(np.rint((value - whole) * _POWERS[decimals]))
    at = _print_digits(fraction, decimals if with_point or whole else 0, text, at)
    for _ in range(decimals, padding):
        text[at], at = _ZERO, at + 1
    return at


@inner
def _crc(checker: Checker, rule: int, price_padding: int, size_padding: int) -> int:
    """OKX joins bids and asks in turn with colons. Kraken runs the asks and then the bids together."""
    top, text, is_okx, at = checker.top, checker.text, rule == Rule.OKX, 0
    for k in range(2 * (OKX_LEVELS if is_okx else KRAKEN_LEVELS)):
        side, level = (k % 2, k // 2) if is_okx else (1 - k // KRAKEN_LEVELS, k % KRAKEN_LEVELS)
        for field in range(2 if top[side, level, _SIZE] else 0):
            if is_okx and at:
                text[at], at = _COLON, at + 1
            at = _print(top[side, level, field], size_padding if field else price_padding, is_okx, text, at)
    crc = uint64(0xFFFFFFFF)
    for place in range(at):
        crc = _CRC[(crc ^ uint64(text[uint64(place)])) & _BYTE] ^ (crc >> _EIGHT)
    return int64(crc ^ uint64(0xFFFFFFFF))


@inner
def _has_lost_digits(top: np.ndarray) -> bool:
    """Whether the largest price or size, at the finest decimals among its kind, is more than a float keeps."""
    for field in range(2):
        largest, decimals = 0.0, 0
        for side in range(2):
            for level in range(OKX_LEVELS):
                if top[side, level, _SIZE]:
                    value = top[side, level, field]
                    largest, decimals = max(largest, value), max(decimals, _decimals(value))
        if largest * _POWERS[decimals] >= _EXACT:
            return True
    return False


@inner
def check(checker: Checker, rule: int, checksum: int) -> int:
    """Compare the levels in `checker.top` with the exchange's checksum."""
    padding = checker.padding
    if _crc(checker, rule, padding[_PRICE], padding[_SIZE]) == checksum:
        return MATCH
    is_doubtful = _has_lost_digits(checker.top)
    if not (is_doubtful and padding[_SEARCHED]):
        padding[_SEARCHED] = True
        for price in range(_MOST_PADDING + 1):
            for size in range(_MOST_PADDING + 1):
                if _crc(checker, rule, price, size) == checksum:
                    padding[_PRICE], padding[_SIZE] = price, size
                    return MATCH
    return CANNOT_TELL if is_doubtful else MISMATCH
