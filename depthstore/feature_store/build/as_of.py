"""Joining one of a view's inputs as of each row, by the rules of `get_features`."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.features.arrays import micros, timeline_of
from depthstore.features.view import STAMPS
from depthstore.market.timeline import NEVER, merged
from depthstore.times import SECOND


def served_name(name: str) -> str:
    """Among a view's frames, that of the spans in which the input `name` has a row that may be served."""
    return f"{name} served"


def served_spans(available_at: np.ndarray, max_ages: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """A row is served until the next, until it is too old, or until a loss begins."""
    losses = np.vstack([merged(losses), [NEVER - 1, NEVER]])
    next_loss = losses[np.searchsorted(losses[:, 1], available_at, "right"), 0]
    ends = np.minimum(np.minimum(available_at + max_ages, next_loss) + 1, np.append(available_at[1:], NEVER))
    return merged(np.column_stack([available_at, ends])[available_at < ends])


class Joinable(NamedTuple):
    rows: pl.DataFrame
    served: pl.DataFrame
    lookback: int
    per_second: Mapping[str, float]


class Joiner:
    """What a function gets as `as_of`. Inputs go by the names of its parameters."""

    def __init__(self, inputs: Mapping[str, Joinable]) -> None:
        self._inputs = inputs

    def __call__(self, rows: pl.DataFrame, name: str, values: pl.DataFrame | None = None) -> pl.DataFrame:
        if not isinstance(name, str) or name not in self._inputs:
            got = repr(name) if isinstance(name, str) else f"a {type(name).__name__}"
            raise DepthstoreError(f"as_of takes the name of an input: {', '.join(self._inputs)}; got {got}.")
        joined = self._inputs[name]
        values = joined.rows if values is None else values
        times, available_at = micros(rows), micros(values)
        if (np.diff(available_at) < 0).any():
            raise DepthstoreError(f"The values that as_of joins for {name} must be in order of available_at.")
        found = timeline_of(joined.served).last_good(available_at, times)
        age = times - np.append(available_at, 0)[found]
        # An older row would be in reach for some partition boundaries and not for others.
        index = pl.Series(found).scatter(np.flatnonzero((found < 0) | (age > joined.lookback)), None)

        def column(each: pl.Series) -> pl.Series:
            rate, taken = joined.per_second.get(each.name), each.gather(index)
            return (taken + pl.Series(age / SECOND * rate) if rate else taken).alias(f"{name}_{each.name}")

        return rows.with_columns(column(each) for each in values if each.name not in STAMPS)
