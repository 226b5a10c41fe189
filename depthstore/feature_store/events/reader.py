"""One instrument's window views at given times, and why a time cannot be measured."""

import math
from collections.abc import Iterable

import numpy as np
import polars as pl

from depthstore.feature_store.build.compute import compute
from depthstore.feature_store.build.inputs import Inputs
from depthstore.feature_store.holds import Holds
from depthstore.feature_store.read.features import FeatureReader
from depthstore.features.arrays import TIME, rows_at
from depthstore.features.events.columns import BOOK_OUTCOMES, CONTEXT, SUMMARY_COLUMNS
from depthstore.features.events.settings import HORIZONS, PRE_MINUTES, EventSettings
from depthstore.features.library import windows
from depthstore.features.view import View
from depthstore.lake import Day, Lake
from depthstore.market.verdicts import Verdicts
from depthstore.times import DAY, MINUTE, day_of

OUTCOME_VIEWS = {"1m": windows.window_outcomes_1m, "5m": windows.window_outcomes_5m}
VIEWS = (windows.window_summaries, windows.window_context, *OUTCOME_VIEWS.values())


def is_held_back(verdicts: Verdicts, holds: Holds, day: Day) -> bool:
    """By a quality check, or by an expectation on a view that windows are measured with."""
    return verdicts.is_held_back(day) or any(holds.is_held(str(view), day) for view in VIEWS)


class WindowReader:
    """`times` are in microseconds and in order. Each method gives a row for each, with a `reason` if it is unusable."""

    def __init__(self, lake: Lake, venue: str, symbol: str, times: np.ndarray) -> None:
        self._store, self._settings = FeatureReader(lake), EventSettings.of(lake)
        self._instrument, self._times = (venue, symbol), times

    def before(self) -> pl.DataFrame:
        context = self._aligned(windows.window_context, CONTEXT).select(*CONTEXT)
        rows = self._aligned(windows.window_summaries, SUMMARY_COLUMNS).hstack(context)
        starts = self._times - PRE_MINUTES * MINUTE
        return rows.with_columns(reason=self._reason(starts, PRE_MINUTES, "few_books_before", "depth_5m"))

    def after(self, horizon: str) -> pl.DataFrame:
        reason = self._reason(self._times, HORIZONS[horizon], "few_books_after", "post_depth")
        return self._aligned(OUTCOME_VIEWS[horizon], BOOK_OUTCOMES).with_columns(reason=reason)

    def _aligned(self, view: View, values: Iterable[str]) -> pl.DataFrame:
        stamps = [("ts", TIME), ("available_at", TIME), ("books", pl.Int64())]
        empty = pl.DataFrame(schema=[*stamps, *((name, pl.Float64()) for name in values)])
        found = [empty]
        for times in np.split(self._times, np.flatnonzero(np.diff(self._times // DAY)) + 1):
            if len(times) and (rows := self._rows(view, self._day(times[0]), np.unique(times))) is not None:
                found.append(rows)
        together = pl.concat(found, how="diagonal").select(empty.columns)
        return rows_at(self._times, {}, "ts").join(together, on="ts", how="left", maintain_order="left")

    def _rows(self, view: View, day: Day, times: np.ndarray) -> pl.DataFrame | None:
        """The stored rows are on the minute. At any other time the view is evaluated, as a built-in label is."""
        definition, plan = self._store.versions.servable(str(view)), self._store.plan
        if (stored := plan.served(definition, day)) is None or not stored.rows:
            return None
        if not (times % MINUTE).any():
            rows = plan.lake.parquet(stored).read(use_threads=False)
            return pl.DataFrame(rows.filter(np.isin(rows["ts"].to_numpy().view(np.int64), times)))
        inputs = Inputs(plan)
        span = inputs.whole_day(day)._replace(start=int(times[0]), end=int(times[-1]) + 1)
        return compute(view, inputs.load(definition, span), span, times)

    def _reason(self, starts: np.ndarray, minutes: int, too_few: str, value: str) -> pl.Expr:
        lake, days = self._store.lake, np.stack([starts, starts + minutes * MINUTE - 1]) // DAY
        held = [
            number
            for number in np.unique(days)
            if is_held_back(Verdicts.of(lake), Holds.of(lake), self._day(number * DAY))
        ]
        least = math.ceil(round(minutes * self._settings.min_coverage, 9))
        return (
            pl.when(pl.Series(np.isin(days[0], held) | np.isin(days[1], held)))
            .then(pl.lit("held_back"))
            .when(pl.col("books").fill_null(0) < least)
            .then(pl.lit(too_few))
            .when(pl.col(value).is_null())
            .then(pl.lit("gap"))
        )

    def _day(self, time: int) -> Day:
        return Day(*self._instrument, day_of(time))
