"""A Parquet file, read a batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import cast

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from depthstore.errors import InputError
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.parsing.tabular.table import LINE, SourceTable, Wanted

_SAMPLE_ROWS = 64
_TEXT = (pa.string(), pa.large_string(), pa.string_view())


class Parquet(SourceTable):
    def __init__(self, file: SourceFile) -> None:
        self.file, self._metadata = file, None
        with self._open() as parquet:
            self._metadata, self._schema = parquet.metadata, parquet.schema_arrow
        super().__init__(file, self._schema.names)
        self.is_typed, self.footer = True, self._schema.metadata or {}

    def error(self, problem: str, line: int | None = None) -> InputError:
        return self.file.error(problem if line is None else f"row {line}: {problem}")

    @cached_property
    def sample(self) -> pl.DataFrame:
        with self._open() as parquet:
            batch = next(parquet.iter_batches(_SAMPLE_ROWS), None) or parquet.schema_arrow.empty_table()
            return self._frame(batch, list(self._places))

    def _has_decimal_commas(self, wanted: Wanted) -> bool:
        types = self._schema.types
        typed = (
            pa.types.is_primitive(types[self._places[name]])
            for name, kind in wanted.items()
            if kind == pl.Float64
        )
        return not all(typed) and super()._has_decimal_commas(wanted)

    def _pieces(self, wanted: Wanted, decimal_comma: bool) -> Iterator[pl.DataFrame]:
        columns, line = [self.header[self._places[name]] for name in wanted], 1
        with self._open() as parquet:
            rows = max(1, 4 * self.file.block_bytes // (8 * _values_a_row(parquet.metadata)))
            for batch in parquet.iter_batches(rows, columns=columns, use_threads=False):
                lines = pl.Series(LINE, np.arange(line, line + batch.num_rows))
                yield self._frame(batch, list(wanted)).hstack([lines])
                line += batch.num_rows

    def _frame(self, batch: pa.RecordBatch | pa.Table, names: list[str]) -> pl.DataFrame:
        columns = [_trimmed(batch[self.header[self._places[name]]]) for name in names]
        return cast(pl.DataFrame, pl.from_arrow(pa.table(columns, names)))

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        with self.file.open() as stream:
            if not stream.seekable():
                raise self.file.error("this is a Parquet file inside an archive. Unpack it first.")
            try:
                yield pq.ParquetFile(
                    stream,
                    metadata=self._metadata,
                    buffer_size=1 << 16,
                    pre_buffer=False,
                    page_checksum_verification=True,
                )
            except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
                raise self.file.error(
                    f"the Parquet file is cut short or damaged ({error}). Download or copy it again."
                ) from None


@lru_cache(maxsize=1)
def parquet_table(file: SourceFile) -> Parquet:
    """Cached, so that the footer is parsed once although every reader inspects the columns."""
    return Parquet(file)


def _trimmed(column: pa.Array) -> pa.Array:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if kind not in _TEXT:
        return column
    text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    return pc.if_else(pc.binary_length(text).cast(pa.bool_()), text, pa.nulls(len(text), text.type))


def _values_a_row(metadata: pq.FileMetaData) -> int:
    """Values per row in the densest row group. A row of lists can hold thousands of values."""
    groups = (metadata.row_group(i) for i in range(metadata.num_row_groups))
    densities = (
        sum(group.column(i).num_values for i in range(group.num_columns)) // group.num_rows
        for group in groups
        if group.num_rows
    )
    return max(1, max(densities, default=1))
