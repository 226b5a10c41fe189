"""A calendar saved as JSON or as a workbook, behind the same `SourceTable` as a CSV file."""

import json
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, time
from decimal import Decimal
from itertools import islice
from typing import Any

import polars as pl

from depthstore.errors import InputError
from depthstore.ingest.calendar.layout import is_calendar
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.parsing.tabular import LINE, SourceTable, column_key, find_table
from depthstore.ingest.parsing.tabular.opening import HEADER_WITHIN_LINES
from depthstore.ingest.parsing.tabular.table import Wanted

MAX_DOCUMENT_BYTES = 64 << 20
_BATCH_ROWS = 20_000
_MAX_COLUMNS = 64
Row = tuple[int, Sequence[str | None]]


def is_calendar_file(file: SourceFile) -> bool:
    if _is_json(file):
        keys = dict.fromkeys(re.findall(rb'"([^"\\]{1,40})"\s*:', file.head[:16384]))
        return is_calendar([column_key(key.decode(errors="replace")) for key in keys])
    with calendar_tables(file) as tables:
        return bool(tables)


@contextmanager
def calendar_tables(file: SourceFile) -> Iterator[list[SourceTable]]:
    """The file's table, or each sheet of a workbook that has a calendar's header."""
    if _is_json(file):
        yield [_json_table(file)]
    elif file.head.startswith(b"PK\x03\x04"):
        with _workbook(file) as book:
            yield [table for sheet in book.worksheets if (table := _sheet_table(file, sheet))]
    else:
        yield [table] if (table := find_table(file, is_calendar)) else []


class _Rows(SourceTable):
    """Numbered rows of text, which can be read once."""

    def __init__(self, file: SourceFile, header: Sequence[str], rows: Iterator[Row], place: str) -> None:
        super().__init__(file, header)
        self._rows, self._place = rows, place

    @property
    def sample(self) -> pl.DataFrame:
        return pl.DataFrame(schema=dict.fromkeys(self.names, pl.String))

    def error(self, problem: str, line: int | None = None) -> InputError:
        return self.file.error(problem if line is None else f"{self._place} {line}: {problem}")

    def _pieces(self, wanted: Wanted, decimal_comma: bool) -> Iterator[pl.DataFrame]:
        places = {name: self.names.index(name) for name in wanted}
        while batch := list(islice(self._rows, _BATCH_ROWS)):
            columns = [pl.Series(name, [row[i] for _, row in batch], pl.String) for name, i in places.items()]
            yield pl.DataFrame([pl.Series(LINE, [number for number, _ in batch]), *columns])


def _is_json(file: SourceFile) -> bool:
    return bool(re.match(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"', file.head))


def _json_table(file: SourceFile) -> SourceTable:
    with file.open() as stream:
        content = stream.read(MAX_DOCUMENT_BYTES + 1)
    _check_size(file, len(content))
    try:
        records = list(_records(_json_values(content.decode("utf-8-sig").strip())))
    except json.JSONDecodeError as error:
        is_cut = error.pos == len(error.doc) or error.msg.startswith("Unterminated")
        problem = (
            "the JSON is cut short. Download it again."
            if is_cut
            else f"the JSON is not valid at column {error.colno} ({error.msg}). Correct it there."
        )
        raise file.error(problem, error.lineno) from None
    except (UnicodeDecodeError, RecursionError):
        raise file.error("this is not a list of JSON records in UTF-8. Save it as one.") from None
    header = list(dict.fromkeys(key for record in records for key in record))
    if len(header) > _MAX_COLUMNS or not is_calendar([column_key(key) for key in header]):
        raise file.error("a JSON calendar must be a list of records, each with a time, a country and a name.")
    rows = ([_text(record.get(key)) for key in header] for record in records)
    return _Rows(file, header, enumerate(rows, 1), "record")


def _json_values(text: str) -> Iterator[Any]:
    """One value, or several in a row, as in JSON lines or weekly feeds that were joined."""
    decoder, space, at = json.JSONDecoder(parse_float=str, parse_int=str), re.compile(r"\s*"), 0
    while at < len(text):
        value, at = decoder.raw_decode(text, at)
        at = space.match(text, at).end()  # type: ignore[union-attr]
        yield value


def _records(values: Iterable[Any]) -> Iterator[dict[str, Any]]:
    """Yield the records, unwrapping containers such as `{"events": [...]}`."""
    for value in values:
        if isinstance(value, list):
            yield from _records(value)
        elif isinstance(value, dict):
            nested = [each for each in value.values() if isinstance(each, list | dict)]
            if nested and not is_calendar([column_key(key) for key in value]):
                yield from _records(nested)
            else:
                yield value


@contextmanager
def _workbook(file: SourceFile) -> Iterator[Any]:
    import openpyxl

    with file.path.open("rb") as raw, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")
        with _as_workbook_fault(file):
            _check_size(file, sum(member.file_size for member in zipfile.ZipFile(raw).infolist()))
            book = openpyxl.load_workbook(raw, read_only=True, data_only=True)
        with closing(book):
            yield book


@contextmanager
def _as_workbook_fault(file: SourceFile) -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        LookupError,
        OSError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise file.error(f"the workbook cannot be read ({error}). Save it again as xlsx or CSV.") from None


def _sheet_table(file: SourceFile, sheet: Any) -> SourceTable | None:
    rows = _sheet_rows(file, sheet)
    for _, cells in islice(rows, HEADER_WITHIN_LINES):
        header = [cell or "" for cell in cells]
        if is_calendar([column_key(cell) for cell in header]):
            below = (row for row in rows if row[1] != cells)
            return _Rows(file, header, below, f"sheet {sheet.title!r}, row")
    return None


def _sheet_rows(file: SourceFile, sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs state a range that is smaller than what they wrote.
    with _as_workbook_fault(file):
        for number, cells in enumerate(sheet.iter_rows(max_col=_MAX_COLUMNS), 1):
            yield number, [None if cell.value is None else _shown(cell) for cell in cells]


def _shown(cell: Any) -> str | None:
    """A cell as text. A spreadsheet keeps 3.2% as 0.032, and a date as its midnight."""
    value, style = cell.value, re.sub(r'"[^"]*"|\\.', "", cell.number_format or "").lower()
    if type(value) in (int, float) and "%" in style:
        return f"{Decimal(f'{value:.15g}').scaleb(2):f}%"
    if isinstance(value, datetime) and value.time() == time() and "h" not in style:
        return str(value.date())
    return _text(value)


def _text(value: Any) -> str | None:
    return None if value is None else str(value).encode(errors="replace").decode().strip() or None


def _check_size(file: SourceFile, size: int) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise file.error(
            f"a calendar in JSON or a workbook may inflate to {MAX_DOCUMENT_BYTES >> 20} MiB, and this is larger. "
            "Split it, or save it as CSV."
        )
