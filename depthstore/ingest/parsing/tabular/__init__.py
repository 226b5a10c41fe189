"""Read a CSV or Parquet table as a stream of typed Polars frames with line numbers."""

from collections.abc import Callable, Sequence

from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.parsing.tabular.delimited import Delimited
from depthstore.ingest.parsing.tabular.opening import Row, opening_rows
from depthstore.ingest.parsing.tabular.parquet import parquet_table
from depthstore.ingest.parsing.tabular.table import LINE, SourceTable, column_key

__all__ = ["LINE", "Delimited", "SourceTable", "column_key", "find_headless_table", "find_table"]


def find_table(file: SourceFile, is_header: Callable[[Sequence[str]], object]) -> SourceTable | None:
    """The table under the first row near the top whose `column_key`s satisfy `is_header`, if there is one."""
    if file.head.startswith(b"PAR1"):
        table = parquet_table(file)
        return table if is_header(table.names) else None
    for row in opening_rows(file.head):
        if is_header(row.keys):
            return _starting(file, row, row.cells, row.line + 1)
    return None


def find_headless_table(
    file: SourceFile, names_for: Callable[[Sequence[str]], Sequence[str] | None]
) -> SourceTable | None:
    """Find a table with no header. It starts at the first row for which `names_for` returns column names."""
    for row in opening_rows(file.head):
        if names := names_for(row.cells):
            return _starting(file, row, names, row.line)
    return None


def _starting(file: SourceFile, top: Row, header: Sequence[str], first_line: int) -> SourceTable:
    """Open the table at `top`. Titles above it are skipped, but a row of data above it is an error."""
    for row in opening_rows(file.head):
        if row.line < top.line and sum(cell.replace(".", "").isdigit() for cell in row.cells) >= 3:
            raise file.error(
                "this row is not like the table that follows it. Correct or delete it, or move the header up.",
                row.line,
            )
    return Delimited(file, header, top.separator, first_line)
