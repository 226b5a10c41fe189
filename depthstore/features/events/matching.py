"""Event windows and their controls, from the calendar alone."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from depthstore.features.arrays import TIME, micros, timeline_of
from depthstore.features.events.settings import EventSettings
from depthstore.times import DAY, MINUTE, SECOND

_STAMP = pl.col("window_at").dt.strftime("%Y%m%dT%H%M%S%.fZ")
_MONTH = pl.col("window_at").dt.strftime("%Y-%m").alias("month")


class Matched(NamedTuple):
    windows: pl.DataFrame
    controls: pl.DataFrame
    """An event and one of its controls, with the month of the control."""
    summary: pl.DataFrame
    """By month, how many events found no control."""


def match(calendar: pl.DataFrame, coverage: pl.DataFrame, settings: EventSettings) -> Matched:
    releases = calendar.filter("timed").select("release_at", "country").sort("country", "release_at")
    events = _events(releases, settings)
    busy, reach = micros(releases, "release_at"), round(settings.clean_minutes * MINUTE)
    numbers, shifts = week_shifted(
        micros(events, "window_at"),
        range(1, settings.max_week_shift + 1),
        settings.controls,
        lambda times: covered(times, times, coverage) & quiet(times - reach, times + reach, busy),
    )
    pairs = (
        events[numbers]
        .select(event_id="window_id", cluster_at="window_at", week_shift=shifts)
        .with_columns(window_at=pl.col("cluster_at") + pl.duration(weeks="week_shift"))
        .sort("cluster_at", "event_id", "week_shift")
        .with_columns(_MONTH, control_id="control-" + _STAMP)
    )
    controls = (
        pairs.group_by("window_at", window_id="control_id")
        .agg(pl.col("cluster_at").min())
        .with_columns(kind=pl.lit("control"), releases=pl.lit(0, pl.Int64))
    )
    windows = (
        pl.concat([events, controls], how="diagonal").with_columns(_MONTH).sort("window_at", "window_id")
    )
    return Matched(windows, pairs, _summary(windows, pairs, coverage))


def week_shifted(
    times: np.ndarray, shifts: Sequence[int], count: int, usable: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """For each time, the first `count` of `shifts`, in weeks, that lead to a usable time.

    Gives the number of the time and the shift, for each one found.
    """
    weeks = np.array(shifts, np.int64)
    candidates = times[:, None] + weeks * 7 * DAY
    good = usable(candidates.ravel()).reshape(candidates.shape)
    numbers, places = np.nonzero(good & (good.cumsum(axis=1) <= count))
    return numbers, weeks[places]


def covered(starts: np.ndarray, ends: np.ndarray, spans: pl.DataFrame) -> np.ndarray:
    """Whether the spans together hold all of each `[start, end]`."""
    return timeline_of(spans).unbroken(starts, ends + 1)


def quiet(starts: np.ndarray, ends: np.ndarray, busy: np.ndarray) -> np.ndarray:
    """Whether each `[start, end]` is free of the busy times."""
    busy = np.sort(busy)
    return np.searchsorted(busy, starts, "left") == np.searchsorted(busy, ends, "right")


def _events(releases: pl.DataFrame, settings: EventSettings) -> pl.DataFrame:
    """The limit runs from a window's start, so a chain of releases does not stretch it."""
    openings: list[int] = []
    last_country = None
    for at, country in zip(micros(releases, "release_at").tolist(), releases["country"], strict=True):
        joins = openings and country == last_country and at - openings[-1] <= settings.join_seconds * SECOND
        openings.append(openings[-1] if joins else at)
        last_country = country
    return (
        releases.with_columns(window_at=pl.Series(openings, dtype=pl.Int64).cast(TIME))
        .group_by("window_at", "country")
        .agg(releases=pl.len().cast(pl.Int64))
        .with_columns(
            window_id=pl.concat_str(pl.lit("event"), _STAMP, "country", separator="-", ignore_nulls=True),
            kind=pl.lit("event"),
            cluster_at="window_at",
        )
    )


def _summary(windows: pl.DataFrame, pairs: pl.DataFrame, coverage: pl.DataFrame) -> pl.DataFrame:
    event = pl.col("kind") == "event"
    times = micros(windows, "window_at")
    high_only = ~covered(times, times, coverage.filter(~pl.col("high_only")))
    return (
        windows.with_columns(high_only=high_only)
        .group_by("month")
        .agg(
            events=event.sum(),
            unmatched=(event & ~pl.col("window_id").is_in(pairs["event_id"].implode())).sum(),
            controls=(~event).sum(),
            high_only=pl.col("high_only").any(),
        )
        .sort("month")
    )
