"""Declaring a model: a function that returns an estimator, and what to fit it on."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.build.folds import FoldKey, Training
from depthstore.features.arrays import micros
from depthstore.features.declare import collect, collecting, feature_view
from depthstore.features.view import Duration, Span, View
from depthstore.labels import Label
from depthstore.times import DAY, MILLISECOND, SECOND, duration, duration_text

if TYPE_CHECKING:
    from depthstore.feature_store.read.features import FeatureReader
    from depthstore.lake import Lake

_SHORTEST_STEP = 10 * MILLISECOND
_MOST_CLASSES = 100


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(View):
    """The view of a model's predictions. Its `function` only stands in for them in the probe of another view."""

    factory: Callable[[], Any]
    ordered_label: Label | None

    @property
    def training(self) -> Training:
        return Training.of(self.definition)

    @property
    def label(self) -> Label | str:
        return self.ordered_label or self.training.label

    @property
    def features(self) -> list[str]:
        """Each with its view's version."""
        pinned = {key.partition("@")[0]: key for key in self.definition.upstream}
        parts = (each.partition(":") for each in self.training.features)
        return [pinned.get(view, view) + colon + name for view, colon, name in parts]

    def predictor(
        self, stored: FeatureReader, key: FoldKey
    ) -> Callable[[FeatureReader, Span], pl.DataFrame | None]:
        """For live features, which lie in a package below this one. So does `edit_in`."""
        from depthstore.models.custom.predicting import predictor

        return predictor(stored, self, key)

    def edit_in(self, lake: Lake) -> str | None:
        from depthstore.models.custom.registration import edit_of

        return edit_of(lake, self)


def model(
    name: str | None = None,
    *,
    version: int,
    features: Sequence[str],
    label: Label | str,
    every: Duration,
    train: Duration | None = None,
    embargo: Duration = "0s",
    min_rows: int = 100,
    classes: Sequence[int] | None = None,
    allow_nulls: bool | None = None,
    instruments: Sequence[str] | None = None,
) -> Callable[[Callable[[], Any]], Model]:
    """Declare a function that returns an unfitted estimator, with scikit-learn's `fit` and `predict`.

    It is fitted for each instrument and month on what was known before that month, and its predictions for the month
    are served as the feature `<name>:prediction`.

    name: by default the function's.
    features: as in `get_features`. Another model's predictions can be among them.
    label: one from `depthstore.labels`, or a stored one such as "forward_1m:return_1m".
    every: the step of the grid on which it trains and predicts.
    train: how far before the month a fold's rows may lie; by default all earlier rows.
    embargo: how long before the month a training label must have been known.
    min_rows: a month with fewer training rows has no predictions.
    classes: the values of a classifier's label. By default it learns the label's sign: -1, 0 or 1.
    allow_nulls: whether the estimator gets null features, as NaN. By default it does if it says that it takes them.
        Otherwise a row with a null is neither trained on nor predicted.
    instruments: those that it is built for, such as `["bybit-linear *"]`; by default all.
    """
    if callable(name):
        raise DepthstoreError("Call it with its settings, as @model(version=1, features=..., ...).")
    references = [features] if isinstance(features, str) else list(features)
    step, wait = duration(every, "every"), duration(embargo, "embargo")
    span = None if train is None else duration(train, "train")
    whole_classes = classes is None or (
        all(type(each) is int for each in classes) and 2 <= len({*classes}) == len(classes) <= _MOST_CLASSES
    )
    rules = {
        f"features must be a list of names; got {features!r}": bool(references)
        and all(isinstance(each, str) for each in references),
        f'label must be one label, such as Return("1s"); got {label!r}': isinstance(label, Label | str),
        f"every must be at least 10ms, and divide a day; got {every!r}": step >= _SHORTEST_STEP
        and not DAY % step,
        f"embargo must not be negative; got {embargo!r}": wait >= 0,
        f"train must be longer than embargo; got {train!r}": span is None or span > wait,
        f"min_rows must be a whole number from 2; got {min_rows!r}": type(min_rows) is int and min_rows >= 2,
        f"classes must be 2 to {_MOST_CLASSES} different whole numbers; got {classes!r}": whole_classes,
        f"allow_nulls must be True, False or None; got {allow_nulls!r}": isinstance(allow_nulls, bool | None),
    }

    def declare(factory: Callable[[], Any]) -> Model:
        own_name = name or factory.__name__
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise DepthstoreError(f"The model {own_name}: {broken[0]}.")

        def stand_in(*inputs: pl.DataFrame) -> pl.DataFrame:
            from depthstore.models.custom.estimators import columns_of

            wave = np.sin(micros(inputs[0]) / SECOND)
            return inputs[0].select("available_at", **dict.fromkeys(columns_of(declared), (wave + 1) / 2))

        stand_in.__module__ = factory.__module__
        # Neither the plain view nor the label's is one of the lake's.
        with collecting():
            definition = feature_view(
                own_name,
                version=version,
                inputs=[each.partition(":")[0] for each in references],
                cadence=every,
                instruments=instruments,
            )(stand_in).definition
            ordered = label if isinstance(label, Label) else None
            training = Training(
                features=references,
                label=ordered.reference if ordered else str(label),
                label_view=None if ordered else str(label).partition(":")[0],
                label_definition=ordered.view().definition.as_json() if ordered else None,
                train=span,
                embargo=wait,
                min_rows=min_rows,
                classes=None if classes is None else sorted(classes),
                allow_nulls=allow_nulls,
            )
        description = "\n\n".join(filter(None, [inspect.getdoc(factory), _summary(training)]))
        definition = replace(definition, description=description, training=training._asdict())
        collect(declared := Model(definition, stand_in, factory=factory, ordered_label=ordered))
        return declared

    return declare


def models_among(views: Mapping[str, View]) -> list[Model]:
    return [view for view in views.values() if isinstance(view, Model)]


def _summary(training: Training) -> str:
    rows = "all rows" if training.train is None else f"the {duration_text(training.train)}"
    return f"Predictions of `{training.label}`, by a model that is fitted on {rows} before each month."
