"""Parquet from columns that are already encoded.

In `book_updates` most columns change once a message, not once a row. A general writer must be handed every
row, and spends most of an ingest finding those runs again. In `books` it is slow to build each dictionary.
This one takes codes and runs as they are, and makes a data page and any dictionary page for each column chunk.
"""

import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from isal import isal_zlib

from depthstore.errors import DepthstoreError
from depthstore.lake.parquet.frame import (
    BOOLEAN,
    DOUBLE,
    ENCODINGS,
    INT32,
    INT64,
    PHYSICAL,
    ChunkMetadata,
    Frame,
)
from depthstore.lake.parquet.thrift import I32, STRUCT, record, varint
from depthstore.lake.tables import Table

_PLAIN, _RLE = ENCODINGS["PLAIN"], ENCODINGS["RLE"]
_DATA_PAGE, _DICTIONARY_PAGE = (0, 5), (2, 7)
"""A page's type, and the id of the header field that holds that type's own header."""
_LONG_BYTES = 256 << 10


class Chunk(NamedTuple):
    """One column of a row group. Only `valid` has entries for null rows."""

    distinct: np.ndarray | Sequence[str]
    """The dictionary or, without `codes`, every value."""
    codes: np.ndarray | None = None
    """Indexes into `distinct`, as the bytes of the RLE_DICTIONARY encoding."""
    valid: np.ndarray | None = None
    """A mask of the rows that are not null, or None if there are no nulls."""
    deltas: np.ndarray | None = None
    """In place of `codes`: every value, as the bytes of the DELTA_BINARY_PACKED encoding."""

    @property
    def encoding(self) -> str:
        if self.codes is not None:
            return "RLE_DICTIONARY"
        return "PLAIN" if self.deltas is None else "DELTA_BINARY_PACKED"


class CodedParquet:
    def __init__(
        self, sink: pa.NativeFile, table: Table, options: Mapping[str, Any], footer: Mapping[bytes, bytes]
    ) -> None:
        """Of `options`, which are those of PyArrow's writer, only the codec and its level are used."""
        import zstandard

        _check_writable(table, options["compression"])
        self._frame, level = Frame(sink, table.schema, footer), options["compression_level"] or 1
        # PyArrow's codec makes a context for each page, which costs as much as compressing a small one.
        self._codec = zstandard.ZstdCompressor(level)
        # Long pages of packed codes have few matches, so the search for them is cut short.
        shallow = zstandard.ZstdCompressionParameters.from_level(level, min_match=7, hash_log=8)
        self._long_codes_codec = zstandard.ZstdCompressor(compression_params=shallow)

    def write(self, rows: int, chunks: Mapping[str, Chunk]) -> None:
        """Append one row group."""
        pages: list[bytes] = []
        columns = []
        for name, _, physical in self._frame.columns:
            chunk, dictionary, codec = chunks[name], b"", self._codec
            body, inflated = _data(rows, chunk, physical), 0
            if chunk.codes is not None:
                header = record((1, I32, len(chunk.distinct)), (2, I32, _PLAIN))
                dictionary, inflated = _page(
                    _DICTIONARY_PAGE, header, _plain(chunk.distinct, physical), codec
                )
                codec = self._long_codes_codec if len(body) > _LONG_BYTES else codec
            data, size = _page(_DATA_PAGE, _data_header(rows, chunk.encoding), body, codec)
            pages += dictionary, data
            encodings = ("PLAIN", "RLE", chunk.encoding) if dictionary else ("RLE", chunk.encoding)
            statistics = _statistics(rows, chunk) if physical == INT64 and len(chunk.distinct) else None
            columns.append(
                ChunkMetadata(
                    len(dictionary) + len(data), inflated + size, len(dictionary), encodings, statistics
                )
            )
        self._frame.add(rows, b"".join(pages), columns)

    def close(self) -> None:
        self._frame.close()


def _check_writable(table: Table, codec: object) -> None:
    if str(codec).lower() != "zstd":
        raise DepthstoreError(
            f"{table.name}: coded pages must be compressed with zstd; got {codec!r}. Use `write`."
        )
    if refused := [each for each in table.schema if each.type not in PHYSICAL or not each.nullable]:
        first = refused[0]
        raise DepthstoreError(
            f"{table.name}: a column of coded pages must be nullable and one of {', '.join(map(str, PHYSICAL))}; "
            f"{first.name!r} is {first.type}{'' if first.nullable else ' not null'}. Use `write`."
        )


def _page(kind: tuple[int, int], header: bytes, body: bytes, codec: Any) -> tuple[bytes, int]:
    """Compress a page. Return it with its uncompressed size."""
    packed = codec.compress(body)
    checksum = (isal_zlib.crc32(packed) ^ 1 << 31) - (1 << 31)
    sizes = (2, I32, len(body)), (3, I32, len(packed))
    header = record((1, I32, kind[0]), *sizes, (4, I32, checksum), (kind[1], STRUCT, header))
    return header + packed, len(header) + len(body)


@lru_cache(maxsize=16)
def _data_header(rows: int, encoding: str) -> bytes:
    return record((1, I32, rows), (2, I32, ENCODINGS[encoding]), (3, I32, _RLE), (4, I32, _RLE))


def _data(rows: int, chunk: Chunk, physical: int) -> bytes:
    if chunk.valid is None:
        defined = varint(rows << 1) + b"\x01"
    else:
        defined = varint((rows + 7) // 8 << 1 | 1) + _bits(chunk.valid)
    encoded = chunk.deltas if chunk.codes is None else chunk.codes
    values = _plain(chunk.distinct, physical) if encoded is None else encoded.data
    return b"".join([struct.pack("<I", len(defined)), defined, values])


def _bits(flags: Any) -> bytes:
    return np.packbits(flags, bitorder="little").tobytes()


def _plain(values: np.ndarray | Sequence[str], physical: int) -> bytes:
    if physical == BOOLEAN:
        return _bits(values)
    if isinstance(values, np.ndarray):
        return values.astype({INT32: "<i4", INT64: "<i8", DOUBLE: "<f8"}[physical], copy=False).tobytes()
    return b"".join(struct.pack("<I", len(text)) + text for text in map(str.encode, values))


def _statistics(rows: int, chunk: Chunk) -> tuple[int, int, int]:
    nulls = 0 if chunk.valid is None else rows - np.count_nonzero(chunk.valid)
    return int(nulls), int(np.min(chunk.distinct)), int(np.max(chunk.distinct))
