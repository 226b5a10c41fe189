"""Training sets: features as they were known at each time, beside the labels that followed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl
import xxhash

from depthstore.errors import DepthstoreError
from depthstore.feature_store.read.features import FeatureReader
from depthstore.feature_store.read.requests import KEYS, times_of
from depthstore.feature_store.training.labels import AVAILABLE_AT, label_columns
from depthstore.feature_store.training.splits import TimeSplits
from depthstore.features.arrays import micros, rows_at
from depthstore.features.view import LABEL_START, Duration
from depthstore.lake import Day, Lake
from depthstore.market.schemas import is_synthetic
from depthstore.market.timeline import NEVER
from depthstore.times import DAY, Month, day_of, duration, midnight

HELD_BACK_SCHEMA = {"venue": pl.String, "symbol": pl.String, "date": pl.Date, "check_name": pl.String}
_MOST_GRID_ROWS = 200_000_000


class RequestGrid(NamedTuple):
    """Times `every` microseconds apart from `start` to before `end`, on the days that an instrument has data."""

    every: int
    start: int | None
    end: int | None
    instruments: Sequence[Sequence[str]] | None


@dataclass(frozen=True)
class Manifest:
    """What a training set was read from: columns as `view@version:name`, and the Delta version of each table."""

    features: list[str]
    labels: list[str]
    table_versions: dict[str, int]
    synthetic: bool
    digest: str
    """A hash of the times, features and labels."""


@dataclass(frozen=True, repr=False, eq=False)
class TrainingSet:
    """`frame` has the requests' columns, the features, the labels, `label_start_at` and `label_available_at`.

    `held_back` has the instrument-days in its time span that failed a quality check, and so have no rows.
    `unlabelled` counts the requests that were left out for want of a label.
    """

    frame: pl.DataFrame
    feature_names: list[str]
    label_names: list[str]
    held_back: pl.DataFrame
    unlabelled: int
    manifest: Manifest
    _lake: str = field(repr=False)

    def __repr__(self) -> str:
        return (
            f"TrainingSet({self.frame.height:,} {'synthetic ' * self.manifest.synthetic}rows, "
            f"{len(self.feature_names)} features, labels {self.label_names}, {self.unlabelled:,} requests without a "
            f"label left out, {self.held_back.n_unique(Day._fields)} days held back)"
        )

    def __len__(self) -> int:
        return self.frame.height

    @property
    def X(self) -> np.ndarray:
        """The features as floats, with NaN for null."""
        return self.frame.select(pl.col(self.feature_names).cast(pl.Float64)).to_numpy()

    @property
    def y(self) -> np.ndarray:
        """The label, or a column for each if there are several."""
        labels = self.frame.select(self.label_names)
        return labels.to_series().to_numpy() if labels.width == 1 else labels.to_numpy()

    def filter(self, *conditions: pl.Expr) -> TrainingSet:
        """Some of its rows, with splits to match."""
        return replace(self, frame=self.frame.filter(*conditions))

    def chronological(
        self, test_share: float = 0.2, *, purge: Duration = "0s", embargo: Duration = "0s"
    ) -> TimeSplits:
        """One split, which tests on the last rows in time.

        A training row is left out unless its labels were known, and `purge` had passed since its `ts`, at least
        `embargo` before the test begins.
        """
        if not 0 < test_share < 1:
            raise DepthstoreError(f"test_share must be between 0 and 1; got {test_share!r}.")
        times = np.sort(times_of(self.frame))
        starts = times[round(len(times) * (1 - test_share)) :][:1]
        return self._splits([(int(start), NEVER) for start in starts], purge, embargo)

    def walk_forward(
        self, *, training_months: int = 1, purge: Duration = "0s", embargo: Duration = "0s"
    ) -> TimeSplits:
        """A split for each UTC month after the first `training_months`, which trains on all earlier rows.

        `purge` and `embargo` are as in `chronological`.
        """
        months = sorted({Month.of(day_of(day * DAY)) for day in np.unique(times_of(self.frame) // DAY)})
        if not 1 <= training_months < len(months):
            raise DepthstoreError(
                f"training_months must be at least 1 and leave a month to test on; got {training_months!r}, and the "
                f"rows are from {len(months)} month(s). Within one month, use `chronological`."
            )
        periods = [
            (midnight(month.first), midnight(month.shift(1).first)) for month in months[training_months:]
        ]
        return self._splits(periods, purge, embargo)

    def save(self, name: str) -> str:
        """Keep its rows in the lake, so that `load_training_set(name)` gives them. Returns the manifest's address."""
        from depthstore.feature_store.training import saved

        return saved.save(Lake(self._lake), name, self)

    def _splits(self, periods: list[tuple[int, int]], purge: Duration, embargo: Duration) -> TimeSplits:
        times, waits = times_of(self.frame), (duration(purge, "purge"), duration(embargo, "embargo"))
        if min(waits) < 0:
            raise DepthstoreError(f"purge and embargo must not be negative; got {purge!r} and {embargo!r}.")
        settled = np.maximum(micros(self.frame, AVAILABLE_AT), times + waits[0])
        return TimeSplits(times, np.minimum(settled, NEVER - waits[1]) + waits[1], periods)


