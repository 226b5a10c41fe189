"""Convert a column of times in any supported format to UTC microseconds."""

from datetime import date
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import polars as pl

from depthstore.errors import InputError
from depthstore.ingest.parsing.tabular import SourceTable
from depthstore.times import DAY, midnight

EARLIEST, LATEST = midnight(date(2001, 1, 1)), midnight(date(2100, 1, 1))
"""Less than a factor of 1,000 apart, so that a timestamp's magnitude determines its unit."""
_NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_NUMBER = r"^-?\d+([.,]\d*)?([eE][-+]?\d+)?$"
_OFFSET = r":\d\d(\.\d+)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)$"
_DAY_OR_MONTH_FIRST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"


class Clock:
    """Reads one column of one file. The unit of numeric times is inferred from the first frame."""

    def __init__(
        self, table: SourceTable, name: str, unit: str | None, tz: str | None, date_order: str | None
    ) -> None:
        self._table, self.name, self._unit, self._date_order = table, name, unit, date_order
        self._tz = "UTC" if name.endswith("utc") else tz

    def micros(self, frame: pl.DataFrame) -> pl.Series:
        """Null where the cell is empty, or holds a placeholder at the epoch."""
        cells = frame[self.name]
        if (plain := self._plain(cells)) is not None:
            return plain
        if cells.null_count() == len(cells):
            return cells.cast(pl.Int64)
        if cells.dtype == pl.String:
            cells = self._from_text(frame, cells)
        if isinstance(cells.dtype, pl.Datetime):
            micros = self._from_datetimes(frame, cells)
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
        for unit in [stated] if stated else _NANOS:
            nanos = _NANOS[unit]
            if least * nanos >= EARLIEST * 1000 and most * nanos < LATEST * 1000:
                self._unit = unit if kind == pl.Int64 else self._unit
                return pl.Series(values // 1000 if nanos == 1 else values * (nanos // 1000))
        return None

    def _from_numbers(self, frame: pl.DataFrame, cells: pl.Series) -> pl.Series:
        cells = cells.cast(pl.Float64).fill_nan(None) if not cells.dtype.is_integer() else cells
        if self._unit is None:
            typical = cells.filter(cells > 0).cast(pl.Float64).median()
            if not isinstance(typical, float):
                return pl.Series([None] * len(cells), dtype=pl.Int64)
            fitting = [unit for unit, nanos in _NANOS.items() if EARLIEST <= typical * nanos / 1000 < LATEST]
            if not fitting:
                rule = "seconds, milliseconds, microseconds or nanoseconds since 1970"
                self._table.refuse(frame, cells > 0, self.name, rule, "Convert the column.")
            self._unit = fitting[0]
        nanos = _NANOS[self._unit]
        if nanos == 1:
            return cells.clip(None, 9 * 10**18).cast(pl.Int64, strict=False) // 1000
        scale = nanos // 1000
        if cells.dtype.is_integer():
            return cells.cast(pl.Int64, strict=False).clip(-LATEST // scale, LATEST // scale) * scale
        # Until 2106 a double holds seconds to a quarter of a microsecond, so rounding gives the text's digits.
        return (cells * scale).clip(-LATEST, LATEST).round().cast(pl.Int64)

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
            text = text.str.replace(",", ".", literal=True).str.replace(r"\.0*$", "")
            whole = text.cast(pl.Int64, strict=False)
            return whole if whole.null_count() == text.null_count() else text.cast(pl.Float64)
        if self._date_order:
            order = "$3-$2-$1" if self._date_order == "dmy" else "$3-$1-$2"
            text = text.str.replace(_DAY_OR_MONTH_FIRST, order)
        self._table.refuse(
            frame,
            text.str.contains(_DAY_OR_MONTH_FIRST),
            self.name,
            "a date whose order is known",
            "Pass --date-order dmy or --date-order mdy.",
        )
        text = text.str.to_uppercase().str.replace(r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)[TD ]+", "$1-$2-${3}T")
        text = text.str.replace(",", ".", literal=True)
        if text.str.contains(_OFFSET).drop_nulls()[0]:
            text, layout = text.str.replace(r" ?UTC$", "Z").str.replace(" ", ""), "%Y-%m-%dT%H:%M:%S%.f%#z"
        else:
            layout = "%Y-%m-%dT%H:%M:%S%.f"
        times = text.str.to_datetime(layout, time_unit="us", strict=False)
        rule = (
            "a number, or a date and a time with seconds such as 2025-01-30 12:30:00.250, one way throughout"
        )
        self._table.refuse(frame, times.is_null() & text.is_not_null(), self.name, rule)
        return times

    def _from_datetimes(self, frame: pl.DataFrame, times: pl.Series) -> pl.Series:
        if times.dtype.time_zone is None:  # type: ignore[attr-defined]
            local = times.dt.replace_time_zone(self._zone(), ambiguous="null", non_existent="null")
            self._table.refuse(
                frame,
                local.is_null() & times.is_not_null(),
                self.name,
                f"a time that the clocks of {self._tz} showed exactly once",
                "Export the times in UTC or with their offsets.",
            )
            times = local
        return times.dt.epoch("us")

    def _zone(self) -> str:
        if self._tz is None:
            raise self._zone_error(f"the times in column {self.name!r} do not say their zone")
        try:
            return ZoneInfo(self._tz).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise self._zone_error(f"{self._tz!r} is not a time zone") from None

    def _zone_error(self, problem: str) -> InputError:
        return self._table.error(f"{problem}. Pass --tz, such as --tz UTC or --tz America/New_York.")
