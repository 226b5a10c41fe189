"""Writing a partition's Parquet file. No reader sees it until it is committed."""

import uuid
from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import Any, NamedTuple, Self
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq

from depthstore.lake.parquet.pages import Chunk, CodedParquet
from depthstore.lake.provenance import Provenance
from depthstore.lake.storage import Storage
from depthstore.lake.tables import Key, Table

ROW_GROUP_ROWS = 65_536
FAST_CODEC = {"compression": "snappy", "compression_level": None}
"""`Table.parquet` for large days of books, where zstd would add a fifth or more to the time of an ingest."""


class Staged(NamedTuple):
    """A finished file that is not yet in its table's log."""

    key: Key
    path: str
    size: int
    rows: int


def folder_of(table_name: str) -> str:
    return table_name.replace(".", "/")


def partition_folder(table_name: str, partition_by: Sequence[str], key: Key) -> str:
    folders = [f"{name}={quote(str(value), safe='')}" for name, value in zip(partition_by, key, strict=True)]
    return "/".join([folder_of(table_name), *folders])


def new_path(table: Table, key: Key, provenance: Provenance) -> str:
    """A path that was never used: a file is never overwritten, since a reader may have it open."""
    added = f"-{len(table.added)}" if table.added else ""
    name = f"{provenance.fingerprint}-{uuid.uuid4().hex[:12]}{added}.parquet"
    return f"{partition_folder(table.name, table.partition_by, key)}/{name}"


def lacking_columns(table: Table, path: str) -> tuple[str, ...]:
    """Those of `table.added` that a file does not have. Its name counts the others, so it need not be opened."""
    count = path.rpartition("/")[2].removesuffix(".parquet").split("-")[2:]
    return table.added[int(count[0]) :] if table.added and count else table.added


class PartitionWriter:
    """A context manager whose `staged` is set on a clean exit. After an error the file is deleted."""

    staged: Staged

    def __init__(self, storage: Storage, table: Table, key: Key, provenance: Provenance) -> None:
        self._storage, self._key, self._rows = storage, key, 0
        self._path = new_path(table, key, provenance)
        self._table, self._schema, self._footer = table, table.schema, provenance.footer()
        self._sink = storage.create(self._path)
        self._writer: Any = None

    def write(self, rows: Any, row_group_rows: int = ROW_GROUP_ROWS) -> None:
        """Append an Arrow table or a Polars frame that has the table's columns. Added ones may be left out, as null."""
        names = self._schema.names
        arrow = (
            rows if isinstance(rows, pa.Table) else rows.select(filter(rows.__contains__, names)).to_arrow()
        )
        for name in self._table.added:
            if name not in arrow.column_names:
                arrow = arrow.append_column(name, pa.nulls(arrow.num_rows, self._schema.field(name).type))
        if arrow.num_rows:
            self._arrow_writer().write_table(arrow.select(names).cast(self._schema), row_group_rows)
            self._rows += arrow.num_rows

    def write_coded(self, rows: int, chunks: Mapping[str, Chunk]) -> None:
        """Append one row group of coded columns. A partition is written this way or by `write`, not both."""
        if rows:
            if self._writer is None:
                self._writer = CodedParquet(self._sink, self._table, _options(self._table), self._footer)
            self._writer.write(rows, chunks)
            self._rows += rows

    def _arrow_writer(self) -> Any:
        if self._writer is None:
            self._writer = pq.ParquetWriter(self._sink, self._schema, **_options(self._table))
            self._writer.add_key_value_metadata(self._footer)
        return self._writer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        finished = False
        try:
            with self._sink:
                if self._writer is not None or error is None:
                    (self._writer or self._arrow_writer()).close()
                self.staged = Staged(self._key, self._path, self._sink.tell(), self._rows)
            finished = error is None
        finally:
            if not finished:
                self._storage.delete(self._path)


def _options(table: Table) -> dict[str, Any]:
    counters = [
        each.name for each in table.schema if each.type == pa.int64() or pa.types.is_timestamp(each.type)
    ]
    return {
        "compression": "zstd",
        "compression_level": 1,
        "use_dictionary": [each.name for each in table.schema if each.type == pa.string()],
        "column_encoding": dict.fromkeys(counters, "DELTA_BINARY_PACKED"),
        "write_statistics": counters,
        "write_page_checksum": True,
        "write_batch_size": 16_384,
        "store_schema": False,
        **table.parquet,
    }
