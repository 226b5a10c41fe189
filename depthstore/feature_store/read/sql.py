"""A DuckDB session on the lake, with the point-in-time join as the function `feature`."""

import re

import duckdb

from depthstore.errors import DepthstoreError
from depthstore.lake import Lake, sql


def connect(lake: Lake, query: str) -> duckdb.DuckDBPyConnection:
    """A UTC session with the tables that the query names.

    `feature('view:name', venue, symbol, ts)` gives what `get_features` does, and `feature_age` its age in seconds.
    """
    connection = sql.connect(lake, query)
    if re.search(r"\bfeature(_age)?\b", query, re.IGNORECASE):
        from depthstore.feature_store.read.sql_join import add_join

        add_join(connection, lake, query)
    return connection


def explained(error: duckdb.Error, lake: Lake, query: str) -> DepthstoreError:
    """For a view that is not built, DuckDB would suggest one of its own tables."""
    if missing := re.search(r"Table with name \W?(\w+)\W? does not exist", str(error)):
        named = re.search(rf'\b(features|labels)"?\s*\.\s*"?{missing[1]}\b', query, re.IGNORECASE)
        if named:
            prefix = f"{named[1].lower()}."
            built = ", ".join(name for name in sorted(sql.view_names(lake)) if name.startswith(prefix))
            return DepthstoreError(
                f"The lake has no table {prefix}{missing[1]}. Run `depthstore build` if it is not built yet. "
                f"Built: {built or 'none'}."
            )
    return DepthstoreError(str(error))
