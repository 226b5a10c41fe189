"""A DuckDB session on the lake, with the point-in-time join as the function `feature`."""

import re
from typing import Any

import duckdb
import pyarrow as pa

from depthstore.lake import Lake, sql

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
        _add_join(connection, lake, query)
    return connection


def _add_join(connection: duckdb.DuckDBPyConnection, lake: Lake, query: str) -> None:
    from depthstore.feature_store.sql_join import PointInTime

    join = PointInTime(lake, re.findall(r"'([\w@.]+:\w+)'", query))

    def point_in_time(name: Any, venue: Any, symbol: Any, ts: Any, limit: Any, age: Any) -> pa.Array:
        return join.values(pa.table([name, venue, symbol, ts, limit, age], names=join.ARGUMENTS))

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
