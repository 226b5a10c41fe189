"""Fitting one fold, on the rows whose labels were known before its month."""

import sys
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from depthstore.errors import DepthstoreError
from depthstore.feature_store.build.folds import FoldKey, label_definition, training_days
from depthstore.feature_store.read.features import Column, FeatureReader
from depthstore.feature_store.read.numeric import numeric_columns
from depthstore.feature_store.training.labels import AVAILABLE_AT, labels_at
from depthstore.feature_store.training.splits import Fold
from depthstore.features.arrays import micros
from depthstore.market.timeline import NEVER
from depthstore.models.custom import estimator_file
from depthstore.models.custom.declare import Model
from depthstore.models.custom.estimators import classes_of, failure, new_estimator, takes_nulls
from depthstore.models.custom.fitted import FittedModel, usable_rows
from depthstore.models.custom.recipe import Recipe
from depthstore.models.custom.rows import feature_batches, label_values
from depthstore.times import from_micros

_MOST_VALUES = 1_000_000_000
"""Of a fold's features: 8 GB."""
_TRIAL_ROWS = 100


def fit_fold(reader: FeatureReader, model: Model, key: FoldKey) -> dict[str, Any]:
    """A row of the table of folds. It has a `problem` and no estimator if the data cannot give one."""
    training, estimator, classes = model.training, new_estimator(model), classes_of(model)
    columns = numeric_columns(reader, model.features)
    references = [column.reference for column in columns]
    with_nulls = takes_nulls(estimator) if training.allow_nulls is None else training.allow_nulls
    parts, nulls, labelled, size = [], np.zeros(len(columns), int), 0, 0
    for X, y, times, known_at in _training_batches(reader, model, key, columns, classes):
        usable = usable_rows(X, references, with_nulls)
        nulls, labelled = nulls + np.isnan(X).sum(axis=0), labelled + len(X)
        parts.append((X[usable], y[usable], times[usable], known_at[usable]))
        if (size := size + parts[-1][0].size) > _MOST_VALUES:
            raise DepthstoreError(
                f"The fold of {model} for {key} has over {_MOST_VALUES:,} feature values. Give a longer `every`, a "
                "shorter `train` or fewer features."
            )
    count = sum(len(part[1]) for part in parts)
    row: dict[str, Any] = {
        "rows": count,
        "rows_left_out": labelled - count,
        "features": references,
        "feature_names": [column.alias for column in columns],
        "takes_nulls": with_nulls,
        "classes": classes,
    }
    if count < training.min_rows:
        problem = f"It has {count:,} training rows, and min_rows is {training.min_rows:,}."
        if left_out := labelled - count:
            worst = references[int(nulls.argmax())]
            problem += f" {left_out:,} more were left out for a null feature, most often {worst}."
        return row | {"problem": problem}
    y, times, known_at = (np.concatenate([part[place] for part in parts]) for place in (1, 2, 3))
    X = _joined(parts, count)
    row |= {"trained_from": from_micros(times.min()), "trained_until": from_micros(known_at.max())}
    if classes is None:
        row["baseline"] = [y.mean()]
    else:
        row["baseline"] = [np.mean(y == each) for each in classes]
        # Some libraries take only classes that are numbered from zero.
        seen, y = np.unique(y.astype(int), return_inverse=True)
        row["classes_seen"] = seen.tolist()
        if len(seen) < 2:
            return row | {"problem": f"Every training label is of the class {seen[0]}."}
    return row | _fitted(model, key, estimator, X, y, row)


def _training_batches(
    reader: FeatureReader, model: Model, key: FoldKey, columns: list[Column], classes: list[int] | None
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """Features, labels, the rows' times, and when each label became known."""
    plan, training = reader.plan, model.training
    fold = Fold(key.start, NEVER, -NEVER if training.train is None else key.start - training.train)
    # A label that is known at the month's first instant is left out too, since that instant is predicted.
    embargo, label = max(training.embargo, 1), label_definition(plan, model.definition)
    for day in training_days(plan, model.definition, key):
        for requests, X in feature_batches(reader, model, day, columns) if plan.expects(label, day) else ():
            if (valued := ~np.isnan(X).all(axis=1)).any():
                labels = labels_at(reader, requests := requests.filter(valued), [model.label])
                times, known_at = micros(requests, "ts"), micros(labels, AVAILABLE_AT)
                y = label_values(model, labels, classes)
                rows = fold.rows(times, np.where(np.isnan(y), NEVER, known_at), embargo)[0]
                yield X[valued][rows], y[rows], times[rows], known_at[rows]


def _joined(parts: list[Any], count: int) -> np.ndarray:
    """The parts' features. Each part is let go once it is copied, so that they are never in memory twice."""
    X = np.empty((count, parts[0][0].shape[1]))
    while parts:
        part = parts.pop()[0]
        X[count - len(part) : count] = part
        count -= len(part)
    return X


def _fitted(
    model: Model, key: FoldKey, estimator: Any, X: np.ndarray, y: np.ndarray, row: dict[str, Any]
) -> dict[str, Any]:
    started, trial = time.perf_counter(), X[:_TRIAL_ROWS].copy()
    try:
        with redirect_stdout(sys.stderr):
            estimator.fit(X, y)
        seconds, expected = time.perf_counter() - started, estimator.predict(trial.copy())
    except Exception as error:
        raise failure(model, f"could not be fitted for {key}", error) from error
    try:
        content = estimator_file.dump(estimator)
        loaded = FittedModel(row | {"estimator": content}, Recipe(model).trusted)
        np.testing.assert_allclose(
            loaded.estimator.predict(trial), expected, 1e-6, err_msg="Its copy differs."
        )
    except Exception as error:
        raise failure(model, "has an estimator that cannot be kept without pickle", error) from error
    return {"estimator": content, "fit_seconds": seconds}
