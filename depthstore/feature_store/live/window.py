"""Rows that are added at one end and dropped at the other."""

import numpy as np
import polars as pl

from depthstore.features.arrays import micros
from depthstore.market.timeline import NEVER


class Window:
    """In order of `available_at`. It has every row from `since` on, and may have one from before."""

    rows: pl.DataFrame
    times: np.ndarray

    def __init__(self, rows: pl.DataFrame, since: int) -> None:
        self.since, self.columns, self.types = since, rows.columns, rows.dtypes
        self._set(rows)

    def between(self, start: int, end: int) -> pl.DataFrame:
        first, last = self.times.searchsorted([start, end]).tolist()
        return self.rows.slice(first, last - first)

    def append(self, rows: pl.DataFrame) -> None:
        # Polars extends in place, unless a slice of the frame is still in use.
        self.rows.extend(rows)
        self.times = np.append(self.times, micros(rows))

    def prepend(self, rows: pl.DataFrame, since: int) -> None:
        """Take the rows from an earlier time until its own."""
        self._set(pl.concat([rows, self.between(self.since, NEVER)]))
        self.since = since

    def drop_from(self, time: int) -> None:
        if len(self.times) and self.times[-1] >= time:
            self._set(self.rows.head(int(self.times.searchsorted(time))))

    def drop_before(self, time: int) -> None:
        """The last row before it stays, as a read may still get that one."""
        if time > self.since:
            self.since = time
            self._set(self.rows.slice(max(int(self.times.searchsorted(time)) - 1, 0)))

    def _set(self, rows: pl.DataFrame) -> None:
        self.rows = rows.rechunk().clone()
        self.times = micros(rows).copy()
