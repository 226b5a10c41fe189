"""Parquet from columns that are already dictionary-coded.

In `book_updates` most columns change once a message, not once a row. A general writer must be handed every
row, and spends most of an ingest finding those runs again. This one takes codes and runs as they are, and adds
only the framing of parquet-format's `parquet.thrift`: a dictionary page and a data page for each column chunk.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from isal import isal_zlib

from depthstore.lake.tables import TIME

_MAGIC = b"PAR1"
_PLAIN, _RLE, _RLE_DICTIONARY, _ZSTD, _OPTIONAL = 0, 3, 8, 6, 1
_LONG_BYTES = 256 << 10
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2
_PHYSICAL = {pa.bool_(): 0, pa.int32(): 1, pa.int64(): 2, TIME: 2, pa.float64(): 5, pa.string(): 6}
_TRUE, _I32, _I64, _BINARY, _LIST, _STRUCT = 1, 5, 6, 8, 9, 12  # Thrift's compact types


class Chunk(NamedTuple):
    """One column of a row group, less its nulls."""

    distinct: np.ndarray | Sequence[str]
    """The dictionary or, without `codes`, every value."""
    codes: np.ndarray | None = None
    """Indexes into it, as the bytes of the RLE_DICTIONARY encoding."""
    valid: np.ndarray | None = None
    """Which rows are not null, if any is."""


class CodedParquet:
    def __init__(
        self, sink: pa.NativeFile, schema: pa.Schema, footer: Mapping[bytes, bytes], level: int
    ) -> None:
        import zstandard

        # PyArrow's codec makes a context for each page, which costs as much as compressing a small one.
        self._sink, self._footer, self._codec = sink, footer, zstandard.ZstdCompressor(level)
        # Long runs of packed codes have few repeats to find, and gain by entropy coding alone.
        hasty = zstandard.ZstdCompressionParameters.from_level(level, min_match=7, hash_log=8)
        self._long_codes_codec = zstandard.ZstdCompressor(compression_params=hasty)
        self._columns = [(field.name, field.type, _PHYSICAL[field.type]) for field in schema]
        self._groups: list[bytes] = []
        self._rows, self._offset = 0, sink.write(_MAGIC)

    def write(self, rows: int, chunks: Mapping[str, Chunk]) -> None:
        """Append one row group."""
        pieces: list[bytes] = []
        described, inflated = [], 0
        for name, _, physical in self._columns:
            chunk, start, extra = chunks[name], self._offset, []
            pages = [(_DATA_PAGE, 5, _data_header(rows, chunk), _data(rows, chunk, physical))]
            if chunk.codes is not None:
                header = _struct((1, _I32, len(chunk.distinct)), (2, _I32, _PLAIN))
                pages.insert(0, (_DICTIONARY_PAGE, 7, header, _plain(chunk.distinct, physical)))
                extra.append((11, _I64, start))
            size = 0
            for page_type, field, header, body in pages:
                long_codes = page_type == _DATA_PAGE and chunk.codes is not None and len(body) > _LONG_BYTES
                codec = self._long_codes_codec if long_codes else self._codec
                packed, data_at = codec.compress(body), self._offset
                checksum = (isal_zlib.crc32(packed) ^ 1 << 31) - (1 << 31)
                sizes = (2, _I32, len(body)), (3, _I32, len(packed))
                header = _struct((1, _I32, page_type), *sizes, (4, _I32, checksum), (field, _STRUCT, header))
                pieces += header, packed
                self._offset, size = self._offset + len(header) + len(packed), size + len(header) + len(body)
            if physical == 2 and len(chunk.distinct):
                extra.append((12, _STRUCT, _statistics(rows, chunk)))
            metadata = _struct(
                (1, _I32, physical),
                (2, _LIST, _PLAIN_ENCODINGS if chunk.codes is None else _CODED_ENCODINGS),
                (3, _LIST, _list(_BINARY, [_binary(name.encode())])),
                (4, _I32, _ZSTD),
                (5, _I64, rows),
                (6, _I64, size),
                (7, _I64, self._offset - start),
                (9, _I64, data_at),
                *extra,
            )
            described.append(_struct((2, _I64, 0), (3, _STRUCT, metadata)))
            inflated += size
        self._sink.write(b"".join(pieces))
        self._groups.append(
            _struct((1, _LIST, _list(_STRUCT, described)), (2, _I64, inflated), (3, _I64, rows))
        )
        self._rows += rows

    def close(self) -> None:
        elements = [_struct((4, _BINARY, b"schema"), (5, _I32, len(self._columns)))]
        elements += [_schema_element(*column) for column in self._columns]
        pairs = [_struct((1, _BINARY, key), (2, _BINARY, value)) for key, value in self._footer.items()]
        footer = _struct(
            (1, _I32, 1),
            (2, _LIST, _list(_STRUCT, elements)),
            (3, _I64, self._rows),
            (4, _LIST, _list(_STRUCT, self._groups)),
            (5, _LIST, _list(_STRUCT, pairs)),
            (6, _BINARY, b"depthstore version 1.0.0"),
            # Without a stated order, readers ignore the minima and maxima.
            (7, _LIST, _list(_STRUCT, [_struct((1, _STRUCT, _struct()))] * len(self._columns))),
        )
        self._sink.write(footer + struct.pack("<I", len(footer)) + _MAGIC)


def _data_header(rows: int, chunk: Chunk) -> bytes:
    encoding = _PLAIN if chunk.codes is None else _RLE_DICTIONARY
    return _struct((1, _I32, rows), (2, _I32, encoding), (3, _I32, _RLE), (4, _I32, _RLE))


def _data(rows: int, chunk: Chunk, physical: int) -> bytes:
    if chunk.valid is None:
        defined = _varint(rows << 1) + b"\x01"
    else:
        defined = _varint((rows + 7) // 8 << 1 | 1) + _bits(chunk.valid)
    values = _plain(chunk.distinct, physical) if chunk.codes is None else chunk.codes.data
    return b"".join([struct.pack("<I", len(defined)), defined, values])


def _bits(flags: Any) -> bytes:
    return np.packbits(flags, bitorder="little").tobytes()


def _plain(values: np.ndarray | Sequence[str], physical: int) -> bytes:
    if physical == 0:
        return _bits(values)
    if isinstance(values, np.ndarray):
        return values.astype({1: "<i4", 2: "<i8", 5: "<f8"}[physical], copy=False).tobytes()
    return b"".join(struct.pack("<I", len(text)) + text for text in map(str.encode, values))


def _statistics(rows: int, chunk: Chunk) -> bytes:
    nulls = 0 if chunk.valid is None else rows - np.count_nonzero(chunk.valid)
    most, least = (struct.pack("<q", pick(chunk.distinct)) for pick in (np.max, np.min))
    return _struct((3, _I64, int(nulls)), (5, _BINARY, most), (6, _BINARY, least))


def _schema_element(name: str, kind: pa.DataType, physical: int) -> bytes:
    fields: list[tuple[int, int, Any]] = [
        (1, _I32, physical),
        (3, _I32, _OPTIONAL),
        (4, _BINARY, name.encode()),
    ]
    if kind == pa.string():
        fields += (6, _I32, 0), (10, _STRUCT, _struct((1, _STRUCT, _struct())))
    elif kind == TIME:
        in_utc_micros = _struct((1, _TRUE, b""), (2, _STRUCT, _struct((2, _STRUCT, _struct()))))
        fields += (6, _I32, 10), (10, _STRUCT, _struct((8, _STRUCT, in_utc_micros)))
    return _struct(*fields)


def _struct(*fields: tuple[int, int, Any]) -> bytes:
    """Fields are an id, a type and a value, in rising order of id."""
    out, last = bytearray(), 0
    for field, kind, value in fields:
        out.append((field - last) << 4 | kind)
        last = field
        if kind in (_I32, _I64):
            out += _varint(value << 1 ^ value >> 63)
        else:
            out += _binary(value) if kind == _BINARY else value
    out.append(0)
    return bytes(out)


def _list(kind: int, items: Sequence[bytes]) -> bytes:
    head = bytes([len(items) << 4 | kind]) if len(items) < 15 else bytes([0xF0 | kind]) + _varint(len(items))
    return head + b"".join(items)


def _binary(value: bytes) -> bytes:
    return _varint(len(value)) + value


def _varint(value: int) -> bytes:
    if value < 128:
        return value.to_bytes()
    out = bytearray()
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    out.append(value)
    return bytes(out)


_PLAIN_ENCODINGS = _list(_I32, [_varint(each << 1) for each in (_PLAIN, _RLE)])
_CODED_ENCODINGS = _list(_I32, [_varint(each << 1) for each in (_PLAIN, _RLE, _RLE_DICTIONARY)])
