"""Training sets: features as they were known at each time, beside the labels that followed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from depthstore import notebook
from depthstore.errors import DepthstoreError
from depthstore.feature_store.read.requests import times_of
from depthstore.feature_store.training import splits
from depthstore.feature_store.training.history import Sequences, as_floats
from depthstore.feature_store.training.labels import AVAILABLE_AT
from depthstore.feature_store.training.splits import TimeSplits
from depthstore.features.arrays import micros
from depthstore.features.view import LABEL_START, Duration
from depthstore.lake import Day, Lake

HELD_BACK_SCHEMA = {"venue": pl.String, "symbol": pl.String, "date": pl.Date, "check_name": pl.String}
_MOST_DESCRIBED = 60


@dataclass(frozen=True)
class Manifest:
    """What a training set was read from: columns as `view@version:name`, and the Delta version of each table."""

    features: list[str]
    labels: list[str]
    table_versions: dict[str, int]
    synthetic: bool
    digest: str
    """A hash of the times, features and labels."""
    sampling: str | None = None
    history: int | None = None


@dataclass(frozen=True, repr=False, eq=False)
class TrainingSet:
    """`frame` has the requests' columns, the features, the labels, `label_start_at` and `label_available_at`.

    `held_back` has the instrument-days in its time span that failed a quality check, and so have no rows.
    `unlabelled` counts the requests that were left out for want of a label.
    `sequences` is `X` if it has a history.

    Each split leaves out the training rows whose labels overlap the test. `purge` treats every label as lasting at
    least that long, and `embargo` is time to leave clear beside the test.
    """

    frame: pl.DataFrame
    feature_names: list[str]
    label_names: list[str]
    held_back: pl.DataFrame
    unlabelled: int
    manifest: Manifest
    _lake: str = field(repr=False)
    sequences: Sequences | None = None

    def __repr__(self) -> str:
        return (
            f"TrainingSet({self.frame.height:,} {'synthetic ' * self.manifest.synthetic}rows, "
            f"{len(self.feature_names)} features, labels {self.label_names}, {self.unlabelled:,} requests without a "
            f"label left out, {self.held_back.n_unique(Day._fields)} days held back)"
        )

    def _repr_html_(self) -> str:
        times = self.frame["ts"]
        facts = {
            "Times": len(self) and f"{times.min()!s} to {times.max()!s}",
            "Sampling": self.manifest.sampling,
            "History": self.manifest.history and f"{self.manifest.history} steps",
            "Left out for want of a label": self.unlabelled and f"{self.unlabelled:,}",
        }
        roles = dict.fromkeys(self.label_names, "label") | dict.fromkeys(self.feature_names, "feature")
        columns = [_described(self.frame[name], role) for name, role in roles.items()]
        return notebook.card(
            f"TrainingSet of {len(self):,} rows",
            self.manifest.synthetic,
            facts,
            notebook.table("Labels and features", pl.DataFrame(columns), _MOST_DESCRIBED),
            notebook.table("Days held back", self.held_back),
            notebook.table("Rows", self.frame, 5),
        )

    def __len__(self) -> int:
        return self.frame.height

    @property
    def X(self) -> Any:
        """Floats with NaN for null: (rows, features), or with a history (rows, history, features), oldest first."""
        if self.sequences is not None:
            return self.sequences
        values = np.empty((len(self), len(self.feature_names)), order="F")
        for number, name in enumerate(self.feature_names):
            values[:, number] = as_floats(self.frame[name])
        return values

    @property
    def y(self) -> np.ndarray:
        """The label, or a column for each if there are several."""
        labels = self.frame.select(self.label_names)
        return labels.to_series().to_numpy() if labels.width == 1 else labels.to_numpy()

    def filter(self, *conditions: pl.Expr) -> TrainingSet:
        """Some of its rows, with splits to match. Each keeps its whole history."""
        if self.sequences is None:
            return replace(self, frame=self.frame.filter(*conditions))
        kept = self.frame.with_columns(_kept=pl.all_horizontal(*conditions).fill_null(False))["_kept"]
        return replace(self, frame=self.frame.filter(kept), sequences=self.sequences.only(kept.to_numpy()))

    def batches(
        self, size: int, rows: np.ndarray | None = None, *, seed: int | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Copies of `X` and `y`, `size` rows at a time. `rows` is one side of a split, and a `seed` shuffles them."""
        if not isinstance(size, Integral) or size < 1:
            raise DepthstoreError(f"size must be a whole number from 1; got {size!r}.")
        X, y, order = self.X, self.y, np.arange(len(self))[slice(None) if rows is None else rows]
        order = order if seed is None else np.random.default_rng(seed).permutation(order)
        parts = (order[first : first + size] for first in range(0, len(order), size))
        return ((X[part], y[part]) for part in parts)

    def chronological(
        self, test_share: float = 0.2, *, purge: Duration = "0s", embargo: Duration = "0s"
    ) -> TimeSplits:
        """One split, which tests on the last rows in time."""
        return splits.chronological(*self._times(), test_share, purge=purge, embargo=embargo)

    def walk_forward(
        self,
        *,
        train: Duration | None = None,
        test: Duration = "1mo",
        expanding: bool = False,
        training_months: int | None = None,
        purge: Duration = "0s",
        embargo: Duration = "0s",
    ) -> TimeSplits:
        """A split for each period of length `test`, counted from a UTC midnight. "1mo" is a calendar month.

        train: how much of the time before each test it trains on; by default all.
        expanding: train on all, and take `train` as the least.
        training_months: test on each month after the first so many, in place of `train` and `test`.
        """
        return splits.walk_forward(
            *self._times(),
            train=train,
            test=test,
            expanding=expanding,
            training_months=training_months,
            purge=purge,
            embargo=embargo,
        )

    def purged_k_fold(
        self, folds: int = 5, *, purge: Duration = "0s", embargo: Duration = "0s"
    ) -> TimeSplits:
        """Splits that test on consecutive blocks of rows, and train on both sides.

        A later row trains only if its label and its history begin after the test's last label is known.
        """
        times, known_at = self._times()
        first = times if self.sequences is None else self.sequences.times[self.sequences.starts]
        first = np.minimum(first, micros(self.frame, LABEL_START)) if LABEL_START in self.frame else first
        return splits.purged_k_fold(times, known_at, folds, reads_from=first, purge=purge, embargo=embargo)

    def save(self, name: str) -> str:
        """Keep its rows in the lake, so that `load_training_set(name)` gives them. Returns the manifest's address."""
        from depthstore.feature_store.training import saved

        return saved.save(Lake(self._lake), name, self)

    def _times(self) -> tuple[np.ndarray, np.ndarray]:
        return times_of(self.frame), micros(self.frame, AVAILABLE_AT)


def _described(column: pl.Series, role: str) -> dict[str, object]:
    numbers = (
        column.cast(pl.Float64)
        if column.dtype.is_numeric() or column.dtype == pl.Boolean
        else pl.Series([], dtype=pl.Float64)
    )
    figures = {"mean": numbers.mean(), "std": numbers.std(), "min": numbers.min(), "max": numbers.max()}
    return {"column": column.name, "role": role, "nulls": column.null_count(), **figures}
