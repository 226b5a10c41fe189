"""Keeping what was served, and comparing it with what the lake gives for the same requests."""

import time
import uuid
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.read.features import Column, FeatureReader
from depthstore.feature_store.read.requests import KEYS, times_of
from depthstore.features.arrays import TIME

_MOST_SECONDS, _MOST_READS = 60, 1_000
_MAX_AGE = "max_age"
_ROUNDING = 1e-9
"""A sum may be taken in another order. This is a share of the value, and of the feature's largest."""
_COUNTS = ("reads", "equal", "withheld", "unserved", "different")


class ServedLog:
    """A folder of Parquet files. A feature's column is named `view@version:feature`."""

    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise DepthstoreError(f"The log's folder {folder} cannot be made: {error.strerror}.") from None
        self._folder, self._written_at = folder, time.monotonic()
        self._reads: dict[tuple[tuple[str, ...], int | None], list[pl.DataFrame]] = defaultdict(list)

    def add(self, served: pl.DataFrame, columns: Sequence[Column], max_age: int | None) -> None:
        rows = served[[*KEYS, *(each.alias for each in columns)]]
        if rows.dtypes[:3] != [pl.String, pl.String, TIME]:
            rows = rows.with_columns(
                pl.col(KEYS[:2]).cast(pl.String), ts=pl.Series(times_of(rows)).cast(TIME)
            )
        # A copy, as a slice would keep its whole window in memory.
        rows = rows[list(range(rows.height))]
        rows.columns = [*KEYS, *(references := tuple(each.reference for each in columns))]
        (reads := self._reads[references, max_age]).append(rows)
        if len(reads) >= _MOST_READS or time.monotonic() > self._written_at + _MOST_SECONDS:
            self.write()

    def write(self) -> None:
        for (references, max_age), reads in list(self._reads.items()):
            rows = pl.concat(reads, how="vertical_relaxed")
            path = self._folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.parquet"
            rows.with_columns(pl.lit(max_age, pl.Int64).alias(_MAX_AGE)).write_parquet(
                path.with_suffix(".tmp")
            )
            path.with_suffix(".tmp").replace(path)
            del self._reads[references, max_age]
        self._written_at = time.monotonic()


def compare(reader: FeatureReader, folder: Path) -> pl.DataFrame:
    """A file at a time, so that a log of any length fits in memory."""
    parts = [
        _compared(reader, pl.read_parquet(path, glob=False)) for path in sorted(folder.glob("*.parquet"))
    ]
    if not parts:
        raise DepthstoreError(f"{folder} has no log. Write one with store.live(..., log={str(folder)!r}).")
    first = (
        pl.col("first_different_at", "live", "lake").sort_by("first_different_at", nulls_last=True).first()
    )
    keys = ("venue", "symbol", "feature")
    return pl.concat(parts).group_by(keys).agg(pl.col(_COUNTS).sum().cast(pl.Int64), first).sort(keys)


def _compared(reader: FeatureReader, log: pl.DataFrame) -> pl.DataFrame:
    columns = reader.resolve([name for name in log.columns if name not in (*KEYS, _MAX_AGE)])
    stored = reader.features(log, columns, log[_MAX_AGE].first())  # type: ignore[arg-type]
    live, lake, parts = pl.col("live"), pl.col("lake"), []
    for column, values in zip(columns, stored, strict=True):
        same = live == lake
        if values.dtype.is_float():
            same = (live - lake).abs() <= _ROUNDING * (lake.abs() + lake.abs().max())
        different = ~same.fill_null(True)
        first = {
            "first_different_at": pl.col("ts"),
            "live": live.cast(pl.String),
            "lake": lake.cast(pl.String),
        }
        both = log.lazy().select(*KEYS, live=pl.col(column.reference), lake=values)
        summary = both.group_by("venue", "symbol").agg(
            reads=pl.len(),
            equal=same.fill_null(live.is_null() & lake.is_null()).sum(),
            withheld=(live.is_not_null() & lake.is_null()).sum(),
            unserved=(live.is_null() & lake.is_not_null()).sum(),
            different=different.sum(),
            **{name: each.filter(different).first() for name, each in first.items()},
        )
        parts.append(summary.with_columns(feature=pl.lit(column.reference)))
    return pl.concat(parts).collect()
