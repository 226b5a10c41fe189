"""Number parsers for the scanners. They stay in bounds by stopping at the line feed that ends every block."""

import numpy as np
from numba import int64, uint64

from depthstore.book.compiled import inlined, inner

MISSING = -1
_MINUS, _PLUS, _POINT, _ZERO, _NINE, _LOWER_E, _UPPER_E = b"-+.09eE"
_POWERS = 10.0 ** np.arange(23)
_TAB, _RETURN, _SPACE, _QUOTE = b'\t\r "'
_ONE = np.uint64(1)


@inlined
def is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _NINE


@inlined
def decimal(data: np.ndarray, start: int) -> tuple[float, int]:
    """An unsigned decimal and the position after it; NaN if there is none.

    A whole number under 2**53 and a power of ten up to 1e22 are both exact, so their quotient is the nearest
    double, as `float` gives. Any other decimal is returned as `-1 - start`, for Python to parse.
    """
    i, mantissa, places = uint64(start), 0, 0
    while is_digit(data[i]):
        mantissa = mantissa * 10 + (data[i] - _ZERO)
        i += _ONE
    digits = int64(i) - start
    if digits == 0:
        return np.nan, start
    if data[i] == _POINT:
        i += _ONE
        while is_digit(data[i]):
            mantissa = mantissa * 10 + (data[i] - _ZERO)
            i += _ONE
        places = int64(i) - start - digits - 1
        if places == 0:
            return np.nan, start
    if digits + places <= 15 and data[i] | 32 != _LOWER_E:
        return mantissa / _POWERS[uint64(places)], int64(i)
    return _long_decimal(data, start, int64(i), places)


@inner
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


@inlined
def _digits(data: np.ndarray, i: int) -> int:
    """The position after one or more digits, or -1."""
    if not is_digit(data[i]):
        return -1
    while is_digit(data[i]):
        i += 1
    return i


@inlined
def _exponent(data: np.ndarray, i: int) -> int:
    if data[i] != _LOWER_E and data[i] != _UPPER_E:
        return i
    return _digits(data, i + 2 if data[i + 1] == _PLUS or data[i + 1] == _MINUS else i + 1)


@inlined
def number(data: np.ndarray, start: int) -> tuple[int, int]:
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
def spaces(data: np.ndarray, i: int) -> int:
    while data[uint64(i)] == _SPACE or data[uint64(i)] == _TAB or data[uint64(i)] == _RETURN:
        i += 1
    return i


@inner
def amount(data: np.ndarray, i: int) -> tuple[float, int]:
    """A price or size, quoted or bare, and the position after the spaces that follow it."""
    i = spaces(data, i)
    if data[i] != _QUOTE:
        value, end = decimal(data, i)
        return (value if number(data, i)[1] == end else np.nan), spaces(data, end)
    value, i = decimal(data, i + 1)
    return (value, spaces(data, i + 1)) if data[i] == _QUOTE else (np.nan, i)
