"""Scanning JSON strings and literals. Like the number parsers, they stop at a line feed."""

import numpy as np
from numba import uint64

from depthstore.book.compiled import inlined, inner
from depthstore.ingest.parsing.scan_numbers import MISSING, is_digit, number, spaces

FEED, SPACE, QUOTE, COMMA, COLON, BACKSLASH = b'\n ",:\\'
OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT, MINUS = b"[]{}-"
LOWER_U, LOWER_T, LOWER_F = b"utf"
_ESCAPES = np.frombuffer(b'"\\/bfnrt', np.uint8)
_WORDS = np.frombuffer(b"true\0\0false\0null\0\0", np.uint8).reshape(3, 6)
_HASH_BASE, _HASH_MASK = 1_000_003, (1 << 62) - 1


def hash_of(text: str) -> int:
    value = 0
    for byte in text.encode():
        value = (value * _HASH_BASE + byte) & _HASH_MASK
    return value


@inlined
def string(data: np.ndarray, i: int) -> tuple[int, int]:
    """Scan a string from after its opening quote. Return its hash and its end, which is -1 if invalid."""
    value = 0
    while data[uint64(i)] != QUOTE:
        if data[uint64(i)] < SPACE:
            return MISSING, -1
        if data[uint64(i)] == BACKSLASH:
            if not _is_escape(data, i + 1):
                return MISSING, -1
            value, i = value * _HASH_BASE + BACKSLASH, i + 1
        value, i = value * _HASH_BASE + data[uint64(i)], i + 1
    return value & _HASH_MASK, i + 1


@inner
def _is_escape(data: np.ndarray, i: int) -> bool:
    for byte in _ESCAPES:
        if data[i] == byte:
            return True
    if data[i] != LOWER_U:
        return False
    j = i + 1
    while j < i + 5 and (is_digit(data[j]) or LOWER_F - 5 <= data[j] | 32 <= LOWER_F):
        j += 1
    return j == i + 5


@inlined
def key(data: np.ndarray, i: int) -> tuple[int, int]:
    """Scan a key and its colon. Return its hash and the start of its value, which is -1 if invalid."""
    if data[uint64(i)] != QUOTE:
        return MISSING, -1
    value, i = string(data, i + 1)
    if i < 0:
        return MISSING, -1
    i = spaces(data, i)
    return (value, spaces(data, i + 1)) if data[uint64(i)] == COLON else (MISSING, -1)


@inner
def word(data: np.ndarray, i: int) -> int:
    """The end of `true`, `false` or `null`, or -1."""
    which = 0 if data[i] == LOWER_T else 1 if data[i] == LOWER_F else 2
    for j in range(6):
        if _WORDS[which, j] == 0:
            return i + j
        if data[i + j] != _WORDS[which, j]:
            break
    return -1


@inner
def scalar_end(data: np.ndarray, i: int) -> int:
    """The end of a string, number or literal, or -1."""
    if data[i] == QUOTE:
        return string(data, i + 1)[1]
    return number(data, i)[1] if is_digit(data[i]) or data[i] == MINUS else word(data, i)
