"""Delimited text. Polars parses a regular block straight into types; the `csv` module takes any other."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from depthstore.ingest.ahead import ahead
from depthstore.ingest.parsing.source_file import MAX_LINE_BYTES, Block, SourceFile
from depthstore.ingest.parsing.tabular.opening import head_lines, parse_rows
from depthstore.ingest.parsing.tabular.table import LINE, SourceTable, Wanted


class Delimited(SourceTable):
    spare_cells = 0
    """How many cells a row may have beyond the header's."""
    _only: Block | None = None

    def __init__(self, file: SourceFile, header: Sequence[str], separator: str, first_line: int) -> None:
        super().__init__(file, header)
        self.separator, self._first_line = separator, first_line
        self._width = max(i for i, name in enumerate(header) if name.strip()) + 1

    @cached_property
    def sample(self) -> pl.DataFrame:
        rows = [row for row in self._opening if len(row) >= self._width]
        return pl.DataFrame(
            pl.Series(name, [row[i] or None for row in rows], pl.String)
            for name, i in self._places.items()
            if i < self._width
        )

    @cached_property
    def _opening(self) -> list[list[str]]:
        rows = []
        with suppress(csv.Error):
            for row in parse_rows(head_lines(self.file.head)[self._first_line - 1 :][:500], self.separator):
                if self._is_data(cells := [cell.strip() for cell in row]):
                    rows.append(cells)
        return rows

    @cached_property
    def _widths(self) -> set[int]:
        """Rows may end in a separator that the header lacks, if they do so from the start."""
        padded = bool(self._opening) and all(
            len(row) == self._width + 1 and not row[-1] for row in self._opening
        )
        return {len(self.names), *range(self._width, self._width + 1 + padded + self.spare_cells)}

    def _has_decimal_commas(self, wanted: Wanted) -> bool:
        """Between commas only a quoted cell can have one, and the sample is slow to make for a small file."""
        return (self.separator != "," or b'"' in self.file.head) and super()._has_decimal_commas(wanted)

    def _is_data(self, cells: list[str]) -> bool:
        """False for an empty row, and for a repeated header, as in concatenated files."""
        return any(cells) and not (
            cells[0].lstrip("\ufeff") == self.header[0] and tuple(cells[1:]) == self.header[1:]
        )

    def within(self, block: Block) -> Self:
        """A copy of the table that reads only this one of its `blocks`."""
        part = copy(self)
        part._only = block
        return part

    def blocks(self, scale: int = 1) -> Iterator[Block]:
        """The lines below the header, in blocks of `scale` times the file's own size."""
        if self._only is not None:
            yield self._only
            return
        for block in ahead(SourceFile(self.file.path, scale * self.file.block_bytes).blocks(), 1):
            skip = self._first_line - block.first_line
            if skip <= 0:
                yield block
            elif rest := bytearray(b"\n").join([*bytes(block.data).splitlines()[skip:], b""]):
                yield Block(memoryview(rest), self._first_line, rest.count(b"\n"))

    def _pieces(self, wanted: Wanted, decimal_comma: bool) -> Iterator[pl.DataFrame]:
        types = {name: self._parsed_as(name, kind, decimal_comma) for name, kind in wanted.items()}
        texts = dict.fromkeys(wanted, pl.String)
        rest, line = b"", 0
        # Larger blocks amortise the fixed cost per column of each Polars call.
        for block in self.blocks(scale=4):
            data, line = (rest + block.data, line) if rest else (bytes(block.data), block.first_line)
            frame, rest = self._regular(data, line, rest.count(b"\n") + block.lines, [types, texts]), b""
            if frame is None:
                frame, rest, line = self._irregular(data, line, list(wanted))
            yield frame
            if len(rest) > MAX_LINE_BYTES:
                break
        if rest:
            raise self.error("a quote opens here and never closes. Correct the row.", line)

    def _parsed_as(self, name: str, kind: Any, decimal_comma: bool) -> Any:
        if kind is not None:
            return pl.String if decimal_comma else kind
        for pattern, guess in ((r"^\d{1,19}$", pl.Int64), (r"^\d{1,13}(\.\d+)?$", pl.Float64)):
            if self.sample[name].str.contains(pattern).all():
                return guess
        return pl.String

    def _regular(self, data: bytes, line: int, lines: int, attempts: Iterable[Wanted]) -> pl.DataFrame | None:
        """Parse with Polars, or return None unless every row is one full line: Polars pads short rows."""
        quoted = b'"' in data
        width = _common_width(data, self.separator, quoted)
        # Polars would try to inflate bytes that start like a compressed stream.
        if width is None or width not in self._widths or data[0] in b"x(\x1f":
            return None
        for types in attempts:
            schema = {
                name if name in types else f"#{i}": types.get(name, pl.String)
                for i, name in self._cells(width)
            }
            try:
                frame = pl.read_csv(
                    data,
                    has_header=False,
                    separator=self.separator,
                    quote_char='"' if quoted else None,
                    schema=schema,
                    columns=sorted(map(self._places.__getitem__, types)),
                )
            except pl.exceptions.PolarsError:
                continue
            if frame.height != lines:
                return None
            text = [name for name, kind in types.items() if kind == pl.String]
            if quoted or b" " in data or (self.separator != "\t" and b"\t" in data) or not data.isascii():
                frame = frame.with_columns(pl.col(text).str.strip_chars().replace("", None))
            last = max(types, key=self._places.__getitem__)
            if len(text) == len(types) and (frame[last] == self.header[self._places[last]]).any():
                return None
            frame.insert_column(0, pl.Series(LINE, np.arange(line, line + lines)))
            return frame
        return None

    def _cells(self, width: int) -> Iterator[tuple[int, str]]:
        return enumerate([*self.names, *[""] * width][:width])

    def _irregular(self, data: bytes, line: int, names: list[str]) -> tuple[pl.DataFrame, bytes, int]:
        """Parse with `csv`. Return the complete rows, and the bytes and line of an unfinished quoted row."""
        try:
            lines = io.StringIO(data.decode(), newline="").readlines()
        except UnicodeDecodeError as error:
            raise self.error(
                "the text is not UTF-8. Save the file as CSV UTF-8.", line + data.count(b"\n", 0, error.start)
            ) from None
        reader, rows, starts, done = parse_rows(lines, self.separator), [], [], 0
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                if self._is_data(cells):
                    if len(cells) not in self._widths:
                        shown = lines[done].strip()[:80]
                        raise self.error(
                            f"the row has {len(cells)} cells, not {self._width}: {shown!r}. "
                            "If the file is cut short, download it again; else correct or delete the row.",
                            line + done,
                        )
                    rows.append(cells)
                    starts.append(line + done)
                done = reader.line_num
        except csv.Error as error:
            if "end of data" not in str(error):
                raise self.error(f"the row is not valid CSV ({error}). Correct it.", line + done) from None
        places = {name: self._places[name] for name in names}
        columns = [pl.Series(name, [row[i] or None for row in rows], pl.String) for name, i in places.items()]
        frame = pl.DataFrame([pl.Series(LINE, starts, pl.Int64), *columns])
        return frame, "".join(lines[done:]).encode(), line + done


def _common_width(data: bytes, separator: str, quoted: bool) -> int | None:
    """The number of cells in a line, if every line has the same. Separators inside quotes do not count."""
    marks = data.translate(None, bytes(set(range(256)) - set(f'{separator}\n"'.encode())))
    if quoted:
        codes = np.frombuffer(marks, np.uint8)
        quotes = codes == ord('"')
        marks = codes[~(np.logical_xor.accumulate(quotes) | quotes)].tobytes()
    line = marks[: marks.find(b"\n") + 1]
    return len(line) if line and marks == line * (len(marks) // len(line)) else None
