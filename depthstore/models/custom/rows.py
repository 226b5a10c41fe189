"""A model's features and labels as arrays, read through the feature store."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.read.features import Column, FeatureReader
from depthstore.features.arrays import rows_at
from depthstore.features.view import Definition
from depthstore.lake import Day
from depthstore.models.custom.declare import Model
from depthstore.models.custom.fitted import as_array
from depthstore.times import DAY, midnight

_BATCH_ROWS = 200_000


def requests_at(day: Day, times: np.ndarray) -> pl.DataFrame:
    return rows_at(times, {}, "ts").select(venue=pl.lit(day.venue), symbol=pl.lit(day.symbol), ts="ts")


def feature_batches(
    reader: FeatureReader, model: Model, day: Day, columns: list[Column]
) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
    """The day's grid as requests, with the features at each. Training and predicting read the same way."""
    if any(_is_too_fast(reader, column.view, day) for column in columns):
        return
    grid = np.arange(midnight(day.date), midnight(day.date) + DAY, model.definition.cadence)
    yield from features_at(reader, day, grid, columns)


def features_at(
    reader: FeatureReader, day: Day, grid: np.ndarray, columns: list[Column]
) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
    for start in range(0, len(grid), _BATCH_ROWS):
        requests = requests_at(day, grid[start : start + _BATCH_ROWS])
        yield requests, as_array(pl.DataFrame(reader.features(requests, columns)))


def _is_too_fast(reader: FeatureReader, view: Definition, day: Day) -> bool:
    """Whether the view is not built for the day's books. One instrument of minute snapshots must not stop a build."""
    reader.plan.verdicts.require_judged([day])
    try:
        if not reader.plan.expects(view, day):
            reader.plan.served(view, day)
    except DepthstoreError:
        return True
    return False


def label_values(model: Model, labels: pl.DataFrame, classes: list[int] | None) -> np.ndarray:
    """What the estimator is to predict, with NaN for null. `labels` is from `labels_at`."""
    label = labels.to_series()
    values = label.cast(pl.Float64).to_numpy()
    if classes is None:
        return values
    if model.training.classes is None and label.dtype.is_float():
        return np.sign(values)
    if len(others := values[~np.isin(values, classes) & ~np.isnan(values)]):
        raise DepthstoreError(
            f"The label of {model} has the value {others[0]:g}, and its classes are {classes}. List them all in "
            "classes=[...]."
        )
    return values
