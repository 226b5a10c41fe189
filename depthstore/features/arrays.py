"""Between frames and NumPy, for the views that are quicker as array arithmetic."""

from collections.abc import Collection, Mapping

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from depthstore.features.view import STAMPS
from depthstore.market.timeline import NEVER, Timeline
from depthstore.times import MINUTE

TIME = pl.Datetime("us", "UTC")


def micros(frame: pl.DataFrame, column: str = "available_at") -> np.ndarray:
    """A time column as integers. Null, as in the end of a gap that is still open, is never."""
    times = frame.get_column(column)
    values = times.to_numpy().view(np.int64)
    return np.where(times.is_null().to_numpy(), NEVER, values) if times.null_count() else values


def rows_at(times: np.ndarray, columns: Mapping[str, object], stamp: str = "available_at") -> pl.DataFrame:
    return pl.DataFrame({stamp: pl.Series(times, dtype=pl.Int64).cast(TIME), **columns})


def from_row_before(rows: pl.DataFrame, time: int) -> pl.DataFrame:
    """Those from a time on, and the one before them. For a view whose long lookback is only to find that one."""
    return rows.slice(max(int(micros(rows).searchsorted(time)) - 1, 0))


def minute_windows(bars: pl.DataFrame, values: np.ndarray, count: int) -> np.ndarray:
    """For each one-minute bar, the values of the `count` minutes up to it, with NaN where there is no bar."""
    if bars.is_empty():
        return np.empty((0, count))
    minutes = micros(bars) // MINUTE
    places = minutes - minutes[0]
    every_minute = np.full(places[-1] + count, np.nan)
    every_minute[places + count - 1] = values
    return np.asarray(sliding_window_view(every_minute, count)[places])


def timeline_of(coverage: pl.DataFrame) -> Timeline:
    """From the input `book_coverage` or `trade_coverage`."""
    return Timeline(np.column_stack([micros(coverage, "start_at"), micros(coverage, "end_at")]))


def null_unless(rows: pl.DataFrame, whole: np.ndarray, keep: Collection[str] = STAMPS) -> pl.DataFrame:
    """The rows, with null values in those that are not whole."""
    if whole.all():
        return rows
    return rows.with_columns(pl.when(pl.Series(whole)).then(pl.exclude(keep)).name.keep())
