"""The times at which a training set has rows. Pass one of these to `FeatureStore.training_set` as `every`.

Each time is one at which its cause was known, and no later data moves it.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Literal

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.features.arrays import micros
from depthstore.features.trades import COLUMNS, turnover
from depthstore.features.view import Duration
from depthstore.lake import Day, Lake
from depthstore.market.feeds import Feeds
from depthstore.market.schemas import TRADES
from depthstore.market.timeline import merged
from depthstore.market.verdicts import Verdicts
from depthstore.times import day_of, duration, duration_text

__all__ = ["EveryTrade", "Grid", "Sampler", "VolumeBars"]

NO_TIMES = np.empty(0, np.int64)


class Sampler(ABC):
    @abstractmethod
    def times(self, lake: Lake, day: Day, start: int, end: int) -> np.ndarray:
        """Those of one instrument-day from `start` to before `end`, in order."""

    @abstractmethod
    def leading_to(
        self, lake: Lake, venue: str, symbol: str, times: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """These of its times with at least the `count` before each, and whether a history breaks before each one."""


@dataclass(frozen=True)
class Grid(Sampler):
    """Times `every` apart, counted from the set's `start` or else from 1970, wherever books or trades are whole."""

    every: Duration

    def __post_init__(self) -> None:
        if self.step <= 0:
            raise DepthstoreError(f"every must be above 0s; got {self.every!r}.")

    def __str__(self) -> str:
        return f"Grid({duration_text(self.step)})"

    @property
    def step(self) -> int:
        return duration(self.every, "every")

    def count(self, lake: Lake, day: Day, start: int, end: int) -> int:
        return sum(map(len, self._runs(lake, day, start, end)))

    def times(self, lake: Lake, day: Day, start: int, end: int) -> np.ndarray:
        runs = self._runs(lake, day, start, end)
        return np.concatenate([NO_TIMES, *(np.arange(run.start, run.stop, run.step) for run in runs)])

    def leading_to(
        self, lake: Lake, venue: str, symbol: str, times: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Steps in a gap are there too, so that every history is evenly spaced."""
        steps = with_earlier((times - times[0]) // self.step, count)
        return times[0] + steps * self.step, np.zeros(len(steps), np.bool_)

    def spans(self, lake: Lake, day: Day) -> np.ndarray:
        feeds = Feeds.of(lake)
        return merged(np.concatenate([feeds.timeline(table, [day]).spans for table in ("books", "trades")]))

    def _runs(self, lake: Lake, day: Day, start: int, end: int) -> list[range]:
        spans, step = self.spans(lake, day).clip(start, end).tolist(), self.step
        return [range(first + (start - first) % step, last, step) for first, last in spans]


class _OnTrades(Sampler):
    def times(self, lake: Lake, day: Day, start: int, end: int) -> np.ndarray:
        Verdicts.of(lake).require_judged([day])
        stored = lake.files("trades").get(day)
        if stored is None or not stored.rows or Verdicts.of(lake).is_held_back(day):
            return NO_TIMES
        times = self._of_day(lake, day)
        return times[(times >= start) & (times < end)]

    def leading_to(
        self, lake: Lake, venue: str, symbol: str, times: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """A history starts anew after lost trades, as some of its steps may be among them."""
        first, last, end = day_of(times[0]), day_of(times[-1]), int(times[-1]) + 1
        days = [Day(venue, symbol, first).shifted(offset) for offset in range((last - first).days + 1)]
        found = np.concatenate([self.times(lake, day, 0, end) for day in days])
        while np.searchsorted(found, times[0]) < count and days[0].shifted(-1) in lake.files("trades"):
            days.insert(0, days[0].shifted(-1))
            found = np.concatenate([self.times(lake, days[0], 0, end), found])
        return found, _after_loss(lake, days, found)

    @abstractmethod
    def _of_day(self, lake: Lake, day: Day) -> np.ndarray: ...


@dataclass(frozen=True)
class EveryTrade(_OnTrades):
    """The `available_at` of each trade. Trades that became known at one instant make one row."""

    def _of_day(self, lake: Lake, day: Day) -> np.ndarray:
        return _distinct(micros(_trades(lake, day)))


@dataclass(frozen=True)
class VolumeBars(_OnTrades):
    """The `available_at` of each trade that takes the volume to another multiple of `size`.

    The count starts anew at UTC midnight and after lost trades. A trade that fills several bars makes one row.

    unit: "size" counts in the unit of the trades' sizes. "turnover" counts price x size, for dollar bars.
    """

    size: float
    _: KW_ONLY
    unit: Literal["size", "turnover"] = "size"

    def __post_init__(self) -> None:
        if not (isinstance(self.size, Real) and 0 < self.size < math.inf):
            raise DepthstoreError(f"VolumeBars' size must be a number above 0; got {self.size!r}.")
        if self.unit not in ("size", "turnover"):
            raise DepthstoreError(f"VolumeBars' unit must be 'size' or 'turnover'; got {self.unit!r}.")

    def _of_day(self, lake: Lake, day: Day) -> np.ndarray:
        trades = _trades(lake, day, *(COLUMNS if self.unit == "turnover" else ["size"]))
        times = micros(trades)
        volume = turnover(trades) if self.unit == "turnover" else trades["size"].to_numpy()
        if np.isnan(volume).any():
            raise DepthstoreError(
                f"VolumeBars cannot count the turnover of {day}, as its size unit or contract size is not known. "
                'State it under [venues] (docs/venues.md), or use unit="size".'
            )
        runs = np.split(volume, np.flatnonzero(_after_loss(lake, [day], times)))
        # Without the allowance, ten trades of 0.1 would not fill a bar of 1.
        filled = (np.floor(np.cumsum(run) / self.size * (1 + 1e-11)) for run in runs)
        return _distinct(times[np.concatenate([np.diff(each, prepend=0) > 0 for each in filled])])


def with_earlier(places: np.ndarray, count: int) -> np.ndarray:
    """These whole numbers, which are in order, and the `count` below each one, without repeats."""
    sizes = np.diff(places, prepend=places[0] - count - 1).clip(max=count + 1)
    return np.asarray(np.repeat(places + 1 - np.cumsum(sizes), sizes) + np.arange(sizes.sum()))


def _trades(lake: Lake, day: Day, *columns: str) -> pl.DataFrame:
    return lake.scan(TRADES, [day]).select("available_at", *columns).collect()


def _after_loss(lake: Lake, days: list[Day], times: np.ndarray) -> np.ndarray:
    """Whether trades were lost between each time and the one before."""
    whole = Feeds.of(lake).timeline("trades", days).unbroken(times[:-1] + 1, times[1:])
    return np.append(False, ~whole & (np.diff(times) > 0))


def _distinct(times: np.ndarray) -> np.ndarray:
    return np.asarray(times[np.diff(times, prepend=-1) > 0])