def training_set(
    reader: FeatureReader,
    features: Sequence[str],
    labels: Sequence[str],
    requests: pl.DataFrame | RequestGrid,
    max_age: int | None,
    keep_unlabelled: bool,
) -> TrainingSet:
    asked = _grid_requests(reader, requests) if isinstance(requests, RequestGrid) else requests
    if taken := {AVAILABLE_AT, LABEL_START}.intersection(asked.columns):
        raise DepthstoreError(f"requests already have a column {min(taken)}. Rename it.")
    inputs = reader.resolve(features, asked.columns)
    targets = reader.resolve(labels, [*asked.columns, *(column.alias for column in inputs)], labels=True)
    outcomes = label_columns(reader, asked, targets)
    labelled = outcomes.select(pl.all_horizontal(pl.all().is_not_null()) | keep_unlabelled).to_series()
    kept = asked.filter(labelled)
    frame = kept.hstack(reader.features(kept, inputs, max_age)).hstack(outcomes.filter(labelled))
    held_back = _held_back(reader, asked)
    manifest = Manifest(
        features=[column.reference for column in inputs],
        labels=[column.reference for column in targets],
        table_versions=reader.lake.versions_read(),
        synthetic=is_synthetic(reader.lake),
        digest=_digest(frame.select("ts", *frame.columns[asked.width :]).drop(LABEL_START)),
    )
    names = [column.alias for column in inputs], [column.alias for column in targets]
    return TrainingSet(frame, *names, held_back, asked.height - frame.height, manifest, reader.lake.address)


def _digest(frame: pl.DataFrame) -> str:
    hashed = xxhash.xxh3_128()
    for column in frame:
        values = column.drop_nulls().to_physical()
        hashed.update(column.is_null().to_numpy().tobytes())
        hashed.update(
            "\0".join(values).encode() if values.dtype == pl.String else values.to_numpy().tobytes()
        )
    return hashed.hexdigest()


def _grid_requests(reader: FeatureReader, grid: RequestGrid) -> pl.DataFrame:
    chosen = reader.known if grid.instruments is None else [tuple(each) for each in grid.instruments]
    reader.instruments(pl.DataFrame(chosen, dict.fromkeys(KEYS[:2], pl.String), orient="row"))
    origin, spans = grid.start or 0, []
    for day in reader.plan.verdicts.days():
        start = max(midnight(day.date), origin)
        end = min(midnight(day.date) + DAY, NEVER if grid.end is None else grid.end)
        if day[:2] in chosen and start < end:
            spans.append((day, start + (origin - start) % grid.every, end))
    if (count := sum((end - start) // grid.every for _, start, end in spans)) > _MOST_GRID_ROWS:
        raise DepthstoreError(
            f"That grid has {count:,} rows, and a training set holds at most {_MOST_GRID_ROWS:,}. Give a longer "
            "`every`, or `start`, `end` and `instruments`."
        )
    if not spans:
        raise DepthstoreError("The lake has no data of those instruments between start and end.")
    parts = (
        rows_at(np.arange(start, end, grid.every), {}, "ts").select(
            venue=pl.lit(day.venue), symbol=pl.lit(day.symbol), ts="ts"
        )
        for day, start, end in spans
    )
    return pl.concat(parts).sort("ts", maintain_order=True)


def _held_back(reader: FeatureReader, requests: pl.DataFrame) -> pl.DataFrame:
    times, days = times_of(requests), []
    for venue, symbol, rows in reader.instruments(requests):
        first, last = day_of(times[rows].min()), day_of(times[rows].max())
        days += [day for day in reader.held_back if day[:2] == (venue, symbol) and first <= day.date <= last]
    found = [
        (*day, check) for day, checks in reader.plan.verdicts.held_back(days).items() for check in checks
    ]
    return pl.DataFrame(found, HELD_BACK_SCHEMA, orient="row")
