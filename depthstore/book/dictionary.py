"""Dictionary coding. A stretch of a stream has a million levels but few distinct prices and sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import uint64

from depthstore.book.compiled import inlined, kernel

_FIRST_ROOM = 1 << 12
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
    done, room = 0, _FIRST_ROOM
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


def run_lengths(codes: np.ndarray, distinct: int, repeats: np.ndarray) -> np.ndarray:
    """Encode `repeats[i]` copies of each `codes[i]` as runs, in Parquet's RLE_DICTIONARY encoding."""
    out = np.empty(1 + 14 * len(codes), np.uint8)
    out[0] = _width(distinct)
    return out[: _runs(codes.astype(np.int64), repeats.astype(np.int64), out)]


def bit_packed(codes: np.ndarray, distinct: int) -> np.ndarray:
    """Bit-pack the codes, in Parquet's RLE_DICTIONARY encoding."""
    width, groups = _width(distinct), (len(codes) + 7) // 8
    out = np.zeros(24 + groups * width, np.uint8)
    out[0] = width
    start = _varint(groups << 1 | 1, out, 1) if groups else 1
    _pack(codes, width, out[start : start + (groups * width // 4 + 2) * 4].view("<u4"))
    return out[: start + groups * width]


def _width(distinct: int) -> int:
    return max(distinct - 1, 1).bit_length()


@kernel
def _varint(value: int, out: np.ndarray, at: int) -> int:
    while value:
        out[at] = value & 127 | (128 if value > 127 else 0)
        value, at = value >> 7, at + 1
    return at


@kernel
def _runs(codes: np.ndarray, repeats: np.ndarray, out: np.ndarray) -> int:
    at = 1
    for i in range(len(codes)):
        at = _varint(repeats[i] << 1, out, at)
        for byte in range((out[0] + 7) // 8 if repeats[i] else 0):
            out[at] = codes[i] >> 8 * byte & 255
            at += 1
    return at


@kernel
def _pack(codes: np.ndarray, width: int, words: np.ndarray) -> None:
    held, bits, word = uint64(0), uint64(0), uint64(0)
    pairs = len(codes) // 2 if width <= 16 else 0
    for i in range(pairs):
        pair = uint64(codes[uint64(2 * i)]) | uint64(codes[uint64(2 * i + 1)]) << uint64(width)
        held, bits, word = _put(pair, 2 * width, words, held, bits, word)
    for i in range(2 * pairs, len(codes)):
        held, bits, word = _put(uint64(codes[uint64(i)]), width, words, held, bits, word)
    words[word] = held


@inlined
def _put(
    value: np.uint64, width: int, words: np.ndarray, held: np.uint64, bits: np.uint64, word: np.uint64
) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Append up to 32 bits to the bit buffer `held`, which has fewer than 32."""
    held |= value << bits
    bits += uint64(width)
    words[word] = held
    full = bits & uint64(32)
    return held >> full, bits - full, word + (full >> uint64(5))
