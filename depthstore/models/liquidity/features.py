"""The features of the store that a user's layers read."""

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.feature_store.events.tables import InstrumentMonth
from depthstore.feature_store.holds import Holds
from depthstore.feature_store.read.features import Column, FeatureReader
from depthstore.feature_store.registry.declared import declared_views
from depthstore.feature_store.registry.versions import Versions
from depthstore.features.arrays import micros, rows_at
from depthstore.lake import Day, Lake, fingerprint
from depthstore.times import SECOND, Month

_FRESH = SECOND
"""A book that is at most this old counts as the book at the window's time."""


def view_tables(lake: Lake, references: list[str]) -> list[str]:
    """The tables of the versions that these references can mean, whether built or only declared."""
    names = {each.partition(":")[0] for each in references}
    views = (
        [*Versions(lake).all(), *(each.definition for each in declared_views(lake).values())] if names else []
    )
    return sorted({view.table_name for view in views if names & {view.name, str(view)}})


def stored_mark(lake: Lake, references: list[str], key: InstrumentMonth) -> str:
    """A fingerprint of the rows that a month's windows can read."""
    month, marks = Month.parse(key.month), []
    days = [Day(key.venue, key.symbol, month.first).shifted(by) for by in range(-1, month.last.day)]
    for reference in references:
        try:
            view = Versions(lake).get(reference.partition(":")[0])
        except DepthstoreError:
            marks.append([reference])
            continue
        files, holds = lake.files(view.table_name), Holds.of(lake)
        served = (day for day in days if day in files and not holds.is_held(view, day))
        marks.append([reference, *(files[day].fingerprint for day in served)])
    return fingerprint(marks)


def columns_of(reader: FeatureReader, references: list[str]) -> list[Column]:
    """Each is named `view:feature`, with the view as the settings write it. A whole view gives its numbers."""
    columns = {}
    for reference in references:
        try:
            numbers = [each for each in reader.resolve(reference) if _is_number(reader, each)]
        except DepthstoreError as error:
            raise DepthstoreError(f"liquidity.layers, the input {reference!r}: {error}") from None
        if not numbers:
            raise DepthstoreError(
                f"liquidity.layers, the input {reference!r}: a layer reads numbers and booleans."
            )
        for each in numbers:
            alias = f"{reference.partition(':')[0]}:{each.name}"
            columns[alias] = each._replace(alias=alias)
    return list(columns.values())


def read_features(
    lake: Lake, references: list[str], venue: str, symbol: str, summaries: pl.DataFrame
) -> pl.DataFrame:
    """Add the features as they stood when the last book came. Fresher ones would give away a newer book."""
    if not references:
        return summaries
    age = np.rint(summaries["book_age"].to_numpy() * SECOND).astype(np.int64)
    times = micros(summaries, "ts") - np.where(age > _FRESH, age, 0)
    requests, reader = (
        rows_at(times, {}, "ts").with_columns(venue=pl.lit(venue), symbol=pl.lit(symbol)),
        FeatureReader(lake),
    )
    return summaries.hstack(
        [each.cast(pl.Float64) for each in reader.features(requests, columns_of(reader, references))]
    )


def _is_number(reader: FeatureReader, column: Column) -> bool:
    kind = reader.versions.table(column.view).schema.field(column.name).type
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind))
