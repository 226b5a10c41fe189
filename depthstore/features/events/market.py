"""One instrument's books and trades around given times, and why a time cannot be measured."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import polars as pl

from depthstore.features.events import summaries
from depthstore.features.events.inputs import WindowInputs
from depthstore.features.events.settings import PRE_MINUTES
from depthstore.lake import Day
from depthstore.lake.market import TRADES, books_table
from depthstore.times import DAY, MINUTE, day_of

_AT = pl.Datetime("us", "UTC")
_LATE = MINUTE
"""A book stamped inside a post-window is looked for in the next day's file if that starts this soon after."""


class Market:
    """`times` are in microseconds and in order. Rows of held-back days are never read."""

    def __init__(
        self, inputs: WindowInputs, venue: str, symbol: str, times: np.ndarray, minutes_after: int
    ) -> None:
        self._inputs, self._lake, self._instrument, self._times = inputs, inputs.lake, (venue, symbol), times
        # The minute in which a pre-window starts is read whole, to find its first book.
        self._reach = (
            times - (PRE_MINUTES + 1) * MINUTE,
            times + (minutes_after and minutes_after * MINUTE + _LATE),
        )

    def unjudged(self) -> list[Day]:
        return self._inputs.verdicts.unjudged(self._days(*self._reach))

    def before(self) -> pl.DataFrame:
        """A row for each time: `ts`, the summaries, and a `reason` if they are not to be used."""
        book = summaries.book_summaries(self._books, self._times)
        reason = self._reason(self._times - PRE_MINUTES * MINUTE, PRE_MINUTES, "few_books_before")
        flow = pl.concat(self._flow(book["mid"]))
        return book.hstack(flow).with_columns(ts=_as_times(self._times), reason=reason)

    def after(self, minutes: int) -> pl.DataFrame:
        """A row for each time: `available_at`, the outcomes, and a `reason` if they are not to be used."""
        return summaries.book_outcomes(self._books, self._times, minutes).with_columns(
            available_at=pl.max_horizontal("last_at", _as_times(self._times + minutes * MINUTE)),
            reason=self._reason(self._times, minutes, "few_books_after"),
        )

    @cached_property
    def _books(self) -> pl.DataFrame:
        table = books_table(self._lake.settings.depth)
        days = [[day] for day in self._served(*self._reach)] or [[]]
        sampled = [
            summaries.describe(summaries.once_a_minute(self._lake.scan(table, day))).collect() for day in days
        ]
        # The last minute of a day can go on in the next day's file.
        return summaries.once_a_minute(pl.concat(sampled).lazy()).collect()

    def _flow(self, mid: pl.Series) -> Iterator[pl.DataFrame]:
        """A day's times at once, so that memory is that of a day's trades."""
        silence = round(self._inputs.settings.max_silence_minutes * MINUTE)
        for part in np.split(np.arange(len(self._times)), np.flatnonzero(np.diff(self._times // DAY)) + 1):
            times = self._times[part]
            starts = times - PRE_MINUTES * MINUTE
            days = self._served(times - silence, times)
            trades = self._lake.scan(TRADES, days).select("available_at", "side", "price", "size")
            trades_seen = trades.filter(
                pl.col("available_at").is_between(*_as_times(np.array([times[0] - silence, times[-1]])))
            ).collect()
            stamps = np.sort(trades_seen["available_at"].dt.epoch("us").to_numpy())
            # Trades are known to be recorded from the first one on, and until they have long been silent.
            recorded = np.searchsorted(stamps, times - silence) < np.searchsorted(stamps, starts)
            recorded &= ~self._touches(starts, times, lambda day: day not in self._lake.files(TRADES.name))
            flow = summaries.flow_summaries(trades_seen, times, mid.gather(part))
            yield flow.select(pl.when(pl.Series(recorded)).then(pl.all()).name.keep())

    def _reason(self, starts: np.ndarray, minutes: int, too_few: str) -> pl.Expr:
        held = self._touches(starts, starts + minutes * MINUTE, self._inputs.verdicts.is_held_back)
        least = math.ceil(round(minutes * self._inputs.settings.min_coverage, 9))
        return (
            pl.when(pl.Series(held))
            .then(pl.lit("held_back"))
            .when(pl.col("books").fill_null(0) < least)
            .then(pl.lit(too_few))
        )

    def _touches(self, starts: np.ndarray, ends: np.ndarray, test: Callable[[Day], bool]) -> np.ndarray:
        """Whether each half-open span, shorter than a day, lies in part on a day that passes the test."""
        numbers = np.stack([starts, ends - 1]) // DAY
        passing = [number for number in np.unique(numbers) if test(self._day(number))]
        return np.isin(numbers, passing).any(axis=0)

    def _served(self, starts: np.ndarray, ends: np.ndarray) -> list[Day]:
        return [day for day in self._days(starts, ends) if not self._inputs.verdicts.is_held_back(day)]

    def _days(self, starts: np.ndarray, ends: np.ndarray) -> list[Day]:
        return [self._day(number) for number in np.unique(np.stack([starts, ends - 1]) // DAY)]

    def _day(self, number: int) -> Day:
        return Day(*self._instrument, day_of(number * DAY))


def _as_times(micros: np.ndarray) -> pl.Series:
    return pl.Series(micros, dtype=pl.Int64).cast(_AT)
