"""How long a row of funding, open interest, quotes or a user's series stays good. Each rule goes by the past alone."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from depthstore.market.series import FUNDING, OPEN_INTEREST, QUOTES
from depthstore.market.timeline import NO_SPANS, SHORTEST_MAX_AGE, merged, paced_ages
from depthstore.times import DAY, HOUR, MINUTE

LONGEST_INTERVAL = 8 * HOUR
"""Between two settlements of funding."""
FUNDING_COLUMNS = ("ts", "available_at", "settled_rate", "predicted_rate", "interval_hours")
_FAST_PACE, _SLOW_PACE = 2 * HOUR, DAY + 2 * HOUR
"""How far back the steps count. The longer one holds a step of a daily series."""


class Track(NamedTuple):
    """Those rows of a series that take each other's place."""

    rows: np.ndarray
    """Their indexes in the series."""
    times: np.ndarray
    ages: Callable[[np.ndarray], np.ndarray]
    """How long each of these, by index in the track, stays good."""

    def last_good(self, at: np.ndarray) -> np.ndarray:
        """The index in the series of the last row at each time, or -1 if there is none or it is too old."""
        last = np.searchsorted(self.times, at, "right") - 1
        found, known = np.full(len(at), -1), np.flatnonzero(last >= 0)
        good = known[at[known] - self.times[last[known]] <= self.ages(last[known])]
        found[good] = self.rows[last[good]]
        return found

    def spans(self) -> np.ndarray:
        """The half-open spans in which its last row is good."""
        if not len(self.times):
            return NO_SPANS
        lasts = np.append(np.flatnonzero(np.diff(self.times) > SHORTEST_MAX_AGE), len(self.times) - 1)
        firsts = np.append(0, lasts[:-1] + 1)
        ends = np.minimum(self.times[lasts] + self.ages(lasts) + 1, np.append(self.times[firsts[1:]], 2**62))
        return merged(np.column_stack([self.times[firsts], ends]))


def days_before(table: str) -> int:
    """How many earlier days can decide whether a row is good at some time of a day."""
    return 1 if table in (FUNDING.name, QUOTES.name) else 3


def tracks(table: str, columns: Mapping[str, np.ndarray]) -> list[Track]:
    """`columns` has `available_at`, or all of `FUNDING_COLUMNS`. Times are microseconds, and null is NaN."""
    times = columns["available_at"]
    if table == FUNDING.name:
        return [settlements(columns), predictions(columns)]
    within = _FAST_PACE if table == QUOTES.name else _SLOW_PACE
    least = MINUTE if table == OPEN_INTEREST.name else SHORTEST_MAX_AGE
    return [_paced(np.arange(len(times)), times, within, least)]


def ages_at(every_track: list[Track], times: np.ndarray) -> np.ndarray:
    """How long the series' last row at each time stays good."""
    ages, latest = np.full(len(times), SHORTEST_MAX_AGE), np.full(len(times), -1)
    for track in every_track:
        last = np.searchsorted(track.times, times, "right") - 1
        newer = np.flatnonzero(np.append(track.times, -1)[last] > latest)
        ages[newer], latest[newer] = track.ages(last[newer]), track.times[last[newer]]
    return ages


def settlements(funding: Mapping[str, np.ndarray]) -> Track:
    """One is good until a minute after the next is due."""
    rows = np.flatnonzero(~np.isnan(funding["settled_rate"]))
    times, known = funding["available_at"][rows], intervals(funding, rows)
    due = funding["ts"][rows] + np.where(known > 0, known, LONGEST_INTERVAL).clip(max=LONGEST_INTERVAL)
    return Track(rows, times, (due + MINUTE - times).clip(SHORTEST_MAX_AGE).__getitem__)


def predictions(funding: Mapping[str, np.ndarray]) -> Track:
    rows = np.flatnonzero(~np.isnan(funding["predicted_rate"]) | np.isnan(funding["settled_rate"]))
    return _paced(rows, funding["available_at"][rows], _FAST_PACE, MINUTE)


def intervals(funding: Mapping[str, np.ndarray], settled: np.ndarray) -> np.ndarray:
    """For each of these rows, the interval that it states, or else the whole hours since the one before, or 0."""
    hours = np.round(np.diff(funding["ts"][settled], prepend=0) / HOUR)
    hours[(hours < 0) | (hours * HOUR > LONGEST_INTERVAL)] = 0
    stated = funding["interval_hours"][settled]
    return np.asarray((np.where(stated > 0, stated.clip(max=24 * 366), hours) * HOUR).astype(np.int64))


def _paced(rows: np.ndarray, times: np.ndarray, within: int, least: int) -> Track:
    return Track(rows, times, lambda places: paced_ages(times, places, within).clip(least, DAY))
