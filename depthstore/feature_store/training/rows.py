"""Which rows a training set is asked for: the caller's requests, or a sampler's times."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.read.features import FeatureReader
from depthstore.feature_store.read.requests import KEYS, as_frame, batches_of, instruments_of, times_of
from depthstore.feature_store.training.history import InstrumentSteps
from depthstore.features.arrays import rows_at
from depthstore.features.view import Duration
from depthstore.lake import Day
from depthstore.market.timeline import NEVER
from depthstore.sampling import Grid, Sampler
from depthstore.times import DAY, day_of, from_micros, instant, midnight, to_micros

Time = datetime | str
_MOST_GRID_ROWS = 200_000_000


def asked_rows(
    reader: FeatureReader,
    requests: Any,
    every: Duration | Sampler | None,
    start: Time | None,
    end: Time | None,
    instruments: Sequence[tuple[str, str]] | None,
) -> Requested | Sampled:
    if requests is not None and (every, start, end, instruments) == (None,) * 4:
        return Requested(reader, requests)
    if requests is None and every is not None:
        return Sampled(reader, every if isinstance(every, Sampler) else Grid(every), start, end, instruments)
    raise DepthstoreError(
        'Give either requests, or a grid such as every="1m" with its start, end and instruments.'
    )


class Requested:
    """A request's history is the earlier requests of its instrument."""

    def __init__(self, reader: FeatureReader, requests: Any) -> None:
        self._reader, self._requests = reader, requests
        self._earlier: dict[tuple[str, str], pl.DataFrame] = {}

    def __str__(self) -> str:
        return "requests"

    def whole(self) -> pl.DataFrame:
        return as_frame(self._requests)

    def batches(self, rows: int) -> Iterator[pl.DataFrame]:
        return batches_of(self._requests, rows)

    def among(self, asked: pl.DataFrame, held: list[Day]) -> list[Day]:
        """Those of these days that lie between an instrument's first and last request."""
        times, days = times_of(asked), []
        for venue, symbol, rows in instruments_of(asked) if held else ():
            first, last = (
                Day(venue, symbol, day_of(each)) for each in (times[rows].min(), times[rows].max())
            )
            days += [day for day in held if first <= day <= last]
        return days

    def tracks(self, asked: pl.DataFrame, kept: np.ndarray, history: int) -> Iterator[InstrumentSteps]:
        """It remembers each instrument's last steps, for the next batch."""
        times, numbers = times_of(asked), np.cumsum(kept) - 1
        for venue, symbol, rows in instruments_of(asked):
            rows = rows[np.argsort(times[rows], kind="stable")]
            earlier = self._earlier.get((venue, symbol), asked.clear())
            if earlier.height and times[rows[0]] < (latest := times_of(earlier)[-1]):
                raise DepthstoreError(
                    f"With history, batches of requests must be in time order; {venue} {symbol} goes back from "
                    f"{from_micros(latest)} to {from_micros(times[rows[0]])}. Sort them by ts."
                )
            steps = pl.concat([earlier, asked[rows]])
            self._earlier[venue, symbol] = steps.tail(history - 1)
            if len(own := np.flatnonzero(kept[rows])):
                yield InstrumentSteps(
                    steps, np.zeros(steps.height, np.bool_), earlier.height + own, numbers[rows[own]]
                )


class Sampled:
    """Rows are in order of time, and then of instrument."""

    def __init__(
        self,
        reader: FeatureReader,
        sampler: Sampler,
        start: Time | None,
        end: Time | None,
        instruments: Sequence[tuple[str, str]] | None,
    ) -> None:
        if any(isinstance(each, str) or len(each) != 2 for each in instruments or ()):
            raise DepthstoreError(f"instruments must be a list of (venue, symbol); got {instruments!r}.")
        chosen = reader.known if instruments is None else [tuple(each) for each in instruments]
        reader.instruments(pl.DataFrame(chosen, dict.fromkeys(KEYS[:2], pl.String), orient="row"))
        self._reader, self._sampler = reader, sampler
        self._start = 0 if start is None else to_micros(instant(start, "start"))
        self._end = NEVER if end is None else to_micros(instant(end, "end"))
        fed = {day for day in reader.plan.verdicts.days() if day[:2] in chosen}
        # A day's last row is still good just after midnight, whether or not the next day has any.
        days = sorted(fed | {day.shifted(1) for day in fed}, key=lambda day: (day.date, day))
        self._days = [
            day
            for day in days
            if max(midnight(day.date), self._start) < min(midnight(day.date) + DAY, self._end)
        ]
        if fed.isdisjoint(self._days):
            raise DepthstoreError("The lake has no data of those instruments between start and end.")
        if not isinstance(sampler, Grid) and not any(
            day in reader.lake.files("trades") for day in self._days
        ):
            raise DepthstoreError(
                f"{sampler} needs trades, and those instruments have none between start and end."
            )
        reader.plan.verdicts.require_judged(self._days)

    def __str__(self) -> str:
        return str(self._sampler)

    def whole(self) -> pl.DataFrame:
        return self._requests(self._days)

    def batches(self, rows: int) -> Iterator[pl.DataFrame]:
        return batches_of(
            (self._requests(list(days)) for _, days in groupby(self._days, lambda day: day.date)), rows
        )

    def among(self, asked: pl.DataFrame, held: list[Day]) -> list[Day]:
        return sorted({*self._days}.intersection(held))

    def tracks(self, asked: pl.DataFrame, kept: np.ndarray, history: int) -> Iterator[InstrumentSteps]:
        asked = asked.filter(kept)
        times = times_of(asked)
        for venue, symbol, rows in instruments_of(asked):
            steps, breaks = self._sampler.leading_to(
                self._reader.lake, venue, symbol, times[rows], history - 1
            )
            yield InstrumentSteps(
                _requests(venue, symbol, steps), breaks, np.searchsorted(steps, times[rows]), rows
            )

    def _requests(self, days: list[Day]) -> pl.DataFrame:
        lake, sampler, span = self._reader.lake, self._sampler, (self._start, self._end)
        count = sum(sampler.count(lake, day, *span) for day in days) if isinstance(sampler, Grid) else 0
        if count > _MOST_GRID_ROWS:
            raise DepthstoreError(
                f"That grid has {count:,} rows, and a training set holds at most {_MOST_GRID_ROWS:,}. Give a longer "
                "`every`, or `start`, `end` and `instruments`. `iter_training_set` takes that many a day."
            )
        parts = (_requests(day.venue, day.symbol, sampler.times(lake, day, *span)) for day in days)
        return pl.concat(parts).sort("ts", maintain_order=True)


def _requests(venue: str, symbol: str, times: np.ndarray) -> pl.DataFrame:
    return rows_at(times, {}, "ts").select(venue=pl.lit(venue), symbol=pl.lit(symbol), ts="ts")
