"""Dictionary coding. A stretch of a stream has a million levels but few distinct prices and sizes."""

from typing import NamedTuple

import numpy as np
from numba import njit, uint64

_FIRST_ROOM = 1 << 12
_SHORT_CODES = 1 << 16


class Coded(NamedTuple):
    distinct: np.ndarray
    codes: np.ndarray

    def values(self) -> np.ndarray:
        out = np.empty(len(self.codes), self.distinct.dtype)
        _gather(self.distinct.view(np.uint64), self.codes, out.view(np.uint64))
        return out


def code(values: np.ndarray) -> Coded:
    """Code 64-bit values by their bits, numbering them in order of appearance."""
    bits = np.ascontiguousarray(values).view(np.uint64)
    codes, distinct = np.empty(len(bits), np.uint16), np.empty(0, np.uint64)
    done, room = 0, _FIRST_ROOM
    while done < len(bits):
        codes = codes if room <= _SHORT_CODES else codes.astype(np.uint32, copy=False)
        known, distinct = distinct, np.empty(room, np.uint64)
        distinct[: len(known)] = known
        done, count = _code(bits, done, distinct, len(known), np.zeros(8 * room, np.uint32), codes)
        distinct, room = distinct[:count], 4 * room
    return Coded(distinct.view(values.dtype), codes)


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _slot_of(value: np.uint64, distinct: np.ndarray, slots: np.ndarray) -> np.uint64:
    """Where a value is, or would go, in a table whose entries are one more than a code."""
    mask = uint64(len(slots) - 1)
    slot = ((value ^ (value >> uint64(32))) * uint64(0x9E3779B97F4A7C15) >> uint64(32)) & mask
    while slots[slot] and distinct[uint64(slots[slot] - 1)] != value:
        slot = (slot + uint64(1)) & mask
    return slot


@njit(cache=True, nogil=True, _nrt=False)
def _code(
    bits: np.ndarray, start: int, distinct: np.ndarray, count: int, slots: np.ndarray, codes: np.ndarray
) -> tuple[int, int]:
    """Go on from `start` until the values end or `distinct` is full. Gives the place reached and the count."""
    for known in range(count):
        slots[_slot_of(distinct[known], distinct, slots)] = known + 1
    for i in range(start, len(bits)):
        value = bits[uint64(i)]
        slot = _slot_of(value, distinct, slots)
        if not slots[slot]:
            if count == len(distinct):
                return i, count
            distinct[count] = value
            count += 1
            slots[slot] = count
        codes[uint64(i)] = slots[slot] - 1
    return len(bits), count


@njit(cache=True, nogil=True, _nrt=False)
def _gather(distinct: np.ndarray, codes: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(codes)):
        out[uint64(i)] = distinct[codes[uint64(i)]]


@njit(cache=True, nogil=True, _nrt=False)
def _runs(codes: np.ndarray, repeats: np.ndarray, width: int, out: np.ndarray) -> int:
    size = 0
    for i in range(len(codes)):
        header = repeats[i] << 1
        while header:
            out[size] = header & 127 | (128 if header > 127 else 0)
            header, size = header >> 7, size + 1
        for byte in range(width if repeats[i] else 0):
            out[size] = codes[i] >> 8 * byte & 255
            size += 1
    return size


def run_lengths(codes: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    """Each code with its count, as runs of Parquet's RLE encoding."""
    out = np.empty(len(codes) * (10 + codes.itemsize), np.uint8)
    return out[: _runs(codes.astype(np.int64), repeats.astype(np.int64), codes.itemsize, out)]
