"""What the calendar says of a window: the inputs of `tree_release`, and the counts by country and importance."""

import numpy as np
import polars as pl

from depthstore.features.arrays import micros
from depthstore.features.events.settings import EventSettings
from depthstore.models.liquidity.settings import FitSettings
from depthstore.times import SECOND

_IMPORTANCES = ("low", "medium", "high")
_RANK = pl.col("importance").replace_strict(_IMPORTANCES, [2, 3, 4], default=1, return_dtype=pl.Int64)
"""An unrated release is 1, which leaves 0 for no release."""


def release_columns(settings: FitSettings) -> tuple[str, ...]:
    return ("release_importance", *(f"release_is_{name}" for name in settings.release_types))


def release_inputs(
    releases: pl.DataFrame, times: np.ndarray, events: EventSettings, settings: FitSettings
) -> pl.DataFrame:
    """A row for each time, of the releases that a window from then would take and that were known to be coming."""
    first = np.searchsorted(micros(releases, "release_at"), times)
    last = np.searchsorted(
        micros(releases, "release_at"), times + round(events.join_seconds * SECOND), "right"
    )
    title = pl.concat_str("country", "name", separator=" ", ignore_nulls=True)
    kinds = (title.str.contains(_as_regex(patterns)) for patterns in settings.release_types.values())
    names = release_columns(settings)
    values = (
        releases.select(**dict(zip(names, (_RANK, *kinds), strict=True)))
        .fill_null(False)
        .cast(pl.Int64)
        .to_numpy()
    )
    found, known_at = np.zeros((len(times), len(names)), np.int64), micros(releases, "known_at")
    for step in range((last - first).max(initial=0)):
        rows = np.flatnonzero(first + step < last)
        rows = rows[known_at[first[rows] + step] < times[rows]]
        found[rows] = np.maximum(found[rows], values[first[rows] + step])
    return pl.DataFrame(found, names, orient="row")


def counts(tested: pl.DataFrame, windows: pl.DataFrame, releases: pl.DataFrame) -> pl.DataFrame:
    """`tested` has a row for each instrument, horizon and window. A window has its releases' highest importance."""
    events = windows.filter(kind="event").select(
        "window_id", "window_at", area=pl.col("country").fill_null("")
    )
    rated = (
        releases.with_columns(area=pl.col("country").fill_null(""))
        .join_asof(
            events.sort("window_at"),
            left_on="release_at",
            right_on="window_at",
            by="area",
            check_sortedness=False,
        )
        .group_by("window_id")
        .agg(pl.col("country").first(), pl.col("importance").sort_by(_RANK).last())
    )
    keys = ["venue", "symbol", "horizon", "country", "importance"]
    return tested.join(rated, on="window_id").group_by(keys).agg(windows=pl.len()).sort(keys)


def _as_regex(patterns: tuple[str, ...]) -> str:
    """A pattern is the whole text in any case, and `*` stands for any text."""
    choices = "|".join(".*".join(map(pl.escape_regex, each.split("*"))) for each in patterns)
    return f"(?is)^({choices})$"
