"""Event windows and their controls, from the calendar alone."""

from datetime import timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from depthstore.features.arrays import TIME, micros
from depthstore.features.events.settings import EventSettings
from depthstore.times import MINUTE, SECOND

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
    shifts = pl.DataFrame({"week_shift": range(1, settings.max_week_shift + 1)})
    candidates = (
        events.select(event_id="window_id", cluster_at="window_at")
        .join(shifts, how="cross")
        .with_columns(window_at=pl.col("cluster_at") + pl.col("week_shift") * pl.lit(timedelta(weeks=1)))
    )
    times = micros(candidates, "window_at")
    pairs = (
        candidates.filter(_covered(times, coverage) & _quiet(times, releases, settings))
        .sort("cluster_at", "event_id", "week_shift")
        .filter(pl.int_range(pl.len()).over("event_id") < settings.controls)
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


def _covered(times: np.ndarray, spans: pl.DataFrame) -> np.ndarray:
    begun, ended = (
        np.searchsorted(np.sort(micros(spans, edge)), times, "right") for edge in ("start_at", "end_at")
    )
    return begun > ended


def _quiet(times: np.ndarray, releases: pl.DataFrame, settings: EventSettings) -> np.ndarray:
    busy, reach = np.sort(micros(releases, "release_at")), round(settings.clean_minutes * MINUTE)
    return np.searchsorted(busy, times - reach, "left") == np.searchsorted(busy, times + reach, "right")


def _summary(windows: pl.DataFrame, pairs: pl.DataFrame, coverage: pl.DataFrame) -> pl.DataFrame:
    event = pl.col("kind") == "event"
    high_only = ~_covered(micros(windows, "window_at"), coverage.filter(~pl.col("high_only")))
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
