"""Columns in Parquet's encodings, for our own pages. They are not in `lake`, as they need Numba."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numba import int64, uint64

from depthstore.book.bits import leading_zeros
from depthstore.book.compiled import inlined, inner, kernel
from depthstore.book.dictionary import code
from depthstore.lake.parquet.pages import Chunk

_BLOCK, _MINIBLOCKS, _MINIBLOCK = 128, 4, 32
"""How DELTA_BINARY_PACKED groups its values."""


def encoded(table: pa.Table) -> tuple[int, dict[str, Chunk]]:
    """The row count, and each column in the encoding that suits its type."""
    columns = zip(table.column_names, table.combine_chunks().columns, strict=True) if len(table) else ()
    return len(table), {name: _chunk(column.chunk(0)) for name, column in columns}


def _chunk(column: pa.Array) -> Chunk:
    valid = None
    if column.null_count:
        valid, column = column.is_valid().to_numpy(zero_copy_only=False), column.drop_null()
    if pa.types.is_string(column.type):
        texts = column.dictionary_encode()
        chunk = packed(texts.dictionary.to_pylist(), texts.indices.to_numpy().view(np.uint32))
    elif pa.types.is_float64(column.type):
        chunk = packed(*code(column.to_numpy()), whole_bytes=True)
    elif pa.types.is_boolean(column.type) or pa.types.is_int32(column.type) or not len(column):
        chunk = Chunk(column.to_numpy(zero_copy_only=False))
    else:
        chunk = differences(column.to_numpy().view(np.int64))
    return chunk._replace(valid=valid)


def runs(distinct: np.ndarray | Sequence[str], codes: np.ndarray, repeats: np.ndarray) -> Chunk:
    """A column in which `distinct[codes[i]]` fills `repeats[i]` consecutive rows."""
    out = np.empty(1 + 14 * len(codes), np.uint8)
    out[0] = _width(len(distinct))
    return Chunk(distinct, out[: _runs(codes.astype(np.int64), repeats.astype(np.int64), out)])


def packed(distinct: np.ndarray | Sequence[str], codes: np.ndarray, whole_bytes: bool = False) -> Chunk:
    """A code for each row, in the fewest bits. In `whole_bytes`, zstd can find the rows that repeat."""
    width, groups = _width(len(distinct)), (len(codes) + 7) // 8
    width += -width % 8 * whole_bytes
    out = np.zeros(24 + groups * width, np.uint8)
    out[0] = width
    start = _varint(groups << 1 | 1, out, 1) if groups else 1
    if width in (8, 16):
        out[start : start + len(codes) * width // 8].view(f"<u{width // 8}")[:] = codes
    else:
        _pack(codes, width, out[start : start + (groups * width // 4 + 2) * 4].view("<u4"))
    return Chunk(distinct, out[: start + groups * width])


def differences(values: np.ndarray) -> Chunk:
    """One or more 64-bit integers, each as its difference from the one before."""
    out = np.empty(64 + 9 * (len(values) + _BLOCK), np.uint8)
    return Chunk(values, deltas=out[: _differences(values[0], np.diff(values), out)])


def _width(distinct: int) -> int:
    return max(distinct - 1, 1).bit_length()


@kernel
def _varint(value: int, out: np.ndarray, at: int) -> int:
    """`value` is taken as unsigned."""
    rest = uint64(value)
    while rest > uint64(127):
        out[at] = rest & uint64(127) | uint64(128)
        rest, at = rest >> uint64(7), at + 1
    out[at] = rest
    return at + 1


@kernel
def _runs(codes: np.ndarray, repeats: np.ndarray, out: np.ndarray) -> int:
    at = 1
    for i in range(len(codes)):
        if repeats[i]:
            at = _varint(repeats[i] << 1, out, at)
            for byte in range((out[0] + 7) // 8):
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


@kernel
def _differences(first: int, steps: np.ndarray, out: np.ndarray) -> int:
    """Steps wrap around at 64 bits, as the format says."""
    at = 0
    for value in (int64(_BLOCK), int64(_MINIBLOCKS), len(steps) + 1, first << 1 ^ first >> 63):
        at = _varint(value, out, at)
    for start in range(0, len(steps), _BLOCK):
        block, least = steps[start : start + _BLOCK], steps[start]
        for step in block:
            least = min(least, step)
        widths = _varint(least << 1 ^ least >> 63, out, at)
        at = widths + _MINIBLOCKS
        for k in range(_MINIBLOCKS):
            out[widths + k] = width = _miniblock(
                block[k * _MINIBLOCK : (k + 1) * _MINIBLOCK], least, out[at:]
            )
            at += width * _MINIBLOCK // 8
    return at


@inner
def _miniblock(steps: np.ndarray, least: int, out: np.ndarray) -> int:
    """Pack each step's excess over `least`. Return the bits that one takes."""
    every = uint64(0)
    for step in steps:
        every |= uint64(step) - uint64(least)
    width = 64 - int64(leading_zeros(every))
    for i in range(width * _MINIBLOCK // 8):
        out[i] = 0
    for i in range(len(steps)):
        rest, bit = uint64(steps[i]) - uint64(least), i * width
        while rest:
            out[bit >> 3] |= rest << uint64(bit & 7) & uint64(255)
            rest, bit = rest >> uint64(8 - (bit & 7)), (bit | 7) + 1
    return width
