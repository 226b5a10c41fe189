"""What CSV and Parquet tables share: column names, typed cells, and errors that give the place."""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import Any

import polars as pl

from depthstore.errors import InputError
from depthstore.ingest.ahead import ahead
from depthstore.ingest.parsing.source_file import SourceFile

LINE = "#line"
"""In every frame: the row's line in a text file, or its number in a Parquet file, from 1."""
Wanted = Mapping[str, Any]
"""Column keys with their types: `pl.Float64`, `pl.Int64`, `pl.String`, or None for the type that a cell has.
With None, a CSV column is Int64, Float64 or String, and that may change from one frame to the next."""

_MISSING = ["", "nan", "null", "none", "na", "n/a", "#n/a", "<na>", "\\n"]
_DECIMAL_COMMA = r"^[-+]?\d*,\d+([eE][-+]?\d+)?$"
_MAYBE_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_PLAIN = "Save the numbers with a decimal point and no thousands separator."


@lru_cache(maxsize=1 << 14)
def column_key(name: str) -> str:
    """A name without its letter case, spacing and punctuation: `Asks[0].Price` is `asks_0_price`."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


class SourceTable(ABC):
    is_typed = False
    """Whether the file says the type of each column."""
    footer: Mapping[bytes, bytes] = MappingProxyType({})

    def __init__(self, file: SourceFile, header: Sequence[str]) -> None:
        self.file, self.header = file, tuple(header)
        self.names = tuple(map(column_key, header))
        counts = Counter(self.names)
        self._places = {name: i for i, name in enumerate(self.names) if counts[name] == 1}

    @property
    @abstractmethod
    def sample(self) -> pl.DataFrame:
        """The first few rows, under the columns' keys. Cells of a CSV file are text, or null if empty."""

    @abstractmethod
    def _pieces(self, wanted: Wanted, decimal_comma: bool) -> Iterator[pl.DataFrame]:
        """Frames of `LINE` and the wanted columns, of any type. Text is trimmed, and null if empty."""

    def error(self, problem: str, line: int | None = None) -> InputError:
        return self.file.error(problem, line)

    def frames(self, wanted: Wanted) -> Iterator[pl.DataFrame]:
        """The wanted columns and `LINE`, in file order and bounded pieces, without empty rows.

        Text is trimmed. Empty cells are null, and so are NaN, NA and the like in a column of numbers.
        """
        for name in wanted:
            if name not in self._places:
                raise self.error(
                    f"the table needs one column named {name!r}, and has {self.names.count(name)}. "
                    "Correct the header."
                )
        decimal_comma = self._has_decimal_commas(wanted)
        floats = [name for name, kind in wanted.items() if kind == pl.Float64]
        for frame in ahead(self._pieces(wanted, decimal_comma), 1):
            if all(frame[name].has_nulls() for name in wanted):
                frame = frame.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))
            if frame.is_empty():
                continue
            schema = frame.schema
            if untyped := [name for name, kind in wanted.items() if kind and schema[name] != kind]:
                frame = frame.with_columns(
                    self._typed(frame, name, wanted[name], decimal_comma) for name in untyped
                )
            if odd := _not_finite(frame, floats):
                frame = frame.with_columns(pl.col(odd).fill_nan(None))
                for name in _not_finite(frame, odd):
                    self.refuse(frame, pl.col(name).is_infinite(), name, "a finite number")
            yield frame

    def refuse(
        self, frame: pl.DataFrame, bad: pl.Expr | pl.Series, name: str, rule: str, remedy: str = ""
    ) -> None:
        """Raise at the first row where `bad` is true, saying that column `name` must be `rule`."""
        mask = bad if isinstance(bad, pl.Series) else frame.select(bad).to_series()
        if mask.any():
            row = mask.arg_true()[0]
            value = frame[name][row]
            shown = "an empty cell" if value is None else repr(str(value)[:80])
            title = self.header[self._places[name]].strip() if name in self._places else name
            raise self.error(
                f"{title} must be {rule}; got {shown}. {remedy or 'Correct or delete the row.'}",
                frame[LINE][row],
            )

    def _has_decimal_commas(self, wanted: Wanted) -> bool:
        """Whether the sample has a number with a comma that cannot be a thousands separator."""
        schema = self.sample.schema
        texts = [name for name, kind in wanted.items() if kind == pl.Float64 and schema[name] == pl.String]
        if not texts:
            return False
        cells = pl.concat([self.sample[name].alias("") for name in texts])
        return (cells.str.contains(_DECIMAL_COMMA) & ~cells.str.contains(_MAYBE_THOUSANDS)).any()

    def _typed(self, frame: pl.DataFrame, name: str, kind: Any, decimal_comma: bool) -> pl.Series:
        cells = frame[name]
        if cells.dtype.is_nested() or cells.dtype == pl.Binary:
            raise self.error(f"column {name!r} must hold plain values, and holds {cells.dtype}. Convert it.")
        if cells.dtype.is_integer() and kind == pl.Float64:
            return cells.cast(kind)
        # Cast through text, so that a 32-bit float or a decimal keeps the digits that were written.
        text = cells.cast(pl.String)
        if kind == pl.String:
            return text
        if kind == pl.Int64:
            text = text.str.replace(r"[.,]0$", "")
        elif decimal_comma and cells.dtype == pl.String:
            rule = "written with a decimal comma and no point, like the file's other numbers"
            self.refuse(frame, text.str.contains(".", literal=True), name, rule, _PLAIN)
            text = text.str.replace(",", ".", literal=True)
        numbers = text.cast(kind, strict=False)
        if numbers.null_count() > text.null_count():
            bad = numbers.is_null() & ~text.str.to_lowercase().is_in(_MISSING)
            first = text.filter(bad).first()
            grouped = re.fullmatch(r"\d+([.,'\s]\d+)+", str(first)) and kind == pl.Float64
            rule = "a whole number" if kind == pl.Int64 else "a number"
            self.refuse(frame, bad, name, rule, _PLAIN if grouped else "")
        return numbers


def _not_finite(frame: pl.DataFrame, names: list[str]) -> list[str]:
    """The columns that may hold NaN or infinity."""
    return [name for name in names if not math.isfinite(frame[name].sum())]
