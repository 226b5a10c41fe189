"""The first lines of a text file, which are searched for a header."""

import csv
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from depthstore.ingest.parsing.source_file import HEAD_BYTES, MAX_LINE_BYTES
from depthstore.ingest.parsing.tabular.table import column_key

SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 20


class Row(NamedTuple):
    line: int
    separator: str
    cells: tuple[str, ...]
    keys: tuple[str, ...]


def parse_rows(lines: Iterable[str], separator: str) -> Any:
    # A cell may hold a whole side of a book, which the default limit of 128 KiB would refuse.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def head_lines(head: bytes) -> list[str]:
    """Decode the complete lines of `head`. Bytes that are not UTF-8 are reported when the rows are read."""
    lines = head.removeprefix(b"\xef\xbb\xbf").splitlines(keepends=True)
    return [line.decode(errors="replace") for line in (lines if len(head) < HEAD_BYTES else lines[:-1])]


@lru_cache(maxsize=1)
def opening_rows(head: bytes) -> list[Row]:
    """Each of the first lines, split by each separator that it has. JSON has none."""
    rows = []
    for number, line in enumerate(head_lines(head)[:HEADER_WITHIN_LINES], 1):
        for separator in SEPARATORS:
            if separator in line and '{"' not in line:
                with suppress(csv.Error):
                    cells = tuple(cell.strip() for cell in next(parse_rows([line], separator)))
                    if len(cells) > 1 and any(cells):
                        rows.append(Row(number, separator, cells, tuple(map(column_key, cells))))
    return rows
