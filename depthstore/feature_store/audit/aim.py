"""Where to cut a view's inputs, so that finding a rare leak does not rest on luck."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from depthstore.features.arrays import micros
from depthstore.times import HOUR, MINUTE

_RUNS = 16


def aimed_times(times: np.ndarray, columns: Iterable[pl.Series], start: int, end: int) -> list[int]:
    """Times of a view's own rows, the likeliest to leak first.

    They are the first row from each round time of day, such as a funding time, and the first of each column's
    longest runs of one value, which is what a backward fill leaves.
    """
    rounds = np.arange(-(-start // (30 * MINUTE)) * 30 * MINUTE, end, 30 * MINUTE)
    rounds = rounds[np.lexsort([rounds % step != 0 for step in (HOUR, 4 * HOUR, 8 * HOUR)])]
    rows = np.searchsorted(times, rounds)
    runs = [_longest_runs(column) for column in columns if column.dtype.is_float()]
    repeats = [each[rank] for rank in range(_RUNS) for each in runs if rank < len(each)][:_RUNS]
    chosen = [*rows[:3], *repeats[:3], *rows[3:], *repeats[3:]]
    return list(dict.fromkeys(int(times[row]) for row in chosen if row < len(times)))


def missing_values(frames: Iterable[pl.DataFrame]) -> list[np.ndarray]:
    """The times of each input's rows that lack a value."""
    lacks = pl.any_horizontal(pl.col(pl.Float64).is_null(), False)
    return [
        micros(each)[each.select(lacks).to_series().to_numpy()]
        for each in frames
        if pl.Float64 in each.dtypes
    ]


def _longest_runs(column: pl.Series) -> list[int]:
    runs = column.rle().struct.unnest().with_columns(first=pl.col("len").cum_sum() - pl.col("len"))
    return (
        runs.drop_nulls()
        .filter(pl.col("len") > 1)
        .sort("len", descending=True, maintain_order=True)["first"][:_RUNS]
        .to_list()
    )
