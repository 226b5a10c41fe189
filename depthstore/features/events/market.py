"""One instrument's books and trades around given times, and why a time cannot be measured."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.features import trades
from depthstore.features.arrays import TIME, null_unless
from depthstore.features.events import summaries
from depthstore.features.events.inputs import WindowInputs
from depthstore.features.events.settings import PRE_MINUTES
from depthstore.lake import Day, Table
from depthstore.market.feeds import Feeds
from depthstore.market.schemas import TRADES, books_table
from depthstore.market.soundness import PROOF_COLUMNS, without_unproven
from depthstore.market.timeline import NO_SPANS, in_gap
from depthstore.times import DAY, MINUTE, day_of

_LATE = MINUTE
"""A book stamped inside a post-window is looked for in the next day's file if that starts this soon after."""


class WindowMarket:
    """`times` are in microseconds and in order. Rows of held-back days are never read."""

    def __init__(
        self, inputs: WindowInputs, venue: str, symbol: str, times: np.ndarray, minutes_after: int
    ) -> None:
        self._inputs, self._lake, self._instrument, self._times = inputs, inputs.lake, (venue, symbol), times
        self._feeds = Feeds.of(inputs.lake)
        # The minute in which a pre-window starts is read whole, to find its first book.
        self._reach = (
            times - (PRE_MINUTES + 1) * MINUTE,
            times + (minutes_after and minutes_after * MINUTE + _LATE),
        )

    def require_judged(self) -> None:
        self._inputs.verdicts.require_judged(self._days(*self._reach))

    def before(self) -> pl.DataFrame:
        """A row for each time: `ts`, the summaries, and a `reason` if they are not to be used."""
        book = summaries.book_summaries(self._books, self._times)
        reason = self._reason(self._times - PRE_MINUTES * MINUTE, PRE_MINUTES, "few_books_before")
        both = book.hstack(pl.concat(self._flow())).with_columns(**summaries.FLOW_SUMMARIES)
        columns = ("books", *summaries.BOOK_SUMMARIES, *summaries.FLOW_SUMMARIES)
        return both.select(*columns, ts=_as_times(self._times), reason=reason)

    def after(self, minutes: int) -> pl.DataFrame:
        """A row for each time: `available_at`, the outcomes, and a `reason` if they are not to be used."""
        return summaries.book_outcomes(self._books, self._times, minutes).with_columns(
            available_at=pl.max_horizontal("last_at", _as_times(self._times + minutes * MINUTE)),
            reason=self._reason(self._times, minutes, "few_books_after"),
        )

    @cached_property
    def _books(self) -> pl.DataFrame:
        parts = self._read(
            books_table(self._lake.settings.depth), [*summaries.BOOK_COLUMNS, *PROOF_COLUMNS], *self._reach
        )
        # A minute can go on in the next row group or the next day's file, so the samples are sampled again.
        sampled = summaries.once_a_minute(pa.concat_tables(map(summaries.once_a_minute, parts)))
        books = pl.DataFrame(sampled).rechunk()
        return summaries.describe(
            books if self._inputs.accepts_unproven else without_unproven(books, self._instrument[0])
        )

    def _flow(self) -> Iterator[pl.DataFrame]:
        """A day's times at once, so that memory is that of a day's trades."""
        for times in np.split(self._times, np.flatnonzero(np.diff(self._times // DAY)) + 1):
            starts = times - PRE_MINUTES * MINUTE
            rows = pl.DataFrame(
                pa.concat_tables(self._read(TRADES, ["available_at", *trades.COLUMNS], starts, times))
            )
            whole = self._feeds.timeline(TRADES.name, self._days(starts, times)).unbroken(starts, times)
            yield null_unless(summaries.taker_flow(rows, times), whole)

    def _read(
        self, table: Table, columns: list[str], starts: np.ndarray, ends: np.ndarray
    ) -> Iterator[pa.Table]:
        """The row groups of the days that the spans touch, after an empty one."""
        yield table.schema.empty_table().select(columns)
        for day in self._days(starts, ends):
            stored = self._lake.files(table.name).get(day)
            if stored is not None and not self._inputs.verdicts.is_held_back(day):
                file = self._lake.parquet(stored)
                for group in range(file.num_row_groups):
                    yield file.read_row_group(group, columns, use_threads=False)

    def _reason(self, starts: np.ndarray, minutes: int, too_few: str) -> pl.Expr:
        held = self._touches(starts, starts + minutes * MINUTE, self._inputs.verdicts.is_held_back)
        days = self._days(starts, starts + minutes * MINUTE)
        faults = [self._feeds.faults("books", day.shifted(by)) for day in days for by in (0, 1)]
        lost = in_gap(np.concatenate([NO_SPANS, *faults]), starts + minutes * MINUTE, starts)
        least = math.ceil(round(minutes * self._inputs.settings.min_coverage, 9))
        return (
            pl.when(pl.Series(held))
            .then(pl.lit("held_back"))
            .when(pl.col("books").fill_null(0) < least)
            .then(pl.lit(too_few))
            .when(pl.Series(lost))
            .then(pl.lit("gap"))
        )

    def _touches(self, starts: np.ndarray, ends: np.ndarray, test: Callable[[Day], bool]) -> np.ndarray:
        """Whether each half-open span, shorter than a day, lies in part on a day that passes the test."""
        numbers = np.stack([starts, ends - 1]) // DAY
        passing = [number for number in np.unique(numbers) if test(self._day(number))]
        return np.isin(numbers[0], passing) | np.isin(numbers[1], passing)

    def _days(self, starts: np.ndarray, ends: np.ndarray) -> list[Day]:
        return [self._day(number) for number in np.unique(np.stack([starts, ends - 1]) // DAY)]

    def _day(self, number: int) -> Day:
        return Day(*self._instrument, day_of(number * DAY))


def _as_times(times: np.ndarray) -> pl.Series:
    return pl.Series(times, dtype=pl.Int64).cast(TIME)
