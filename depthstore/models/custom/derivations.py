"""Each version of a model as two derivations, its folds and its view, and the tables that score them all."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import polars as pl
import pyarrow as pa
from threadpoolctl import threadpool_limits

from depthstore.errors import DepthstoreError
from depthstore.feature_store.build.derivations import ROW_GROUP_ROWS, StoredView, upstream_of
from depthstore.feature_store.build.folds import (
    FoldKey,
    fold_provenance,
    label_definition,
    month_key,
    training_days,
)
from depthstore.feature_store.build.plan import ViewPlan, plan_for
from depthstore.feature_store.holds import Holds
from depthstore.feature_store.read.features import FeatureReader
from depthstore.feature_store.registry.declared import declared_views
from depthstore.feature_store.registry.model_tables import MODEL_PREDICTIONS, MODEL_SCORES
from depthstore.feature_store.registry.tables import unserved
from depthstore.features.view import View
from depthstore.lake import Day, Derivation, Key, Lake, Provenance, Upstream, fingerprint
from depthstore.lake.derivation import ALL_EARLIER, Among, CheckSpec, Finding, Made, Wanted
from depthstore.lake.period import Period
from depthstore.market.verdicts import Verdicts
from depthstore.models.custom.declare import Model, models_among
from depthstore.models.custom.fitted import FittedModel, current_fold
from depthstore.models.custom.fitting import fit_fold
from depthstore.models.custom.predicting import outcomes, predictions
from depthstore.models.custom.recipe import Recipe
from depthstore.models.custom.registration import edit_of, register
from depthstore.models.custom.scores import scores
from depthstore.models.custom.tables import folds_table
from depthstore.progress import Progress
from depthstore.times import DAY, Month

GROUP = "models"
_FITTED = "every_fold_is_fitted"
_KEPT_BYTES = 128 << 20


def derivations(lake: Lake) -> list[Derivation]:
    views = declared_views(lake)
    own = [kind(model, views) for model in models_among(views) for kind in (Folds, Predictions)]
    return [*own, Outcomes(views), ModelScores()] if own else []


class _OfModel(Derivation):
    """Nothing is built of a model that has been edited without a new version."""

    model: Model

    def prepare(self, lake: Lake, among: Among) -> None:
        if Verdicts.of(lake).days():
            register(lake, self.model)

    def problem(self, lake: Lake) -> str | None:
        try:
            return edit_of(lake, self.model) or unserved(lake).get(self.model.definition.table_name)
        except DepthstoreError as error:
            return str(error)


class Folds(_OfModel):
    """One for each instrument and month that has earlier data."""

    group = GROUP

    def __init__(self, model: Model, views: Mapping[str, View]) -> None:
        definition, train = model.definition, model.training.train
        self.model, self._views = model, views
        self.name, self.tables = f"{definition.name}_folds@{definition.version}", (folds_table(definition),)
        earlier = ALL_EARLIER if train is None else -(-train // DAY)
        self.upstream = [
            each._replace(days_before=each.days_before + earlier)
            for each in (*upstream_of(definition, views), *_label_upstream(model, views))
        ]
        description = "Each instrument had the rows to fit the month's estimator on."
        self.checks = (CheckSpec(self.tables[0].name, _FITTED, description),)

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        plan, view = plan_for(lake, self._views), self.model.definition
        months = filter(among, {month_key(day) for day in plan.candidates(view) if plan.expects(view, day)})
        return {key: fold_provenance(plan, view, key) for key in months if training_days(plan, view, key)}

    def make(self, lake: Lake, key: FoldKey) -> Made:
        with threadpool_limits(1):
            row = fit_fold(FeatureReader(lake, _KEPT_BYTES), self.model, key)
        yield self.tables[0], pa.Table.from_pylist([row], self.tables[0].schema)

    def findings(self, lake: Lake, month: Month | None) -> Mapping[str, Finding]:
        if problem := self.problem(lake):
            return {_FITTED: Finding([problem], is_error=True)}
        keys = filter(Period.of(month, month), lake.files(self.tables[0].name))
        rows = lake.scan(self.tables[0], keys).select(*FoldKey._fields, "problem").drop_nulls().collect()
        return {_FITTED: Finding([f"{' '.join(key)} has no predictions. {why}" for *key, why in rows.rows()])}


class Predictions(_OfModel, StoredView):
    """The model's view. A day whose month has no estimator has no rows."""

    def __init__(self, model: Model, views: Mapping[str, View]) -> None:
        super().__init__(model.definition)
        self.model, self._views, self.group = model, views, GROUP
        self.upstream = [*upstream_of(model.definition, views), Upstream(folds_table(model.definition).name)]

    def plan(self, lake: Lake) -> ViewPlan:
        return plan_for(lake, self._views)

    @contextmanager
    def session(self, lake: Lake, keys: Sequence[Day], progress: Progress) -> Iterator[Callable[[Day], Made]]:
        reader, view = FeatureReader(lake, _KEPT_BYTES), self.definition

        @lru_cache(1)
        def fitted(key: FoldKey) -> FittedModel | None:
            row = current_fold(reader, view, key) if training_days(reader.plan, view, key) else {}
            return FittedModel(row, Recipe(self.model).trusted) if row.get("estimator") else None

        def make(day: Day) -> Made:
            table, fold = reader.versions.table(view), fitted(month_key(day))
            rows = fold and predictions(reader, self.model, fold, day)
            rows = table.schema.empty_table() if rows is None else rows
            yield table, lake.stage(table, day, reader.plan.provenance(view, day), rows, ROW_GROUP_ROWS)

        with threadpool_limits(1):
            yield make


