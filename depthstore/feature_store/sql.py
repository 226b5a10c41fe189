"""A DuckDB session on the lake, with the point-in-time join as the function `feature`."""

import re
import threading

import duckdb
import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.lake import Lake, sql
from depthstore.times import duration

_KEPT_BYTES = 512 << 20
"""DuckDB asks for a few thousand rows at a time, and would otherwise have a row group decoded for each call."""
_MACRO = """
create macro feature(name, venue, symbol, ts, max_age := null) as _point_in_time({arguments}, false);
create macro feature_age(name, venue, symbol, ts, max_age := null) as _point_in_time({arguments}, true);
"""
_ARGUMENTS = """
name, venue::varchar, symbol::varchar,
case when typeof(ts) in ('TIMESTAMP WITH TIME ZONE', 'VARCHAR') then ts::timestamptz
else error('feature() needs a time with a zone (TIMESTAMPTZ). For a naive UTC time write ts::timestamptz.') end,
coalesce(max_age::varchar, '')
"""


def connect(lake: Lake, query: str) -> duckdb.DuckDBPyConnection:
    """A UTC session with the tables that the query names.

    `feature('view:name', venue, symbol, ts)` gives what `get_features` does, and `feature_age` its age in seconds.
    """
    connection = sql.connect(lake, query)
    if re.search(r"\bfeature(_age)?\b", query, re.IGNORECASE):
        _add_join(connection, lake)
    return connection


def _add_join(connection: duckdb.DuckDBPyConnection, lake: Lake) -> None:
    import polars as pl

    from depthstore.feature_store.reader import Reader

    reader, lock = Reader(lake, _KEPT_BYTES), threading.Lock()

    def point_in_time(
        name: pa.Array, venue: pa.Array, symbol: pa.Array, ts: pa.Array, limit: pa.Array, age: pa.Array
    ) -> pa.Array:
        names = ("name", "venue", "symbol", "ts", "limit", "age")
        asked = pl.DataFrame(pa.table([name, venue, symbol, ts, limit, age], names=names)).with_row_index()
        values = pl.repeat(None, asked.height, dtype=pl.Float64, eager=True)
        with lock:
            for (reference, max_age, with_age), rows in asked.drop_nulls().group_by("name", "limit", "age"):
                columns = reader.resolve(reference)
                if len(columns) > 1:
                    raise DepthstoreError(f"feature() takes one feature, such as '{columns[0].reference}'.")
                found = reader.features(
                    rows, columns, duration(max_age, "max_age") if max_age else None, with_age
                )[-1]
                if not (with_age or found.dtype.is_numeric() or found.dtype == pl.Boolean):
                    raise DepthstoreError(
                        f"feature() gives numbers, and {reference} is not one. Use get_features."
                    )
                values.scatter(
                    rows["index"], found.to_physical() / 1e6 if with_age else found.cast(pl.Float64)
                )
        return values.to_arrow()

    kinds = [
        duckdb.sqltype(each)
        for each in ("varchar", "varchar", "varchar", "timestamptz", "varchar", "boolean")
    ]
    connection.create_function(
        "_point_in_time",
        point_in_time,
        kinds,
        duckdb.sqltype("double"),
        type="arrow",
        null_handling="special",
    )  # type: ignore[call-overload]
    connection.execute(_MACRO.format(arguments=_ARGUMENTS))
