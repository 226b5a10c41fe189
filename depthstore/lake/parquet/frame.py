"""The footer of a Parquet file, following parquet-format's `parquet.thrift`.

It declares every column as nullable and every page as zstd-compressed.
"""

import struct
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa

from depthstore.lake.parquet.thrift import (
    BINARY,
    I32,
    I64,
    LIST,
    STRUCT,
    TRUE,
    binary,
    record,
    sequence,
    varint,
)
from depthstore.lake.tables import TIME

ENCODINGS = {"PLAIN": 0, "RLE": 3, "DELTA_BINARY_PACKED": 5, "RLE_DICTIONARY": 8}
BOOLEAN, INT32, INT64, DOUBLE, BYTES = 0, 1, 2, 5, 6
PHYSICAL = {
    pa.bool_(): BOOLEAN,
    pa.int32(): INT32,
    pa.int64(): INT64,
    TIME: INT64,
    pa.float64(): DOUBLE,
    pa.string(): BYTES,
}
_MAGIC = b"PAR1"
_ZSTD, _OPTIONAL = 6, 1


class ChunkMetadata(NamedTuple):
    """Describes one column of a row group. Its pages follow those of the previous column."""

    size: int
    inflated: int
    dictionary_size: int
    encodings: tuple[str, ...]
    statistics: tuple[int, int, int] | None
    """The null count, minimum and maximum of an integer or time column that is not all null."""


class Frame:
    def __init__(self, sink: pa.NativeFile, schema: pa.Schema, footer: Mapping[bytes, bytes]) -> None:
        self._sink, self._footer = sink, footer
        self.columns = [(each.name, each.type, PHYSICAL[each.type]) for each in schema]
        self._groups: list[bytes] = []
        self._rows, self._offset = 0, sink.write(_MAGIC)

    def add(self, rows: int, pages: bytes, columns: Sequence[ChunkMetadata]) -> None:
        """Append one row group."""
        self._sink.write(pages)
        described = []
        for (name, _, physical), column in zip(self.columns, columns, strict=True):
            optional: list[tuple[int, int, Any]] = [(11, I64, self._offset)] if column.dictionary_size else []
            if column.statistics:
                nulls, least, most = column.statistics
                bounds = (5, BINARY, struct.pack("<q", most)), (6, BINARY, struct.pack("<q", least))
                optional.append((12, STRUCT, record((3, I64, nulls), *bounds)))
            metadata = record(
                (1, I32, physical),
                (2, LIST, _encodings(column.encodings)),
                (3, LIST, _path(name)),
                (4, I32, _ZSTD),
                (5, I64, rows),
                (6, I64, column.inflated),
                (7, I64, column.size),
                (9, I64, self._offset + column.dictionary_size),
                *optional,
            )
            described.append(record((2, I64, 0), (3, STRUCT, metadata)))
            self._offset += column.size
        inflated = sum(column.inflated for column in columns)
        self._groups.append(
            record((1, LIST, sequence(STRUCT, described)), (2, I64, inflated), (3, I64, rows))
        )
        self._rows += rows

    def close(self) -> None:
        elements = [record((4, BINARY, b"schema"), (5, I32, len(self.columns)))]
        elements += [_schema_element(*column) for column in self.columns]
        pairs = [record((1, BINARY, key), (2, BINARY, value)) for key, value in self._footer.items()]
        footer = record(
            (1, I32, 1),
            (2, LIST, sequence(STRUCT, elements)),
            (3, I64, self._rows),
            (4, LIST, sequence(STRUCT, self._groups)),
            (5, LIST, sequence(STRUCT, pairs)),
            (6, BINARY, b"depthstore version 1.0.0"),
            # Without a stated order, readers ignore the minima and maxima.
            (7, LIST, sequence(STRUCT, [record((1, STRUCT, record()))] * len(self.columns))),
        )
        self._sink.write(footer + struct.pack("<I", len(footer)) + _MAGIC)


def _schema_element(name: str, kind: pa.DataType, physical: int) -> bytes:
    fields: list[tuple[int, int, Any]] = [
        (1, I32, physical),
        (3, I32, _OPTIONAL),
        (4, BINARY, name.encode()),
    ]
    if kind == pa.string():
        fields += (6, I32, 0), (10, STRUCT, record((1, STRUCT, record())))
    elif kind == TIME:
        in_utc_micros = record((1, TRUE, b""), (2, STRUCT, record((2, STRUCT, record()))))
        fields += (6, I32, 10), (10, STRUCT, record((8, STRUCT, in_utc_micros)))
    return record(*fields)


@cache
def _path(name: str) -> bytes:
    return sequence(BINARY, [binary(name.encode())])


@cache
def _encodings(names: tuple[str, ...]) -> bytes:
    return sequence(I32, [varint(ENCODINGS[name] << 1) for name in names])
