"""What the measures of books and of trades share."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from depthstore.lake import Stored
from depthstore.market.lookup import Lookup
from depthstore.quality.outcomes import Row
from depthstore.times import SECOND

Columns = dict[str, np.ndarray]
FIRST_AT = " at"
"""The column `<check> at` has the time of the first offending row, where a check has such rows."""
FEW_BOOKS = 100
"""Faulty books are a share of at least this many, so that an isolated one cannot hold back a short day."""


def row_groups(lookup: Lookup, stored: Stored, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    return (lookup.read(stored, group, columns) for group in range(lookup.file(stored).num_row_groups))


def joined(groups: Iterable[Columns], rows: int) -> Columns:
    """One array of so many rows for each column. They are filled as the groups come, so that none is held twice."""
    whole: Columns = {}
    start = end = 0
    for group in groups:
        whole = whole or {name: np.empty(rows, values.dtype) for name, values in group.items()}
        for name, values in group.items():
            whole[name][start : (end := start + len(values))] = values
        start = end
    return whole


def share(holds: np.ndarray, known: np.ndarray | None = None) -> float | None:
    """Of all rows, or of those for which it is known."""
    count = len(holds) if known is None else np.count_nonzero(known)
    return np.count_nonzero(holds) / count if count else None


def offenders(name: str, offends: np.ndarray, times: np.ndarray, observed: float | None) -> Row:
    return {name: observed, name + FIRST_AT: int(times[offends.argmax()]) if offends.any() else None}


def clocks(ts: np.ndarray, available_at: np.ndarray) -> Row:
    """This uses `ts` up, since a busy day's columns are too large to copy."""
    back = np.flatnonzero(ts[1:] < ts[:-1])
    return {
        "not_empty": len(ts),
        "time_order": (ts[back] - ts[back + 1]).max(initial=0) / SECOND,
        "clock_skew": np.median(np.subtract(available_at, ts, out=ts), overwrite_input=True) / SECOND,
    }


def starts_of_runs(values: np.ndarray) -> np.ndarray:
    """The places at which a value differs from the one before."""
    return np.flatnonzero(np.append(True, values[1:] != values[:-1])[: len(values)])
