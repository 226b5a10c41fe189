"""Each row's features at the steps that lead up to it. They are kept once, in one array, and rows are windows on it."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.lib.stride_tricks import sliding_window_view

from depthstore.errors import DepthstoreError
from depthstore.feature_store.read.requests import times_of
from depthstore.sampling import with_earlier

_STEPS_A_READ = 100_000


class InstrumentSteps(NamedTuple):
    """One instrument's steps, in time order."""

    steps: pl.DataFrame
    """As requests."""
    breaks: np.ndarray
    """Whether a history starts anew at each step."""
    places: np.ndarray
    """The steps that are rows of the training set, in order."""
    rows: np.ndarray
    """Their numbers in it."""


@dataclass(frozen=True, repr=False, eq=False)
class Sequences(NDArrayOperatorsMixin):
    """A read-only array of (rows, history, features), in which row `i` is `steps[starts[i]:][:history]`.

    It is indexed as NumPy's are. A row, or a slice of consecutive rows of one instrument, is a view on `steps`. Any
    other choice is a copy of just those rows. An array's methods, and `numpy.asarray`, work on `self[:]`.
    """

    steps: np.ndarray
    """(steps, features), with NaN for null and before the start of a history."""
    times: np.ndarray
    """Of each step, in microseconds. A step before the start of a history has that start's."""
    starts: np.ndarray
    history: int

    def __repr__(self) -> str:
        return f"Sequences(shape={self.shape}, on {self.nbytes / 1e6:,.1f} MB)"

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.steps[start : start + self.history] for start in self.starts)

    def __getitem__(self, key: Any) -> Any:
        key = key if isinstance(key, tuple) else (key,)
        rows, rest = (slice(None), key) if not key or key[0] is Ellipsis else (key[0], key[1:])
        starts, windows = self.starts[rows], self._windows()
        if isinstance(rows, slice) and (evenly := _as_slice(starts)):
            return windows[evenly, *rest]
        if any(np.ndim(each) for each in rest):
            _require_room(np.size(starts), windows[:1].nbytes)
            return windows[starts][:, *rest] if isinstance(rows, slice) else windows[starts, *rest]
        _require_room(np.size(starts), windows[:1, *rest].nbytes)
        return windows[:, *rest][starts]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        is_view = _as_slice(self.starts) is not None
        if copy is False and not is_view:
            raise ValueError("These rows are not evenly spaced, so one array of them is a copy.")
        if copy or dtype not in (None, self.dtype):
            _require_room(len(self), self._windows()[:1].nbytes)
        return np.array(self[:], dtype, copy=copy if is_view else None)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(each, Sequences) for each in options.get("out", ())):
            raise ValueError("Sequences are read-only, as their rows overlap. Change each batch instead.")
        arrays = (each[:] if isinstance(each, Sequences) else each for each in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"Sequences has no attribute {name!r}")
        return getattr(self[:], name)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), self.history, self.steps.shape[1]

    @property
    def ndim(self) -> int:
        return 3

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The memory that it takes, which is less than a copy would."""
        return self.steps.nbytes

    @property
    def dtype(self) -> np.dtype:
        return self.steps.dtype

    def only(self, rows: np.ndarray) -> Sequences:
        """Some of its rows, on the same array."""
        return replace(self, starts=self.starts[rows])

    def _windows(self) -> np.ndarray:
        if not len(self.steps):
            return np.empty(self.shape)
        return sliding_window_view(self.steps, self.history, axis=0).swapaxes(1, 2)


def _as_slice(starts: np.ndarray) -> slice | None:
    """These places as a slice, if they rise evenly."""
    strides = np.diff(starts)
    stride = int(strides.max(initial=1))
    return slice(starts[0], starts[-1] + 1, stride) if len(starts) and (strides == stride).all() else None


def _require_room(rows: int, row_bytes: int) -> None:
    """Refuse a copy that would get the process killed."""
    if rows * row_bytes > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2:
        raise DepthstoreError(
            f"A copy of {rows:,} rows with their history is {rows * row_bytes / 1e9:,.0f} GB, over half of this "
            "machine's memory. Take them a few at a time, with the training set's `batches(size, rows)`."
        )


def read_history(
    tracks: Sequence[InstrumentSteps],
    history: int,
    no_steps: pl.DataFrame,
    read: Callable[[pl.DataFrame], list[pl.Series]],
) -> tuple[Sequences, list[pl.Series]]:
    """The sequences of the tracks' rows, and the features at the rows themselves. `read` gives features of requests."""
    starts = np.empty(sum(len(track.rows) for track in tracks), np.int64)
    asked, filled, times, count = [no_steps], [np.empty(0, np.bool_)], [np.empty(0, np.int64)], 0
    for track in tracks:
        # Leave room before each break, so that no window reaches across it.
        slots = np.arange(track.steps.height) + (history - 1) * np.cumsum(track.breaks)
        needed = with_earlier(slots[track.places], history - 1)
        following = np.searchsorted(slots, needed)
        filled.append(slots[following] == needed)
        asked.append(track.steps[following[filled[-1]]])
        times.append(times_of(track.steps)[following])
        starts[track.rows] = count + np.searchsorted(needed, slots[track.places]) - (history - 1)
        count += len(needed)
    requests, real = pl.concat(asked), np.flatnonzero(np.concatenate(filled))
    # In pieces, since a read takes several times the memory of its result.
    pieces = range(0, max(requests.height, 1), _STEPS_A_READ)
    columns = pl.concat(
        pl.DataFrame(read(requests.slice(first, _STEPS_A_READ))) for first in pieces
    ).get_columns()
    steps, own = np.full((count, len(columns)), np.nan), np.searchsorted(real, starts + history - 1)
    for number, column in enumerate(columns):
        steps[real, number] = as_floats(column)
        columns[number] = column.gather(own)
    steps.flags.writeable = False
    return Sequences(steps, np.concatenate(times), starts, history), columns


def as_floats(column: pl.Series) -> np.ndarray:
    try:
        return column.cast(pl.Float64).to_numpy()
    except pl.exceptions.PolarsError:
        raise DepthstoreError(
            f"The feature {column.name} is of type {column.dtype}, and X holds numbers. Leave it out, or encode it."
        ) from None
