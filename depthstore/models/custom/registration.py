"""Registering a version of a model, and refusing one that has changed since it was fitted."""

from typing import Any

import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.build.folds import Training
from depthstore.feature_store.read.features import FeatureReader
from depthstore.feature_store.read.numeric import is_number, numeric_columns
from depthstore.feature_store.registry.registration import is_registered, record, recorded
from depthstore.feature_store.training.assemble import require_own_books
from depthstore.features.arrays import TIME
from depthstore.features.view import Definition
from depthstore.lake import Lake
from depthstore.models.custom.declare import Model
from depthstore.models.custom.estimators import columns_of
from depthstore.models.custom.recipe import Recipe
from depthstore.models.custom.tables import folds_table


def register(lake: Lake, model: Model) -> None:
    """Record a new version, or a known one's new wording."""
    if problem := edit_of(lake, model):
        raise DepthstoreError(problem)
    try:
        _check_columns(FeatureReader(lake), model)
    except DepthstoreError as error:
        raise DepthstoreError(f"The model {model} cannot be built. {error}") from None
    stamps: dict[str, Any] = {"ts": TIME, "available_at": TIME, "sequence": pl.Int64}
    rows = pl.DataFrame(schema={**stamps, **dict.fromkeys(columns_of(model), pl.Float64)})
    record(lake, model, Recipe(model).fingerprint, rows)


def edit_of(lake: Lake, model: Model) -> str | None:
    """How it differs from the version that was fitted. Until it has a fold, it may be corrected freely."""
    if not is_registered(lake, model):
        return None
    definition, recipe, _ = recorded(lake, model)
    if definition.training is None:
        return f"The lake has a view {model}. Give the model another name or version."
    if not lake.files(folds_table(definition).name):
        return None
    then, now = _settings(definition), _settings(model.definition)
    then["estimator"], now["estimator"] = recipe, Recipe(model).fingerprint
    if changed := [name for name in now if now[name] != then[name]]:
        return (
            f"{model} has changed without a new version: its {' and '.join(changed)}. Raise its version to "
            f"{model.definition.version + 1}, or undo the change."
        )
    return None


def _settings(model: Definition) -> dict[str, object]:
    """What the user chose. The rest of a definition is the store's, and a change there only restates the rows."""
    chosen = Training.of(model)._replace(label_view=None, label_definition=None)._asdict()
    return chosen | {"features": [chosen["features"], sorted(model.upstream)], "every": model.cadence}


def _check_columns(reader: FeatureReader, model: Model) -> None:
    columns, label = numeric_columns(reader, model.features), model.label
    if isinstance(label, str):
        first, *others = reader.resolve(label, labels=True)
        if others or not is_number(reader, first):
            raise DepthstoreError(f"Its label must be one column of numbers, as view:name; got {label!r}.")
    elif label.start == "last_book":
        require_own_books(reader, label, {column.alias: column for column in columns})
