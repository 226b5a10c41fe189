"""Convert a column of times in any supported format to UTC microseconds."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from depthstore.errors import InputError
from depthstore.ingest.parsing.tabular import LINE, SourceTable
from depthstore.ingest.parsing.times.epochs import EARLIEST, LATEST, NANOS, parse_counts, to_micros, unit_of
from depthstore.ingest.parsing.times.text import TimeParser, split
from depthstore.times import DAY

_NUMBER = r"^-?\d+([.,]\d*)?([eE][-+]?\d+)?$"
_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]+)?(Z|[-+][0-9]{2}:[0-9]{2})?$"


class Clock:
    """Reads one column of one file. The unit of numeric times is inferred from the first frame."""

    def __init__(
        self, table: SourceTable, name: str, unit: str | None, tz: str | None, date_order: str | None
    ) -> None:
        self._table, self.name, self._unit, self._date_order = table, name, unit, date_order
        self._tz = "UTC" if name.endswith("utc") else tz
        self._parser = TimeParser(table.file, self._tz, date_order)

    def micros(self, frame: pl.DataFrame) -> pl.Series:
        """Null where the cell is empty, or holds a placeholder at the epoch."""
        cells = frame[self.name]
        if (plain := self._plain(cells)) is not None:
            return plain
        if cells.null_count() == len(cells):
            return cells.cast(pl.Int64)
        if cells.dtype == pl.String:
            micros = self._from_text(frame, cells)
        elif isinstance(cells.dtype, pl.Datetime):
            micros = cells.dt.epoch("us")
            if cells.dtype.time_zone is None:
                no_zone = pl.Series(dtype=pl.String).clear(len(cells))
                micros = self._parser.to_utc(micros, no_zone, partial(self._error, frame))
        elif cells.dtype.is_numeric() and cells.dtype != pl.Float32:
            micros = self._from_numbers(frame, cells)
        else:
            raise self._table.error(
                f"column {self.name!r} must hold times, and holds {cells.dtype}. Convert it."
            )
        if not EARLIEST <= (micros.min() or 0) <= (micros.max() or 0) < LATEST:  # type: ignore[operator]
            micros = micros.set(micros.abs() < DAY, None)
            unit = f", counted in {self._unit} since 1970" if self._unit else ""
            bad = ~micros.is_between(EARLIEST, LATEST, "left")
            self._table.refuse(frame, bad, self.name, f"a time between 2001 and 2100{unit}")
        return micros

    def _plain(self, cells: pl.Series) -> pl.Series | None:
        """The fast path: integer epoch times with no nulls, all in range. Otherwise None."""
        kind = cells.dtype
        counts = kind == pl.Int64 or (isinstance(kind, pl.Datetime) and (kind.time_zone or self._tz == "UTC"))
        if not counts or cells.has_nulls():
            return None
        values = cells.to_physical().to_numpy()
        least, most = int(values.min()), int(values.max())
        stated = kind.time_unit if isinstance(kind, pl.Datetime) else self._unit
        for unit in [stated] if stated else NANOS:
            nanos = NANOS[unit]
            if least * nanos >= EARLIEST * 1000 and most * nanos < LATEST * 1000:
                self._unit = unit if kind == pl.Int64 else self._unit
                return pl.Series(values // 1000 if nanos == 1 else values * (nanos // 1000))
        return None

    def _from_numbers(self, frame: pl.DataFrame, cells: pl.Series) -> pl.Series:
        cells = cells.cast(pl.Float64).fill_nan(None) if not cells.dtype.is_integer() else cells
        self._unit = self._unit or unit_of(cells)
        if self._unit is None:
            rule = "seconds, milliseconds, microseconds or nanoseconds since 1970"
            self._table.refuse(frame, cells > 0, self.name, rule, "Convert the column.")
            return pl.Series([None] * len(cells), dtype=pl.Int64)
        return to_micros(cells, self._unit)

    def _from_text(self, frame: pl.DataFrame, text: pl.Series) -> pl.Series:
        numeric = text.str.contains(_NUMBER)
        if numeric.drop_nulls()[0]:
            self._table.refuse(frame, ~numeric, self.name, "a number, like the times above it")
            self._table.refuse(
                frame,
                text.str.contains(r"^\d[.,]?\d{0,8}[eE]"),
                self.name,
                "a time with all of its digits",
                "A spreadsheet has rounded it: use the original file.",
            )
            return self._from_numbers(frame, parse_counts(text))
        wall, zone = _iso(text) or self._spelled_out(frame, text)
        return self._parser.to_utc(wall, zone, partial(self._error, frame))

    def _spelled_out(self, frame: pl.DataFrame, text: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Each time on the file's own clock, and its zone."""
        day, clock, zone = split(text)
        # A time with no seconds has been cut short, and would be served up to a minute early.
        whole = day.is_not_null() & clock.str.contains(r":\d\d:").fill_null(False)
        rule = "a number, or a date and a time with seconds such as 2025-01-30 12:30:00.250"
        self._table.refuse(frame, text.is_not_null() & ~whole, self.name, rule)
        if self._date_order is None:
            rule, remedy = (
                "a date whose year has four digits",
                "If the year is last, pass --date-order dmy or mdy.",
            )
            self._table.refuse(frame, ~day.str.contains(r"\d{4}"), self.name, rule, remedy)
        error = partial(self._error, frame)
        return self._parser.days(day, error, self._all_days()) + self._parser.clocks(clock, error), zone

    def _all_days(self) -> Iterator[pl.Series]:
        """The dates of the whole file, which may stand in a column of their own."""
        names = [self.name, "date"] if self.name == "time" and "date" in self._table.names else [self.name]
        for frame in self._table.frames(dict.fromkeys(names, pl.String)):
            yield from (split(frame[name])["day"] for name in names)

    def _error(self, frame: pl.DataFrame, where: pl.Series, problem: str) -> InputError:
        return self._table.error(f"in column {self.name!r}, {problem}", frame[LINE].filter(where)[0])


def _iso(text: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    """The fast path for `Clock._spelled_out`, if every time is in ISO 8601."""
    if not text.str.contains(_ISO).all():
        return None
    zone = text.str.slice(19).str.strip_chars_start(".0123456789")
    local = text.str.strip_suffix(zone).str.replace(" ", "T", literal=True)
    wall = local.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="us", strict=False)
    return (wall.dt.epoch("us"), zone.replace("", None)) if wall.null_count() == text.null_count() else None
