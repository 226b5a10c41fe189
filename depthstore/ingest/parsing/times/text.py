"""The parser of dates, times of day and zones that are written as text."""

import re
from collections.abc import Iterable
from functools import partial

import polars as pl

from depthstore.ingest.parsing.cells import BadCell, RowError, parse_cells
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.parsing.times.spellings import YEAR_FIRST, parse_date, parse_zone, proven_orders
from depthstore.times import DAY, HOUR, MINUTE, SECOND

_PARTS = (
    r"(?i)^(?P<day>.*?)(?:(?:^|[T\s,]+|(?-i:D)|\s+at\s+)"
    r"(?P<clock>\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]\.?m\b\.?)?|\s?[ap]m\b))\s*(?P<zone>.+)?"
    r"|[\s,]+(?:all day|tentative))?$"
)
_CLOCK = (
    r"^(?P<hour>[0-9]{1,2})(?:[:.h](?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9])(?:[.,](?P<fraction>[0-9]+))?)?)?"
    r"\s?(?:(?P<half>[ap])\.?m\.?)?$"
)
NO_CLOCK = r"(?i)^(\D*|day \d+|.* data|.*\d(st|nd|rd|th)( [a-z]+)?|\d+ ?min)$"
"""All Day, Tentative, Day 2, Q3 Data, Nov 3rd, 17th June, 9th-14th, and a countdown such as 12 min."""


def split(text: pl.Series) -> pl.DataFrame:
    """The text of each row's `day`, `clock` and `zone`, null where it has none."""
    return text.str.extract_groups(_PARTS).struct.unnest().with_columns(pl.col("day").replace("", None))


class TimeParser:
    """Reads the times of one file, whole or a frame at a time. Nothing is guessed."""

    def __init__(self, file: SourceFile, tz: str | None, date_order: str | None) -> None:
        self._file, self._tz, self._given_order = file, tz, date_order
        self._proofs: dict[str, str] = {}
        self.order_hint = self.zone_hint = ""
        """Sentences to add when the date order or the zone is asked for."""

    def days(self, text: pl.Series, error: RowError, later: Iterable[pl.Series] = ()) -> pl.Series:
        """Each date's midnight, in microseconds. `later` dates are read only if these do not show their order."""
        distinct = text.drop_nulls().unique(maintain_order=True)
        order = self._order(text, distinct, error, later)
        years = set(re.findall(r"(?<!\d)20\d\d(?!\d)", self._file.path.name))
        parser = partial(parse_date, order=order, near_year=int(years.pop()) if len(years) == 1 else None)
        return parse_cells(text, parser, pl.Date, error).cast(pl.Int64) * DAY

    def clocks(self, text: pl.Series, error: RowError) -> pl.Series:
        """Microseconds since midnight. Null for a label such as All Day."""
        text = text.str.to_lowercase().replace({"noon": "12:00", "midnight": "0:00"})
        hour, minute, second = (pl.col(name).cast(pl.Int64) for name in ("hour", "minute", "second"))
        half, fraction = pl.col("half"), pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64)
        hours = (
            pl.when(half.is_null() & minute.is_not_null() & (hour < 24))
            .then(hour)
            .when(hour.is_between(1, 12))
            .then(hour % 12 + 12 * (half == "p"))
        )
        micros = hours * HOUR + pl.sum_horizontal(minute * MINUTE, second * SECOND, fraction)
        clocks = text.str.extract_groups(_CLOCK).struct.unnest().select(micros).to_series()
        if clocks.has_nulls() and (bad := clocks.is_null() & ~text.str.contains(NO_CLOCK)).any():
            raise error(
                bad, f"{text.filter(bad)[0][:80]!r} is not a time of day. Write it as 13:30:00 or 1:30pm."
            )
        return clocks

    def to_utc(
        self, wall: pl.Series, stated: pl.Series, error: RowError, required: pl.Series | bool = True
    ) -> pl.Series:
        """Convert times on the file's clock, in microseconds.

        A row's `stated` zone overrides `--tz`, which may be meant for the folder's other files. A time that its
        zone skips or repeats is refused, or null if the row is not `required`.
        """
        parse_cells(stated, lambda text: str(parse_zone(text)), pl.String, error)
        if (unstated := wall.is_not_null() & stated.is_null()).any():
            stated = stated.fill_null(self._given_zone(unstated, error))
        instants = wall.clear(len(wall))
        for text in stated.filter(wall.is_not_null()).unique():
            rows = (stated == text).arg_true()
            instants.scatter(rows, _from_zone(wall[rows], parse_zone(text)))
        if (unclear := wall.is_not_null() & instants.is_null() & required).any():
            raise error(
                unclear,
                f"the clocks of {stated.filter(unclear)[0]} did not show this time exactly once: they skip or repeat "
                "it. Check --tz, or write the row's offset after its time, as in 01:30:00-04:00.",
            )
        return instants

    def _given_zone(self, rows: pl.Series, error: RowError) -> str:
        if self._tz is None:
            raise error(
                rows,
                "the file does not say which time zone its times are in. Pass --tz, such as --tz UTC, "
                f"--tz UTC+8 or --tz America/New_York.{self.zone_hint}",
            )
        try:
            parse_zone(self._tz)
        except BadCell as problem:
            raise self._file.error(f"--tz {self._tz!r} {problem}") from None
        return self._tz

    def _order(
        self, text: pl.Series, distinct: pl.Series, error: RowError, later: Iterable[pl.Series]
    ) -> str | None:
        """`dmy` or `mdy`, as the file's dates prove or the user says. None if no date needs it."""
        found = proven_orders(distinct)
        either = found.pop("either", None)
        proofs = self._proofs | found
        if either and not (proofs or self._given_order):
            shown = (each for more in later for each in proven_orders(more.drop_nulls().unique()).items())
            if (proof := next((each for each in shown if each[0] != "either"), None)) is None:
                raise error(
                    text == either,
                    f"{either!r} may have the day or the month first, and no date in the file settles it. Pass "
                    f"--date-order dmy or --date-order mdy.{self.order_hint}",
                )
            proofs = dict([proof])
        if len(proofs) > 1:
            raise error(
                text == list(proofs.values())[1],
                f"{proofs['dmy']!r} has the day first and {proofs['mdy']!r} the month. Write all dates as 2025-01-30.",
            )
        self._proofs = proofs
        if not proofs:
            return self._given_order
        ((order, example),) = proofs.items()
        if self._given_order not in (None, order):
            raise error(
                text == example, f"{example!r} is not {self._given_order}. Pass --date-order {order}."
            )
        converted = [match for each in distinct if (match := YEAR_FIRST.fullmatch(each))]
        if not either and converted and all(int(match[4]) <= 12 for match in converted):
            raise error(
                text == converted[0][0],
                f"{converted[0][0]!r} stands among dates such as {example!r}. A spreadsheet has converted the dates "
                "that it could, and may have swapped day and month. Ingest the original file.",
            )
        return order


def _from_zone(wall: pl.Series, zone: str | int) -> pl.Series:
    if isinstance(zone, int):
        return wall - zone
    local = wall.cast(pl.Datetime("us")).dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
    return local.dt.epoch("us")
