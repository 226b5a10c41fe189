"""The times of a study's events, and of their controls."""

import difflib
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.features.arrays import micros
from depthstore.features.events.matching import covered, quiet, week_shifted
from depthstore.features.events.settings import EventSettings
from depthstore.features.view import Duration
from depthstore.ingest.calendar.cells import BadCell
from depthstore.ingest.calendar.countries import country_code
from depthstore.lake import Lake
from depthstore.market.schemas import CALENDAR, CALENDAR_COVERAGE
from depthstore.market.timeline import NEVER
from depthstore.times import DAY, MINUTE, duration, instant, to_micros

WEEK = 7 * DAY
_IMPORTANCES = ("low", "medium", "high", "holiday")
_MOST_OFFSETS = 100_000
_MOST_CONTROLS = 52
_FURTHEST = 92 * DAY

Names = str | Sequence[str] | None


class Choice(NamedTuple):
    """The arguments of `FeatureStore.event_study` that choose events and controls."""

    events: Any
    country: Names
    importance: Names
    start: datetime | str | None
    end: datetime | str | None
    controls: int | None
    avoid: Names


def offsets_of(window: Sequence[Duration], every: Duration) -> np.ndarray:
    """Microseconds from an event, with both ends of the window."""
    if not isinstance(window, tuple | list) or len(window) != 2:
        raise DepthstoreError(f'window must be two offsets, such as ("-30m", "30m"); got {window!r}.')
    (first, last), step = map(_signed, window), duration(every, "every")
    if not -_FURTHEST <= first <= last <= _FURTHEST:
        raise DepthstoreError(f"window must run forward, within 92d of the event; got {window!r}.")
    if step <= 0 or (last - first) // step >= _MOST_OFFSETS:
        raise DepthstoreError(
            f"every must be above 0s, and give at most {_MOST_OFFSETS:,} offsets in the window; got {every!r}."
        )
    return np.arange(first, last + 1, step)


def _signed(offset: Duration) -> int:
    if isinstance(offset, timedelta) or not (text := str(offset).strip()).startswith(("-", "+")):
        return duration(offset, "Each end of window")
    return duration(text[1:], "Each end of window") * (-1 if text[0] == "-" else 1)


