"""A day's predictions: as the rows of the model's view, and beside their labels."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.build.compute import numbered
from depthstore.feature_store.build.folds import FoldKey, label_definition, training_days
from depthstore.feature_store.read.features import FeatureReader
from depthstore.feature_store.training.labels import AVAILABLE_AT, labels_at
from depthstore.features.arrays import TIME, micros
from depthstore.features.view import Span
from depthstore.lake import Day
from depthstore.models.custom.declare import Model
from depthstore.models.custom.estimators import column_names, failure
from depthstore.models.custom.fitted import FittedModel, current_fold
from depthstore.models.custom.recipe import Recipe
from depthstore.models.custom.rows import feature_batches, features_at, label_values, requests_at
from depthstore.models.evaluation.losses import brier, squared_error
from depthstore.times import DAY, day_of


def predictions(reader: FeatureReader, model: Model, fitted: FittedModel, day: Day) -> pl.DataFrame | None:
    """They are made from features alone, so whether a row exists says nothing of what came after it."""
    rows = _predicted(
        model, fitted, day, feature_batches(reader, model, day, reader.resolve(fitted.features))
    )
    return None if rows is None else numbered(rows)


def predictor(
    stored: FeatureReader, model: Model, key: FoldKey
) -> Callable[[FeatureReader, Span], pl.DataFrame | None]:
    """A function that gives the fold's predictions for a span, from the features of any reader."""
    if not training_days(stored.plan, model.definition, key):
        raise DepthstoreError(
            f"{model} has no fold for {key}, as the lake has no earlier rows to fit one on."
        )
    row = current_fold(stored, model.definition, key)
    if not row["estimator"]:
        raise DepthstoreError(f"{model} has no predictions for {key}. {row['problem']}")
    fitted = FittedModel(row, Recipe(model).trusted)

    def predict(reader: FeatureReader, span: Span) -> pl.DataFrame | None:
        day, grid = Day(*span.instrument, day_of(span.start)), span.grid(model.definition.cadence or DAY)
        return _predicted(model, fitted, day, features_at(reader, day, grid, reader.resolve(fitted.features)))

    return predict


def _predicted(
    model: Model, fitted: FittedModel, day: Day, batches: Iterable[tuple[pl.DataFrame, np.ndarray]]
) -> pl.DataFrame | None:
    parts = []
    for requests, X in batches:
        try:
            values = fitted.predict_array(X)
        except Exception as error:
            raise failure(model, f"could not predict {day}", error) from error
        stamps = requests.select("ts", available_at="ts")
        parts.append(stamps.hstack(pl.DataFrame(values, fitted.columns, orient="row", nan_to_null=True)))
    # The first null of a run is kept, or a read would go on serving the prediction before it.
    known = pl.col("prediction").is_not_null()
    return pl.concat(parts).filter(known | known.shift(fill_value=True)) if parts else None


def outcomes(
    reader: FeatureReader, model: Model, fold: dict[str, Any], day: Day, predicted: pl.DataFrame
) -> pl.DataFrame:
    """The rows of `model_predictions`. A classifier's loss is the Brier score."""
    classes, baseline = fold["classes"], np.array(fold["baseline"])
    y, known_at = np.full(predicted.height, np.nan), pl.Series([None] * predicted.height, dtype=TIME)
    if reader.plan.expects(label_definition(reader.plan, model.definition), day):
        labels = labels_at(reader, requests_at(day, micros(predicted, "ts")), [model.label])
        y, known_at = label_values(model, labels, classes), labels[AVAILABLE_AT]
    if classes is None:
        guess = baseline[0]
        losses = [squared_error(each, y) for each in (predicted["prediction"].to_numpy(), guess)]
    else:
        guess, numbers = (
            classes[baseline.argmax()],
            np.searchsorted(classes, np.nan_to_num(y, nan=classes[0])),
        )
        probabilities = predicted.select(column_names(classes)[1:]).to_numpy()
        both = probabilities, np.broadcast_to(baseline, probabilities.shape)
        losses = [np.where(np.isnan(y), np.nan, brier(each, numbers)) for each in both]
    return predicted.select(
        "ts",
        "prediction",
        baseline=float(guess),
        label=y,
        loss=losses[0],
        baseline_loss=losses[1],
        label_available_at=known_at,
        trained_until=pl.lit(fold["trained_until"], TIME),
    ).fill_nan(None)