class Outcomes(Derivation):
    """`model_predictions`. The rows of a version that is no longer declared stay as they are."""

    name, group, tables = MODEL_PREDICTIONS.name, GROUP, (MODEL_PREDICTIONS,)

    def __init__(self, views: Mapping[str, View]) -> None:
        self._models = {
            (each.definition.name, str(each.definition.version)): each for each in models_among(views)
        }
        self.upstream = [
            upstream
            for model in self._models.values()
            for upstream in (Upstream(model.definition.table_name), *_label_upstream(model, views))
        ]

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        reader, refused = FeatureReader(lake), unserved(lake)
        wanted: dict[Key, Provenance | None] = {
            key: None for key in lake.files(self.name) if f"features.{key[2]}_v{key[3]}" not in refused
        }
        for name, model in self._models.items():
            if model.definition.table_name in refused or edit_of(lake, model):
                continue
            wanted = {key: value for key, value in wanted.items() if key[2:4] != name}
            for day, stored in lake.files(model.definition.table_name).items():
                if stored.rows and among(key := (day.venue, day.symbol, *name, day.date)):
                    label = label_definition(reader.plan, model.definition)
                    inputs = {
                        "predictions": stored.fingerprint,
                        "labels": reader.plan.provenance(label, day).fingerprint,
                    }
                    if any(Holds.of(lake).is_held(each, day) for each in (model.definition, label)):
                        inputs["served"] = "held back"
                    wanted[key] = Provenance("model_predictions@1", inputs)
        return wanted

    @contextmanager
    def session(self, lake: Lake, keys: Sequence[Key], progress: Progress) -> Iterator[Callable[[Key], Made]]:
        reader = FeatureReader(lake, _KEPT_BYTES)

        @lru_cache(1)
        def fold(model: Model, key: FoldKey) -> dict[str, Any]:
            return current_fold(reader, model.definition, key)

        def make(key: Key) -> Made:
            model, day = self._models[key[2:4]], Day(key[0], key[1], key[4])
            stored = reader.plan.served(model.definition, day)
            predicted = pl.DataFrame(lake.parquet(stored).read()).drop_nulls("prediction") if stored else None
            if predicted is None or predicted.is_empty():
                yield MODEL_PREDICTIONS, MODEL_PREDICTIONS.schema.empty_table()
            else:
                yield MODEL_PREDICTIONS, outcomes(reader, model, fold(model, month_key(day)), day, predicted)

        yield make


class ModelScores(Derivation):
    """Of the predictions that are built."""

    name, group, monthly = MODEL_SCORES.name, GROUP, False
    tables, upstream = (MODEL_SCORES,), (Upstream(MODEL_PREDICTIONS.name),)

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        files = [(key, stored.fingerprint) for key, stored in lake.files(MODEL_PREDICTIONS.name).items()]
        provenance = Provenance("model_scores@1", {"predictions": fingerprint(files)})
        return {(): provenance} if files or lake.files(self.name) else {}

    def make(self, lake: Lake, key: Key) -> Made:
        yield MODEL_SCORES, pa.Table.from_pylist(list(scores(lake)), MODEL_SCORES.schema)


def _label_upstream(model: Model, views: Mapping[str, View]) -> list[Upstream]:
    """A stored label can be matched to a row of the next day."""
    if model.ordered_label:
        return upstream_of(model.ordered_label.view().definition, views)
    if (label := views.get(str(model.training.label_view))) is None:
        raise DepthstoreError(
            f"The label of {model} is built only on request. Add it to `include` under [features]."
        )
    return [Upstream(label.definition.table_name, days_after=1)]
