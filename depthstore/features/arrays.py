"""Between frames and NumPy, for the views that are quicker as array arithmetic."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from depthstore.features.view import Span
from depthstore.market.timeline import in_gap
from depthstore.times import MINUTE

TIME = pl.Datetime("us", "UTC")
NEVER = np.iinfo(np.int64).max


def micros(frame: pl.DataFrame, column: str = "available_at") -> np.ndarray:
    """A time column as integers. Null, as in the end of a gap that is still open, is never."""
    times = frame.get_column(column)
    values = times.to_numpy().view(np.int64)
    return np.where(times.is_null().to_numpy(), NEVER, values) if times.null_count() else values


def rows_at(times: np.ndarray, columns: Mapping[str, object], stamp: str = "available_at") -> pl.DataFrame:
    return pl.DataFrame({stamp: pl.Series(times, dtype=pl.Int64).cast(TIME), **columns})


def minute_windows(bars: pl.DataFrame, values: np.ndarray, count: int) -> np.ndarray:
    """For each one-minute bar, the values of the `count` minutes up to it, with NaN where there is no bar."""
    minutes = micros(bars) // MINUTE
    places = minutes - minutes[0]
    every_minute = np.full(places[-1] + count, np.nan)
    every_minute[places + count - 1] = values
    return np.asarray(sliding_window_view(every_minute, count)[places])


def live_grid(
    books: pl.DataFrame, gaps: pl.DataFrame, span: Span, every: int
) -> tuple[np.ndarray, np.ndarray]:
    """The grid times at which a read gives a book, and that book's row."""
    available = micros(books)
    if not len(available):
        return available, available
    start, end = max(span.start, available[0]), min(span.end, available[-1] + span.max_age + 1)
    times = span._replace(start=start, end=end).grid(every)
    row = np.searchsorted(available, times, "right") - 1
    known = np.column_stack([micros(gaps, "detected_at"), micros(gaps, "end_at")])
    live = (times - available[row] <= span.max_age) & ~in_gap(known, times, available[row])
    return times[live], row[live]
