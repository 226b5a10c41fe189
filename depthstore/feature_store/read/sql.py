"""A DuckDB session on the lake, with the point-in-time join as the function `feature`."""

from __future__ import annotations

import re
import tempfile
import uuid
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from depthstore.errors import DepthstoreError
from depthstore.feature_store.read.relations import Relations
from depthstore.feature_store.read.sql_macro import MACRO_TABLES
from depthstore.lake import Lake, sql
from depthstore.market.series import is_series

if TYPE_CHECKING:
    import polars as pl

_INTROSPECTION = re.compile(r"information_schema|duckdb_|sqlite_master|pg_catalog|\bshow\b|\btables\b")


def connect(lake: Lake, query: str) -> duckdb.DuckDBPyConnection:
    """A UTC session with the tables that the query names.

    `feature('view:name', venue, symbol, ts)` gives what `get_features` does, and `feature_age` its age in seconds.
    """
    # DuckDB makes this folder only if a query outgrows memory. By default it would be in the working directory.
    spill = Path(tempfile.gettempdir()) / f"depthstore-{uuid.uuid4().hex}"
    connection = duckdb.connect(config={**sql.OFFLINE, "temp_directory": str(spill)})
    connection.execute("set TimeZone = 'UTC'")
    sql.prepare(connection, lake)
    relations, words = Relations(lake), set(re.findall(r"\w+", query.lower()))
    rows_of = partial(sql.select, connection, lake)
    called = {f"features.{word}" for word in re.findall(r'(\w+)"?\s*\(', query.lower())}
    macros = {each for name in called & relations.tables.keys() for each in (name, relations.tables[name])}
    if macros:
        words |= {
            name.rpartition(".")[2] for name in (*macros, *MACRO_TABLES, *filter(is_series, relations.tables))
        }
    for name in relations.tables:
        # Binding every table would be slow.
        if name.rpartition(".")[2] in words or _INTROSPECTION.search(query.lower()):
            connection.execute(f"create view {sql.qualified(name)} as {rows_of(relations.get(name))}")
    for name in filter(macros.__contains__, relations.tables):
        connection.execute(relations.macro(name, rows_of) or "")
    if re.search(r"\bfeature(_age)?\b", query, re.IGNORECASE):
        from depthstore.feature_store.read.sql_join import add_join

        add_join(connection, lake, query)
    return connection


def as_polars(rows: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    """Polars cannot take DuckDB's intervals, so they come as durations."""
    import polars as pl

    intervals = [place for place, kind in enumerate(rows.types) if str(kind) == "INTERVAL"]
    if not intervals:
        return rows.pl()
    columns = (
        f"{'epoch_us' * (place in intervals)}(#{place + 1}) as {sql.identifier(name)}"
        for place, name in enumerate(rows.columns)
    )
    return rows.project(", ".join(columns)).pl().with_columns(pl.nth(intervals).cast(pl.Duration("us")))


def explained(error: duckdb.Error, lake: Lake, query: str) -> DepthstoreError:
    """For a view that is not built, DuckDB would suggest one of its own tables."""
    if missing := re.search(r"Table with name \W?(\w+)\W? does not exist", str(error)):
        named = re.search(rf'\b(features|labels)"?\s*\.\s*"?{missing[1]}\b', query, re.IGNORECASE)
        if named:
            prefix = f"{named[1].lower()}."
            built = ", ".join(name for name in sorted(Relations(lake).tables) if name.startswith(prefix))
            return DepthstoreError(
                f"The lake has no table {prefix}{missing[1]}. Run `depthstore build` if it is not built yet. "
                f"Built: {built or 'none'}."
            )
    return DepthstoreError(str(error).rpartition("Arrow source failed: IOError: ")[2])
