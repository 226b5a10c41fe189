"""Dictionary coding. A stretch of a stream has a million levels but few distinct prices and sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import uint64

from depthstore.book.compiled import inlined, kernel

_FIRST_ROOM = 1 << 13
_SHORT_CODES = 1 << 16


class Coded(NamedTuple):
    distinct: np.ndarray
    codes: np.ndarray

    def values(self) -> np.ndarray:
        out = np.empty(len(self.codes), self.distinct.dtype)
        _gather(self.distinct, self.codes, out)
        return out

    def at(self, places: slice | np.ndarray) -> Coded:
        return Coded(self.distinct, self.codes[places])

    def sorted(self) -> Coded:
        """The same values, with codes that rise with their bits."""
        bits, ranks = np.unique(self.distinct.view(np.uint64), return_inverse=True)
        return Coded(
            bits.view(self.distinct.dtype), Coded(ranks.astype(self.codes.dtype), self.codes).values()
        )

    @staticmethod
    def join(parts: Sequence[Coded]) -> Coded:
        """Concatenate coded arrays, hashing only their dictionaries."""
        distinct, renumbered = code(np.concatenate([part.distinct for part in parts]))
        codes, known, done = np.empty(sum(len(part.codes) for part in parts), renumbered.dtype), 0, 0
        for part in parts:
            _gather(renumbered[known:], part.codes, codes[done:])
            known, done = known + len(part.distinct), done + len(part.codes)
        return Coded(distinct, codes)


def narrow(distinct: np.ndarray, codes: np.ndarray) -> Coded:
    """Copy the arrays, with 16-bit codes if they fit."""
    return Coded(distinct.copy(), codes.astype(np.uint16 if len(distinct) <= _SHORT_CODES else np.uint32))


def code(values: np.ndarray) -> Coded:
    """Code 64-bit values by their bits, numbering them in order of appearance."""
    bits = np.ascontiguousarray(values).view(np.uint64)
    codes, distinct = np.empty(len(bits), np.uint16), np.empty(0, np.uint64)
    done, room = 0, min(_FIRST_ROOM, 1 << len(bits).bit_length())
    while done < len(bits):
        codes = codes if room <= _SHORT_CODES else codes.astype(np.uint32, copy=False)
        known, distinct = distinct, np.empty(room, np.uint64)
        distinct[: len(known)] = known
        done, count = _code(bits, done, distinct, len(known), np.zeros(8 * room, np.uint32), codes)
        distinct, room = distinct[:count], 4 * room
    return Coded(distinct.view(values.dtype), codes)


@inlined
def _slot_of(value: np.uint64, distinct: np.ndarray, slots: np.ndarray) -> np.uint64:
    """Find a value's slot in the hash table, or the free slot for it. A slot holds its code plus one."""
    mask = uint64(len(slots) - 1)
    slot = ((value ^ (value >> uint64(32))) * uint64(0x9E3779B97F4A7C15) >> uint64(32)) & mask
    while slots[slot] and distinct[uint64(slots[slot] - 1)] != value:
        slot = (slot + uint64(1)) & mask
    return slot


@kernel
def _code(
    bits: np.ndarray, start: int, distinct: np.ndarray, count: int, slots: np.ndarray, codes: np.ndarray
) -> tuple[int, int]:
    """Code from `start` until the values end or `distinct` is full. Return the index reached and its length."""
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


@kernel
def _gather(distinct: np.ndarray, codes: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(codes)):
        out[uint64(i)] = distinct[codes[uint64(i)]]
