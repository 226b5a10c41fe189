"""The SQL functions `feature` and `feature_age`.

DuckDB calls into Python for each function and each chunk of rows, which costs more than the join. So both are
macros over one function that gives a list: the values and ages of all the features of a view that the query
names. DuckDB sees that those calls are the same, and makes one.
"""

import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.feature_store.read.features import Column, FeatureReader
from depthstore.feature_store.read.requests import KEYS
from depthstore.feature_store.read.sql_macro import ZONED_TS
from depthstore.lake import Lake
from depthstore.lake.sql import literal
from depthstore.times import SECOND, duration

_KEPT_BYTES = 512 << 20
"""A chunk is a few thousand rows, and would otherwise have its row groups decoded for it alone."""
_MACRO = """
create macro {function}(name, venue, symbol, ts, max_age := null) as _point_in_time(
    case name when null then null {groups} else name end, venue::varchar, symbol::varchar,
    {ts},
    coalesce(max_age::varchar, ''), {age}::tinyint
)[case name when null then null {places} else 1 end]
"""
_CALL = ("names", "max_age", "age")
_VALUES = pa.list_(pa.float64())
_TYPES = ("varchar", "varchar", "varchar", "timestamptz", "varchar", "tinyint")


def add_join(connection: duckdb.DuckDBPyConnection, lake: Lake, query: str) -> None:
    join = _Join(lake)

    def point_in_time(names: Any, venue: Any, symbol: Any, ts: Any, limit: Any, age: Any) -> pa.Array:
        return join.values(
            pa.table([names, venue, symbol, ts, limit, age], ["names", *KEYS, "max_age", "age"])
        )

    connection.create_function(  # type: ignore[call-overload]
        "_point_in_time",
        point_in_time,
        [duckdb.sqltype(each) for each in _TYPES],
        duckdb.sqltype("double[]"),
        type="arrow",
        null_handling="special",
    )
    for function, age in (("feature", False), ("feature_age", True)):
        groups = places = ""
        named = re.findall(rf"\b{function}\s*\(\s*'([\w@.]+:\w+)'", query, re.IGNORECASE)
        for group in join.together(named):
            for place, name in enumerate(group, 1):
                groups += f"when {literal(name)} then {literal(' '.join(group))} "
                places += f"when {literal(name)} then {place} "
        connection.execute(
            _MACRO.format(function=function, groups=groups, places=places, age=age, ts=ZONED_TS)
        )


class _Join:
    def __init__(self, lake: Lake) -> None:
        self._reader, self._lock = FeatureReader(lake, _KEPT_BYTES), threading.Lock()
        self._columns: dict[str, list[Column]] = {}
        self._last: dict[tuple[Any, ...], tuple[pl.DataFrame, pa.Array]] = {}

    def together(self, references: Sequence[str]) -> list[list[str]]:
        """Those of each view, which can then be asked for with spaces between. A wrong one fails when called."""
        groups: dict[str, dict[str, Column]] = {}
        for reference in references:
            with suppress(DepthstoreError):
                (column,) = self._resolve(reference)
                groups.setdefault(str(column.view), {})[reference] = column
        self._columns |= {" ".join(group): [*group.values()] for group in groups.values()}
        return [list(group) for group in groups.values()]

    def values(self, arguments: pa.Table) -> pa.Array:
        asked = pl.DataFrame(arguments.to_reader()).with_row_index()
        is_whole = asked.height and not any(each.null_count for each in arguments.columns)
        with self._lock:
            if is_whole and all(len(arguments[name].unique()) == 1 for name in _CALL):
                return self._answer(asked, tuple(asked[name][0] for name in _CALL))
            calls = asked.drop_nulls().partition_by(*_CALL, as_dict=True)
            parts = [self._answer(rows, call) for call, rows in calls.items()]
        places = np.full(asked.height, -1)
        for rows in calls.values():
            places[rows["index"].to_numpy()] = np.arange(rows.height) + places.max() + 1
        return pa.chunked_array(parts, _VALUES).take(pa.array(places, mask=places < 0)).combine_chunks()

    def _answer(self, requests: pl.DataFrame, call: tuple[Any, ...]) -> pa.Array:
        """Under CASE, AND and OR, DuckDB does repeat a call, and a thread makes all of a chunk's calls in turn."""
        key = threading.get_ident(), *call
        if key not in self._last or not self._last[key][0].equals(requests):
            self._last[key] = requests, self._read(requests, *call)
        return self._last[key][1]

    def _resolve(self, names: str) -> list[Column]:
        if names not in self._columns:
            column, *others = self._reader.resolve(names)
            if others:
                raise DepthstoreError(f"feature() takes one feature, such as '{column.reference}'.")
            self._columns[names] = [column]
        return self._columns[names]

    def _read(self, requests: pl.DataFrame, names: str, max_age: str, age: int) -> pa.Array:
        columns, limit = self._resolve(names), duration(max_age, "max_age") if max_age else None
        distinct = {column.name: column for column in columns}
        found = {
            each.name: each
            for each in self._reader.features(requests, [*distinct.values()], limit, bool(age))
        }
        numbers = []
        for column in columns:
            values = found[column.name + "__age" * age]
            if not (age or values.dtype.is_numeric() or values.dtype == pl.Boolean):
                raise DepthstoreError(
                    f"feature() gives numbers, and {column.reference} is not one. Use get_features."
                )
            numbers.append((values.to_physical() / SECOND if age else values.cast(pl.Float64)).to_arrow())
        by_row = np.arange(requests.height * len(columns)).reshape(len(columns), -1).T.ravel()
        starts = np.arange(requests.height + 1, dtype=np.int32) * len(columns)
        return pa.ListArray.from_arrays(starts, pa.concat_arrays(numbers).take(by_row))
