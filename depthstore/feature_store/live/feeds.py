"""One instrument's books, trades or series, with its timeline."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from depthstore.feature_store.build.reach import InstrumentFeed
from depthstore.feature_store.live.past import Past, day_at
from depthstore.feature_store.live.window import Window
from depthstore.lake import Day
from depthstore.market.timeline import NEVER, NO_SPANS, PACE_STEPS, Timeline, max_ages, merged
from depthstore.times import DAY, HOUR, MINUTE, midnight

LONGEST_WAIT = HOUR
"""How long rows are kept open for a feed that has fallen behind or silent."""
_READ_AHEAD = 10 * MINUTE


class Loss(NamedTuple):
    start: int
    end: int
    cause: str


class StoredFeed:
    """A feed of which no frame has come, so that the lake has all that is known."""

    last = -NEVER
    """The time of the last row that came in a frame."""
    is_intact = True
    """Whether every row can still be had."""

    def __init__(self, past: Past, key: InstrumentFeed) -> None:
        self.past, self.key = past, key
        self._windows: dict[str, Window] = {}
        self._read_until: dict[str, int] = {}

    def rows(self, source: str, start: int, end: int) -> pl.DataFrame:
        """`source` is its table, or `book_updates`."""
        window, until, ahead = self._windows.get(source), self._read_until.get(source, 0), end + _READ_AHEAD
        if window is None or not window.since <= start <= until:
            window = self._windows[source] = Window(self._stored(source, start, ahead), start)
            self._read_until[source] = ahead
        elif end > until:
            window.append(self._stored(source, until, ahead))
            self._read_until[source] = ahead
        return window.between(start, end)

    def timeline(self, days: Sequence[Day], ahead: bool) -> Timeline:
        return self.past.plan.feeds.timeline(self.key.table, days, ahead)

    def faults(self, day: Day) -> np.ndarray:
        return self.past.plan.feeds.faults(self.key.table, day)

    def max_ages(self, day: Day, times: np.ndarray) -> np.ndarray:
        return self.past.plan.feeds.max_ages(self.key.table, day, times)

    def complete_from(self, source: str) -> int:
        """Rows before this time have been dropped for good."""
        return -NEVER

    def stored_until(self, now: int) -> int:
        """The time from which a view's stored rows may lack something that this feed knows."""
        return now

    def is_undecided(self, times: np.ndarray) -> np.ndarray:
        """Whether it has gone silent by each time, and only its next row will show if that lost data."""
        return np.zeros(len(times), np.bool_)

    def trim(self, needed_from: dict[str, int], otherwise: int) -> None:
        for source, window in self._windows.items():
            window.drop_before(needed_from.get(source, otherwise))

    def _stored(self, source: str, start: int, end: int) -> pl.DataFrame:
        return self.past.rows(source, self.key.instrument, start, end)


