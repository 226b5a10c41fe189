"""What the SQL functions `feature` and `feature_age` do with each chunk of rows that DuckDB hands them."""

import threading
from collections.abc import Sequence
from contextlib import suppress

import polars as pl
import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.feature_store.reader import Column, Reader
from depthstore.feature_store.requests import KEYS
from depthstore.lake import Lake
from depthstore.times import SECOND, duration

_KEPT_BYTES = 512 << 20
"""A chunk is a few thousand rows, and would otherwise have its row groups decoded for it alone."""


class PointInTime:
    """`mentioned` is the query's text that may name features. All those of one view are read together."""

    ARGUMENTS = ("name", *KEYS, "max_age", "age")

    def __init__(self, lake: Lake, mentioned: Sequence[str]) -> None:
        self._reader, self._lock = Reader(lake, _KEPT_BYTES), threading.Lock()
        self._columns: dict[str, Column] = {}
        self._last: dict[tuple[int, str, str], tuple[pl.DataFrame, dict[str, pl.Series]]] = {}
        for reference in mentioned:
            with suppress(DepthstoreError):
                self._column(reference)

    def values(self, arguments: pa.Table) -> pa.Array:
        asked = pl.DataFrame(arguments.to_reader()).with_row_index()
        values = pl.Series(dtype=pl.Float64).clear(asked.height)
        with self._lock:
            calls = asked.drop_nulls().partition_by("name", "max_age", "age", as_dict=True)
            for (reference, max_age, age), rows in calls.items():
                column = self._column(reference)
                found = self._read(column, rows[list(KEYS)], max_age)[column.name + "__age" * age]
                if not (age or found.dtype.is_numeric() or found.dtype == pl.Boolean):
                    raise DepthstoreError(
                        f"feature() gives numbers, and {reference} is not one. Use get_features."
                    )
                values.scatter(rows["index"], found.to_physical() / SECOND if age else found.cast(pl.Float64))
        return values.to_arrow()

    def _column(self, reference: str) -> Column:
        if reference not in self._columns:
            column, *others = self._reader.resolve(reference)
            if others:
                raise DepthstoreError(f"feature() takes one feature, such as '{column.reference}'.")
            self._columns[reference] = column
        return self._columns[reference]

    def _read(self, column: Column, requests: pl.DataFrame, max_age: str) -> dict[str, pl.Series]:
        """A thread makes all of a chunk's calls in turn, so its last answer serves the view's other features."""
        key = threading.get_ident(), str(column.view), max_age
        earlier, found = self._last.get(key, (requests, {}))
        if column.name not in found or not earlier.equals(requests):
            together = {each.name: each for each in self._columns.values() if each.view == column.view}
            limit = duration(max_age, "max_age") if max_age else None
            found = {
                each.name: each for each in self._reader.features(requests, [*together.values()], limit, True)
            }
            self._last[key] = requests, found
        return found
