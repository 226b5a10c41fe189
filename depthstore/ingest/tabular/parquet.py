"""A Parquet file, read a batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import cast

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from depthstore.errors import InputError
from depthstore.ingest.source_file import SourceFile
from depthstore.ingest.tabular.table import LINE, Table, Wanted

_SAMPLE_ROWS = 64


class Parquet(Table):
    def __init__(self, file: SourceFile) -> None:
        self.file = file
        with self._open() as parquet:
            super().__init__(file, parquet.schema_arrow.names)

    def error(self, problem: str, line: int | None = None) -> InputError:
        return self.file.error(problem if line is None else f"row {line}: {problem}")

    @cached_property
    def sample(self) -> pl.DataFrame:
        with self._open() as parquet:
            batch = next(parquet.iter_batches(_SAMPLE_ROWS), None) or parquet.schema_arrow.empty_table()
            return self._frame(batch, list(self._places))

    def _pieces(self, wanted: Wanted, decimal_comma: bool) -> Iterator[pl.DataFrame]:
        columns, line = [self.header[self._places[name]] for name in wanted], 1
        with self._open() as parquet:
            rows = max(1, 4 * self.file.block_bytes // (8 * _values_a_row(parquet.metadata)))
            for batch in parquet.iter_batches(rows, columns=columns):
                lines = pl.int_range(line, line + batch.num_rows, eager=True).alias(LINE)
                yield self._frame(batch, list(wanted)).with_columns(lines)
                line += batch.num_rows

    def _frame(self, batch: pa.RecordBatch | pa.Table, names: list[str]) -> pl.DataFrame:
        arrow = pa.table([batch[self.header[self._places[name]]] for name in names], names)
        frame = cast(pl.DataFrame, pl.from_arrow(arrow))
        text = [name for name, kind in frame.schema.items() if kind in (pl.String, pl.Categorical, pl.Enum)]
        return frame.with_columns(pl.col(text).cast(pl.String).str.strip_chars().replace("", None))

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        with self.file.open() as stream:
            if not stream.seekable():
                raise self.file.error("this is a Parquet file inside an archive. Unpack it first.")
            try:
                yield pq.ParquetFile(
                    stream, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
                )
            except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
                raise self.file.error(
                    f"the Parquet file is cut short or damaged ({error}). Download or copy it again."
                ) from None


def _values_a_row(metadata: pq.FileMetaData) -> int:
    """In the densest row group, as a row of lists can be thousands of times the size of a plain one."""
    groups = (metadata.row_group(i) for i in range(metadata.num_row_groups))
    densities = (
        sum(group.column(i).num_values for i in range(group.num_columns)) // group.num_rows
        for group in groups
        if group.num_rows
    )
    return max(1, max(densities, default=1))
