"""Splits in time, in which every training label is known before the test begins."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from depthstore.errors import DepthstoreError
from depthstore.times import from_micros


class TimeSplits:
    """Row numbers to train and test on. Pass it to scikit-learn as `cv`, or iterate over it.

    A test is the rows with `ts` in one of `periods`. Its training rows are those that are `settled` by its start.
    """

    def __init__(self, times: np.ndarray, settled: np.ndarray, periods: list[tuple[int, int]]) -> None:
        self._times, self._settled = times, settled
        self._periods = [period for period in periods if all(len(rows) for rows in self._fold(*period))]
        if not self._periods:
            raise DepthstoreError(
                f"The {len(times):,} rows give no split with both training and test rows. Use a longer time span, "
                "or a shorter label, purge or embargo."
            )

    def __repr__(self) -> str:
        return f"TimeSplits(tests from {', '.join(from_micros(start).isoformat() for start, _ in self._periods)})"

    def __len__(self) -> int:
        return len(self._periods)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (self._fold(*period) for period in self._periods)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return len(self)

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if X is not None and X.shape[0] != len(self._times):
            raise DepthstoreError(
                f"These splits are of {len(self._times):,} rows, and X has {X.shape[0]:,}. Use `filter` on the "
                "training set, and take X and the splits from the result."
            )
        return iter(self)

    def _fold(self, start: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        test = (self._times >= start) & (self._times < end)
        return np.flatnonzero((self._settled <= start) & (self._times < start)), np.flatnonzero(test)
