"""A DuckDB session on the lake, with the point-in-time join as the function `feature`."""

import re

import duckdb

from depthstore.lake import Lake, sql


def connect(lake: Lake, query: str) -> duckdb.DuckDBPyConnection:
    """A UTC session with the tables that the query names.

    `feature('view:name', venue, symbol, ts)` gives what `get_features` does, and `feature_age` its age in seconds.
    """
    connection = sql.connect(lake, query)
    if re.search(r"\bfeature(_age)?\b", query, re.IGNORECASE):
        from depthstore.feature_store.sql_join import add_join

        add_join(connection, lake, query)
    return connection
