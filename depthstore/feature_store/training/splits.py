"""Splits in time, in which no training label overlaps the test. They work on bare arrays, in any order.

`times` are the rows' own, and `known_at` is when each row's labels became known. Both are microseconds.
`purge` treats every label as lasting at least that long. `embargo` is time to leave clear beside the test.
"""

import re
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from depthstore.errors import DepthstoreError
from depthstore.features.view import Duration
from depthstore.market.timeline import NEVER
from depthstore.times import DAY, Month, day_of, duration, from_micros, midnight

_MOST_FOLDS = 10_000


class Fold(NamedTuple):
    """It tests on the rows from `test_start` to before `test_end`, and trains on none before `train_start`."""

    test_start: int
    test_end: int
    train_start: int = -NEVER

    def rows(
        self, times: np.ndarray, known_at: np.ndarray, embargo: int = 0, reads_from: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of its training rows and of its test rows. A training label is known before the test begins.

        With `reads_from`, the earliest time that each row reads, it also trains on the rows that read nothing until
        the test's last label is known.
        """
        test = (times >= self.test_start) & (times < self.test_end)
        train = (
            (times >= self.train_start) & (times < self.test_start) & (known_at <= self.test_start - embargo)
        )
        if reads_from is not None:
            # A row with no label is never known, and so has nothing to give away.
            last = int(known_at[test & (known_at < NEVER)].max(initial=self.test_start))
            train |= (times >= self.test_end) & (reads_from >= last + embargo) & (known_at < NEVER)
        return np.flatnonzero(train), np.flatnonzero(test)


class TimeSplits:
    """Row numbers to train and test on. Pass it to scikit-learn as `cv`, or iterate over it.

    `folds` has the times of each split. A fold with no rows to train or to test on is left out.
    """

    def __init__(
        self,
        times: np.ndarray,
        known_at: np.ndarray,
        folds: Sequence[Fold],
        purge: Duration = "0s",
        embargo: Duration = "0s",
        reads_from: np.ndarray | None = None,
    ) -> None:
        least, wait = duration(purge, "purge"), duration(embargo, "embargo")
        if min(least, wait) < 0:
            raise DepthstoreError(f"purge and embargo must not be negative; got {purge!r} and {embargo!r}.")
        self._times, self._rules = times, (np.maximum(known_at, times + least), wait, reads_from)
        self.folds = [fold for fold in folds if all(map(len, fold.rows(times, *self._rules)))]
        if not self.folds:
            raise DepthstoreError(
                f"The {len(times):,} rows give no split with both training and test rows. Use a longer time span, "
                "or a shorter training period, label, purge or embargo."
            )

    def __repr__(self) -> str:
        return f"TimeSplits(tests from {', '.join(from_micros(each.test_start).isoformat() for each in self.folds)})"

    def __len__(self) -> int:
        return len(self.folds)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (fold.rows(self._times, *self._rules) for fold in self.folds)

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


def chronological(
    times: np.ndarray,
    known_at: np.ndarray,
    test_share: float = 0.2,
    *,
    purge: Duration = "0s",
    embargo: Duration = "0s",
) -> TimeSplits:
    """One split, which tests on the last rows in time."""
    if not 0 < test_share < 1:
        raise DepthstoreError(f"test_share must be between 0 and 1; got {test_share!r}.")
    starts = np.sort(times)[round(len(times) * (1 - test_share)) :][:1]
    return TimeSplits(times, known_at, [Fold(int(start), NEVER) for start in starts], purge, embargo)


def walk_forward(
    times: np.ndarray,
    known_at: np.ndarray,
    *,
    train: Duration | None = None,
    test: Duration = "1mo",
    expanding: bool = False,
    training_months: int | None = None,
    purge: Duration = "0s",
    embargo: Duration = "0s",
) -> TimeSplits:
    """A split for each period of length `test`, which trains on the `train` before it, or without that on all.

    Periods are counted from a UTC midnight, and "1mo" is a calendar month. The first follows a whole `train`, counted
    from the start of the first row's day, or of its period if that is shorter. With `expanding`, `train` is the least.
    `training_months` instead tests on each month after the first so many that have rows.
    """
    step, window = _Length.of(test, "test"), None if train is None else _Length.of(train, "train")
    if training_months is not None and (window is not None or step != _MONTH):
        raise DepthstoreError("Give either training_months, or train and test.")
    if window is None and step == _MONTH:
        starts = _later_months(times, 1 if training_months is None else training_months)
    else:
        starts = _period_starts(times, step, window) if len(times) else []
    if len(starts) > _MOST_FOLDS:
        raise DepthstoreError(
            f"test={test!r} gives {len(starts):,} splits, and the most is {_MOST_FOLDS:,}. Give a longer test."
        )
    folds = [
        Fold(start, step.after(start), -NEVER if expanding or window is None else window.after(start, -1))
        for start in map(int, starts)
    ]
    return TimeSplits(times, known_at, folds, purge, embargo)


def purged_k_fold(
    times: np.ndarray,
    known_at: np.ndarray,
    folds: int = 5,
    *,
    reads_from: np.ndarray | None = None,
    purge: Duration = "0s",
    embargo: Duration = "0s",
) -> TimeSplits:
    """Splits that test on consecutive blocks with equal numbers of rows, and train on the rows to both sides.

    `reads_from` is the earliest time that each row reads, where that is before its own.
    """
    if not isinstance(folds, Integral) or not 2 <= folds <= min(len(times), _MOST_FOLDS):
        raise DepthstoreError(
            f"folds must be a whole number from 2 to {_MOST_FOLDS:,}, and at most the {len(times):,} rows; "
            f"got {folds!r}."
        )
    starts = np.unique(np.sort(times)[np.arange(folds) * len(times) // folds]).tolist()
    blocks = [Fold(start, end) for start, end in zip(starts, [*starts[1:], NEVER], strict=True)]
    return TimeSplits(times, known_at, blocks, purge, embargo, times if reads_from is None else reads_from)


class _Length(NamedTuple):
    """So many calendar months, or so many microseconds."""

    months: int
    micros: int

    @classmethod
    def of(cls, value: Duration, name: str) -> "_Length":
        months = re.fullmatch(r"(\d+)\s*mo", str(value).strip())
        length = cls(int(months[1]), 0) if months else cls(0, duration(value, name))
        if not (0 < length.months <= 1_200 or 0 < length.micros <= 36_500 * DAY):
            raise DepthstoreError(f"{name} must be above 0s and at most 100 years; got {value!r}.")
        return length

    def after(self, time: int, count: int = 1) -> int:
        """A day that the later month lacks, such as the 31st, becomes its last."""
        month = Month.of(day_of(time))
        later = month.shift(count * self.months)
        day = midnight(later.first) + (min(day_of(time).day, later.last.day) - 1) * DAY
        return day + time % DAY + count * self.micros


_MONTH = _Length(1, 0)


def _months(times: np.ndarray) -> np.ndarray:
    """Since January 1970."""
    return np.asarray(times).astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)


def _month_starts(months: np.ndarray) -> list[int]:
    return [midnight(Month(1970, 1).shift(each).first) for each in months.tolist()]


def _later_months(times: np.ndarray, skipped: int) -> list[int]:
    months = np.unique(_months(times))
    if not 1 <= skipped < len(months):
        raise DepthstoreError(
            f"training_months must be at least 1 and leave a month to test on; got {skipped!r}, and the rows are from "
            f'{len(months)} month(s). For a shorter span, give lengths such as train="5d", test="1d".'
        )
    return _month_starts(months[skipped:])


def _period_starts(times: np.ndarray, step: _Length, window: _Length | None) -> list[int]:
    """Of the test periods that have rows."""
    first, unit = int(times.min()), min(step.micros or DAY, DAY)
    origin = first - first % DAY % unit
    ready = origin + 1 if window is None else window.after(origin)
    if step.months:
        month = _months(np.array(ready - 1)) + 1
        periods = np.unique((_months(times) - month) // step.months)
        return _month_starts(month + periods[periods >= 0] * step.months)
    start = step.after(origin) if window is None else ready + (origin - ready) % unit
    periods = np.unique((times - start) // step.micros)
    return list((start + periods[periods >= 0] * step.micros).tolist())