class ArrivingFeed(StoredFeed, ABC):
    """The lake's rows before `seam`, and from there those of frames. Each `add` gives the time that it changed from."""

    pace_steps, pace_tick, pace_days = PACE_STEPS, 1, 1
    """The timeline's rule looks back over so many steps between distinct ticks, and at most so many days."""

    def __init__(self, past: Past, key: InstrumentFeed, seam: int) -> None:
        super().__init__(past, key)
        self.seam, self.spans = seam, NO_SPANS
        self.origins: set[str] = set()
        """The files and connections that its frames came from."""
        self.window = self._window(key.table)
        reach, oldest = MINUTE, (seam // DAY - self.pace_days) * DAY
        while self.window.since > oldest and not self._context(seam):
            self.rows(key.table, max(seam - reach, oldest), seam)
            reach *= 16
        self.stored_last = int(self.window.times.max(initial=-NEVER))
        self.last = self._own_from = self.stored_last if len(self.window.times) else seam - 1
        self._stored_spans: dict[Day, np.ndarray] = {}
        self._day, self._count = 0, 0
        if len(self.window.times):
            self._day, self._count = self.last // DAY, self.window.rows["sequence"][-1] + 1

    @abstractmethod
    def add(self, batch: Any, origin: str) -> int: ...

    @abstractmethod
    def _find_spans(self, first_row: int, start: int, end: int) -> np.ndarray:
        """The backfill's rule, on the window's rows from `first_row` on."""

    @property
    def is_intact(self) -> bool:  # type: ignore[override]
        return all(window.since <= self.seam for window in self._windows.values())

    @property
    def losses(self) -> list[Loss]:
        """Those with a cause on record, in order."""
        return []

    def rows(self, source: str, start: int, end: int) -> pl.DataFrame:
        window = self._window(source)
        if start < window.since <= self.seam:
            window.prepend(self._stored(source, start, window.since), start)
        return window.between(start, end)

    def timeline(self, days: Sequence[Day], ahead: bool) -> Timeline:
        start, end = midnight(days[0].date), midnight(days[-1].date) + DAY
        stored = [self._stored_spans_of(day) for day in days if midnight(day.date) < self._own_from]
        return Timeline(within(np.concatenate([*stored, self.spans]), start, end))

    def max_ages(self, day: Day, times: np.ndarray) -> np.ndarray:
        if times.max(initial=0) <= self.stored_last:
            return super().max_ages(day, times)
        return self._max_ages(self._context(int(times.min())), times)

    def complete_from(self, source: str) -> int:
        since = self._window(source).since
        return since if since > self.seam else -NEVER

    def stored_until(self, now: int) -> int:
        return self.stored_last if self.stored_last > self.seam - LONGEST_WAIT else self.seam - 1

    def is_silent(self, times: np.ndarray) -> np.ndarray:
        return np.asarray(times >= max(self.last + 1, self.spans[-1, 1] if len(self.spans) else 0))

    def trim(self, needed_from: dict[str, int], otherwise: int) -> None:
        table, times = self.key.table, self.window.times
        since = needed_from.get(table, otherwise)
        if len(times):
            since = min(since, int(times[self._context(min(since, self.last - MINUTE))]))
        super().trim(needed_from | {table: since}, otherwise)
        self.spans = self.spans[self.spans[:, 1] > self.last - 100 * DAY]

    def _max_ages(self, first_row: int, times: np.ndarray) -> np.ndarray:
        return max_ages(self.window.times[first_row:], times)

    def _window(self, source: str) -> Window:
        if source not in self._windows:
            self._windows[source] = Window(self._stored(source, 0, 0), self.seam)
        return self._windows[source]

    def _stored_spans_of(self, day: Day) -> np.ndarray:
        if day not in self._stored_spans:
            self._stored_spans[day] = within(super().timeline([day], ahead=True).spans, 0, self._own_from)
        return self._stored_spans[day]

    def _context(self, time: int) -> int:
        """The first row that the pace at this time may depend on."""
        times, count = self.window.times, 4 * self.pace_steps
        end = int(times.searchsorted(time, "right"))
        while (
            count < end
            and np.count_nonzero(np.diff(times[end - count : end] // self.pace_tick)) <= self.pace_steps
        ):
            count *= 2
        return max(end - count, 0)

    def _revise(self, since: int) -> int:
        """Work out the timeline again from a time. Gives the first time at which it has changed."""
        if not len(self.window.times):
            return NEVER
        since, self.last = max(since, self._own_from), max(self.last, int(self.window.times[-1]))
        found = self._find_spans(self._context(since - 1), since, self.last + 2 * DAY)
        before, self.spans = self.spans, spliced(self.spans, found, since)
        old, new = (np.append(each, NEVER) for each in (before, self.spans))
        differs = np.flatnonzero(old[: len(new)] != new[: len(old)])
        if not len(before):
            return self.stored_until(self.last)
        return int(min(old[differs[0]], new[differs[0]])) if len(differs) else NEVER

    def _sequences(self, times: np.ndarray) -> np.ndarray:
        """The next rows' places in their days."""
        days = times // DAY
        places = np.arange(len(days)) - days.searchsorted(days) + (days == self._day) * self._count
        self._day, self._count = int(days[-1]), int(places[-1]) + 1
        return np.asarray(places)

    def _day_at(self, time: int) -> Day:
        return day_at(self.key.instrument, time)


def within(spans: np.ndarray, start: int, end: int) -> np.ndarray:
    cut = np.minimum(np.maximum(spans, start), end)
    return np.asarray(cut[cut[:, 0] < cut[:, 1]])


def spliced(old: np.ndarray, new: np.ndarray, time: int) -> np.ndarray:
    """The old spans before a time, and the new ones, which begin there."""
    return merged(np.concatenate([within(old, 0, time), new]))