class Windows:
    """`times` are the distinct times of the events, in order."""

    def __init__(self, lake: Lake, choice: Choice, offsets: np.ndarray) -> None:
        self._settings = EventSettings.of(lake)
        self.count = self._settings.controls if choice.controls is None else choice.controls
        if type(self.count) is not int or not 0 <= self.count <= _MOST_CONTROLS:
            raise DepthstoreError(
                f"controls must be a whole number from 0 to {_MOST_CONTROLS}; got {self.count!r}."
            )
        releases = lake.scan(CALENDAR).filter("timed").collect()
        self._coverage = lake.scan(CALENDAR_COVERAGE).collect()
        own = _own_times(choice.events)
        if own is not None and (choice.country or choice.importance):
            raise DepthstoreError(
                "country and importance choose releases. Leave them out with your own times."
            )
        self._from_calendar = own is None
        self._events = np.unique(_release_times(releases, choice) if own is None else own)
        self._start = -NEVER if choice.start is None else to_micros(instant(choice.start, "start"))
        self._end = NEVER if choice.end is None else to_micros(instant(choice.end, "end"))
        self.times = self._events[self._in_span(self._events)]
        if not len(self.times):
            raise DepthstoreError(f"None of the {len(self._events):,} events lies between start and end.")
        self._avoided = _IMPORTANCES if choice.avoid is None else _importances(choice.avoid, "avoid")
        if choice.avoid is not None:
            releases = releases.filter(pl.col("importance").is_in(self._avoided))
        self._releases = np.sort(micros(releases, "release_at"))
        self._first, self._last = min(int(offsets[0]), 0), max(int(offsets[-1]), 0)

    def controls(
        self, times: np.ndarray, has_data: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each control's event, as a place in `times`, and its own time.

        The nearest weeks on both sides come first, so that a trend cancels.
        """

        def usable(candidates: np.ndarray) -> np.ndarray:
            good = self._in_span(candidates) & self._clean(candidates)
            good[good] = has_data(candidates[good])
            return good

        weeks = range(1, self._settings.max_week_shift + 1) if self.count else ()
        shifts = [sign * week for week in weeks for sign in (-1, 1)]
        events, shift = week_shifted(times, shifts, self.count, usable)
        return events, times[events] + shift * WEEK

    def unlisted(self, controls: np.ndarray) -> int:
        """How many of these controls could fall on a release that no calendar lists."""
        spans = self._coverage if self._avoided == ["high"] else self._coverage.filter(~pl.col("high_only"))
        return int((~covered(controls + self._first, controls + self._last, spans)).sum())

    def _in_span(self, times: np.ndarray) -> np.ndarray:
        return (times >= self._start) & (times < self._end)

    def _clean(self, times: np.ndarray) -> np.ndarray:
        """No release is in the window or near it, and it overlaps no event's window."""
        margin, length = round(self._settings.clean_minutes * MINUTE), self._last - self._first
        starts, ends = times + self._first - margin, times + self._last + margin
        clean = quiet(starts, ends, self._releases) & quiet(times - length, times + length, self._events)
        return clean & covered(starts, ends, self._coverage) if self._from_calendar else clean


def _own_times(events: Any) -> np.ndarray | None:
    """None if `events` names releases."""
    if events is None:
        return None
    if isinstance(events, str | datetime):
        events = [events]
    if not isinstance(events, Iterable) or hasattr(events, "columns") or not len(events := list(events)):
        raise DepthstoreError(
            "events must be the names of releases, or at least one time; of a frame, pass its column of times. "
            f"Got {type(events).__name__}."
        )
    if all(isinstance(each, str) and not _is_time(each) for each in events):
        return None
    return np.array([to_micros(instant(each, "Each of events")) for each in events])


def _is_time(text: str) -> bool:
    return text[:4].isdigit() and text[4:5] == "-"


def _release_times(releases: pl.DataFrame, choice: Choice) -> np.ndarray:
    if releases.is_empty():
        raise DepthstoreError("The lake has no timed releases. Ingest a calendar, or give your own times.")
    if choice.events is not None:
        names = {name.casefold(): name for name in releases["name"].drop_nulls().unique().sort()}
        wanted = {name.strip().casefold() for name in _listed(choice.events)}
        if unknown := wanted - names.keys():
            name = min(unknown)
            near = [each for each in names if name in each] or difflib.get_close_matches(name, names, 5, 0)
            raise DepthstoreError(
                f"The calendar has no timed release named {name!r}. Nearest: "
                f"{'; '.join(names[each] for each in near[:10])}."
            )
        releases = releases.filter(
            pl.Series([(each or "").casefold() in wanted for each in releases["name"]])
        )
    if choice.country is not None:
        codes = [_country(each) for each in _listed(choice.country)]
        releases = releases.filter(
            pl.col("country").is_in(pl.Series(codes, dtype=pl.String).implode(), nulls_equal=True)
        )
    if choice.importance is not None:
        releases = releases.filter(pl.col("importance").is_in(_importances(choice.importance, "importance")))
    if releases.is_empty():
        raise DepthstoreError(
            f"No such release has the country {choice.country!r} and the importance {choice.importance!r}. The "
            "table `calendar` lists them all."
        )
    return micros(releases, "release_at")


def _listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


def _country(text: str) -> str | None:
    try:
        return country_code(text)
    except BadCell as error:
        raise DepthstoreError(f"The country {text!r} {error}") from None


def _importances(names: str | Sequence[str], parameter: str) -> Sequence[str]:
    chosen = [each.lower() for each in _listed(names)]
    if not {*chosen} <= {*_IMPORTANCES}:
        raise DepthstoreError(f"{parameter} must be any of {', '.join(_IMPORTANCES)}; got {names!r}.")
    return chosen
