"""The features that can be averaged, or given to an estimator."""

from collections.abc import Sequence

import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.read.features import Column, FeatureReader


def is_number(reader: FeatureReader, column: Column) -> bool:
    """Booleans count."""
    kind = pl.DataFrame(reader.versions.table(column.view).schema.empty_table()).schema[column.name]
    return kind.is_numeric() or kind == pl.Boolean


def numeric_columns(reader: FeatureReader, features: Sequence[str] | str) -> list[Column]:
    """A whole view gives those of its features that are numbers. Naming any other is an error."""
    numeric, named = [], [features] if isinstance(features, str) else features
    for column in reader.resolve(named):
        if is_number(reader, column):
            numeric.append(column)
        elif any(each.endswith(f":{column.name}") for each in named):
            raise DepthstoreError(f"{column.reference} is not a number. Leave it out.")
    if not numeric:
        raise DepthstoreError(f"None of the features {features!r} is a number.")
    return numeric
