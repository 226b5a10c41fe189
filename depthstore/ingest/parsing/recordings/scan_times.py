"""Scanning a time: a count since 1970, whose unit its length shows, or ISO 8601."""

import numpy as np
from numba import uint64

from depthstore.book.compiled import inlined, inner
from depthstore.ingest.parsing.scan_numbers import is_digit

NOT_A_TIME = -2
NO_ZONE = 1 << 60
"""Added to a time that states no offset."""
EARLIEST, LATEST = 10**15, 4_102_444_800 * 10**6
"""2001 and 2100, in microseconds."""
_ZERO, _POINT, _COMMA, _MINUS, _PLUS, _COLON, _SPACE, _UPPER_T, _UPPER_Z, _QUOTE = b'0.,-+: TZ"'
_SHAPE = np.frombuffer(b"0000-00-00T00:00:00", np.uint8)
_DAYS_BEFORE = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_POWERS = 10 ** np.arange(17)


@inlined
def _digits(data: np.ndarray, i: int, value: int, room: int) -> tuple[int, int, int]:
    """Append up to `room` digits to `value`, and drop the rest. Return it, the room left and their end."""
    while is_digit(data[uint64(i)]):
        if room:
            value, room = value * 10 + (data[uint64(i)] - _ZERO), room - 1
        i += 1
    return value, room, i


@inner
def instant(data: np.ndarray, start: int) -> tuple[int, int]:
    """Microseconds, rounded down, or NOT_A_TIME; and the position reached."""
    value, room, i = _digits(data, start, 0, 16)
    whole = i - start
    if whole == 4 and data[i] == _MINUS:
        return _iso(data, start)
    if data[i] == _POINT and is_digit(data[i + 1]):
        value, room, i = _digits(data, i + 1, value, room)
    value *= _POWERS[room]
    is_count = 10 <= whole <= 19 and whole % 3 == 1 and data[i] | 32 != ord("e")
    return (value if is_count and EARLIEST <= value < LATEST else NOT_A_TIME), i


@inlined
def time_value(data: np.ndarray, i: int) -> tuple[int, int]:
    """A time that is a JSON number or string, and its end; or NOT_A_TIME and -1."""
    quoted = data[uint64(i)] == _QUOTE
    value, end = instant(data, i + quoted)
    if value < 0 or quoted != (data[uint64(end)] == _QUOTE) or not (quoted or data[i + 4] != _MINUS):
        return NOT_A_TIME, -1
    return value, end + quoted


@inlined
def _pair(data: np.ndarray, i: int) -> int:
    return (data[uint64(i)] - _ZERO) * 10 + (data[uint64(i + 1)] - _ZERO)


@inner
def _iso(data: np.ndarray, i: int) -> tuple[int, int]:
    for j in range(len(_SHAPE)):
        byte, wanted = data[uint64(i + j)], _SHAPE[j]
        if not (is_digit(byte) if wanted == _ZERO else byte == wanted or (j == 10 and byte == _SPACE)):
            return NOT_A_TIME, i + j
    year, month, day = _pair(data, i) * 100 + _pair(data, i + 2), _pair(data, i + 5), _pair(data, i + 8)
    hour, minute, second = _pair(data, i + 11), _pair(data, i + 14), _pair(data, i + 17)
    fraction, room, i = 0, 6, i + len(_SHAPE)
    if (data[i] == _POINT or data[i] == _COMMA) and is_digit(data[i + 1]):
        fraction, room, i = _digits(data, i + 1, 0, room)
    offset, i = _offset(data, i)
    if not (2001 <= year < 2100 and 1 <= month <= 12 and hour < 24 and minute < 60 and second < 60):
        return NOT_A_TIME, i
    leap = year % 4 == 0
    if not 1 <= day <= _DAYS_BEFORE[month] - _DAYS_BEFORE[month - 1] + (leap and month == 2):
        return NOT_A_TIME, i
    days = (year - 1970) * 365 + (year - 1969) // 4 + _DAYS_BEFORE[month - 1] + (leap and month > 2) + day - 1
    seconds = ((days * 24 + hour) * 60 + minute) * 60 + second
    return seconds * 10**6 + fraction * _POWERS[room] + offset, i


@inlined
def _offset(data: np.ndarray, start: int) -> tuple[int, int]:
    """What to add for `Z`, `+08`, `+0800`, `+08:00` or no zone, and its end."""
    if data[start] == _UPPER_Z:
        return 0, start + 1
    if not ((data[start] == _PLUS or data[start] == _MINUS) and is_digit(data[start + 1])):
        return NO_ZONE, start
    clock, room, i = _digits(data, start + 1, 0, 4)
    if room == 2 and data[i] == _COLON and is_digit(data[i + 1]):
        clock, room, i = _digits(data, i + 1, clock, room)
    if room % 2:
        return NO_ZONE, start
    clock *= _POWERS[room]
    return (clock // 100 * 60 + clock % 100) * (-60_000_000 if data[start] == _PLUS else 60_000_000), i
