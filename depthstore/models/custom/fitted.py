"""A fitted fold: loading it from the lake, and predicting from features."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.build.folds import FoldKey, fold_provenance
from depthstore.feature_store.read.features import FeatureReader
from depthstore.feature_store.read.requests import as_frame
from depthstore.features.view import Definition
from depthstore.lake import Lake
from depthstore.models.custom import estimator_file
from depthstore.models.custom.estimators import column_names
from depthstore.models.custom.tables import folds_table
from depthstore.times import Month


class FittedModel:
    """One fold of a model. `details` is its row of the table of folds, less the estimator.

    `features` are what to ask `get_features` for, and `feature_names` the columns that it then gives.
    """

    def __init__(self, row: Mapping[str, Any], trusted: Iterable[Any] = ()) -> None:
        self.details = {name: value for name, value in row.items() if name != "estimator"}
        self.estimator = estimator_file.load(row["estimator"], trusted)
        self.features: list[str] = row["features"]
        self.feature_names: list[str] = row["feature_names"]
        self.trained_until: datetime = row["trained_until"]
        self.columns = column_names(row["classes"])

    def __repr__(self) -> str:
        return (
            f"FittedModel({type(self.estimator).__name__} on {self.details['rows']:,} rows of "
            f"{len(self.features)} features, trained until {self.trained_until.isoformat()})"
        )

    def predict(self, features: Any, in_sample: bool = False) -> pl.DataFrame:
        """A row of predictions for each row of a frame that `get_features` gave.

        A time up to `trained_until` is refused without `in_sample`, as the model has seen what followed it.
        """
        rows = as_frame(features)
        if absent := [name for name in self.feature_names if name not in rows.columns]:
            raise DepthstoreError(
                f"The frame lacks {absent[0]}. Pass get_features(requests, model.features)."
            )
        if (
            not in_sample
            and rows.height
            and (rows["ts"].dt.convert_time_zone("UTC") <= self.trained_until).any()
        ):
            raise DepthstoreError(
                f"The model has seen labels up to {self.trained_until.isoformat()}, and some of these rows are no "
                "later. Load an earlier month's model, or pass in_sample=True."
            )
        values = self.predict_array(as_array(rows.select(self.feature_names)))
        return pl.DataFrame(values, self.columns, orient="row", nan_to_null=True)

    def predict_array(self, X: np.ndarray) -> np.ndarray:
        """From values by [row, feature], with NaN for null, those by [row, column] of `columns`. It reads no lake."""
        values = np.full((len(X), len(self.columns)), np.nan)
        if (usable := usable_rows(X, self.features, self.details["takes_nulls"])).any():
            values[usable] = self._outputs(X if usable.all() else X[usable])
        values[~np.isfinite(values).all(axis=1)] = np.nan
        return values

    def _outputs(self, X: np.ndarray) -> np.ndarray:
        classes, seen = self.details["classes"], self.details["classes_seen"]
        predicted = np.reshape(self.estimator.predict(X), len(X))
        if classes is None:
            return predicted[:, None]
        numbers, probabilities = predicted.astype(int), np.zeros((len(X), len(classes)))
        knows = hasattr(self.estimator, "predict_proba")
        probabilities[:, np.searchsorted(classes, seen)] = (
            self.estimator.predict_proba(X) if knows else np.eye(len(seen))[numbers]
        )
        return np.column_stack([np.take(seen, numbers), probabilities])


def as_array(features: pl.DataFrame) -> np.ndarray:
    return features.cast(pl.Float64).to_numpy(order="c", writable=True)


def usable_rows(X: np.ndarray, features: Sequence[str], takes_nulls: bool) -> np.ndarray:
    """Each view must give a value, since lost data may withhold a prediction but never change it."""
    known, views = ~np.isnan(X), np.array([each.partition(":")[0] for each in features])
    if not takes_nulls:
        return np.asarray(known.all(axis=1))
    return np.all([known[:, views == view].any(axis=1) for view in {*views}], axis=0)


def current_fold(reader: FeatureReader, model: Definition, key: FoldKey) -> dict[str, Any]:
    """A fold's row. It raises unless the fold is built and up to date."""
    lake, table = reader.lake, folds_table(model).name
    if not lake.is_current(table, key, fold_provenance(reader.plan, model, key)):
        raise DepthstoreError(
            f"The fold of {model} for {key} is not built, or is stale. Run `depthstore build`."
        )
    return dict(lake.parquet(lake.files(table)[key]).read().to_pylist()[0])


def load_model(
    lake: Lake | str | os.PathLike[str],
    name: str,
    venue: str,
    symbol: str,
    *,
    month: str | None = None,
    trusted: Iterable[Any] = (),
) -> FittedModel:
    """The fold of a `@model` that predicts `month` (YYYY-MM), or else the latest that was fitted.

    name: `edge`, or `edge@2` for a version.
    trusted: your own classes and functions that the estimator holds. No code is run from the lake.
    """
    reader = FeatureReader(lake.latest() if isinstance(lake, Lake) else Lake(lake))
    model = reader.versions.servable(name)
    if model.training is None:
        raise DepthstoreError(f"{model} is a view, and not a model.")
    table, asked = folds_table(model).name, month and str(Month.parse(month))
    stored = [FoldKey(*key) for key in reader.lake.files(table) if key[:2] == (venue, symbol)]
    problem = None
    for key in reversed([key for key in stored if asked in (None, key.month)]):
        if (row := current_fold(reader, model, key))["estimator"] is not None:
            return FittedModel(key._asdict() | row, trusted)
        problem = problem or row["problem"]
    raise DepthstoreError(
        f"{model} has no fitted fold for {venue} {symbol}{f' in {month}' if month else ''}. "
        + (problem or f"A fold needs data from before its month. The table {table} lists those that it has.")
    )
