"""DuckDB views over the files that each table's log lists."""

import glob
import re
import tempfile
import uuid
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import duckdb
import pyarrow as pa

from depthstore.feature_store.registry.tables import unserved
from depthstore.lake.lake import SQL_SCHEMAS, Lake
from depthstore.lake.tables import Day, Table
from depthstore.market.schemas import market_tables
from depthstore.market.verdicts import Verdicts

OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_INTROSPECTION = re.compile(r"information_schema|duckdb_|sqlite_master|pg_catalog|\bshow\b|\btables\b")


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def qualified(table_name: str) -> str:
    return ".".join(map(identifier, table_name.split(".")))


def connect(lake: Lake, query: str) -> duckdb.DuckDBPyConnection:
    """A UTC session with a view for each table that the query names, as binding all of them is slow."""
    # DuckDB makes this folder only if a query outgrows memory. By default it would be in the working directory.
    spill = Path(tempfile.gettempdir()) / f"depthstore-{uuid.uuid4().hex}"
    connection = duckdb.connect(config={**OFFLINE, "temp_directory": str(spill)})
    connection.execute("set TimeZone = 'UTC'")
    register_storage(connection, lake)
    names = list(view_names(lake))
    if not _INTROSPECTION.search(query.lower()):
        words = set(re.findall(r"\w+", query.lower()))
        names = [name for name in names if name.rpartition(".")[2] in words]
    create_views(connection, lake, names)
    return connection


def register_storage(connection: duckdb.DuckDBPyConnection, lake: Lake) -> None:
    """Lets DuckDB reach an `s3://` lake with no extension."""
    if lake.storage.remote:
        from fsspec.implementations.arrow import ArrowFSWrapper

        connection.register_filesystem(ArrowFSWrapper(lake.storage.filesystem))


def view_names(lake: Lake) -> dict[str, str]:
    """Each view with the table behind it. `features.x` is the highest version `features.x_v<n>`."""
    stored = [name for name in lake.table_names() if lake.as_of is None or lake.log(name)]
    views = {name: name for name in [*(table.name for table in market_tables(lake.settings.depth)), *stored]}
    versions = [match for name in stored if (match := re.fullmatch(r"(\w+\.\w+)_v(\d+)", name))]
    for match in sorted(versions, key=lambda match: int(match[2])):
        views[match[1]] = match[0]
    return views


def create_views(
    connection: duckdb.DuckDBPyConnection, lake: Lake, names: Iterable[str], condition: str | None = None
) -> None:
    for schema in SQL_SCHEMAS:
        connection.execute(f"create schema if not exists {schema}")
    tables = view_names(lake)
    always = {table.name: table for table in market_tables(lake.settings.depth)}
    withheld = _Withheld(lake)
    for name in names:
        log = lake.log(tables[name])
        table = log.table if log else always.get(name)
        if table is not None:
            rows = _select(connection, lake, table, withheld)
            rows = rows if condition is None else f"from ({rows}) where {condition}"
            connection.execute(f"create view {qualified(name)} as {rows}")


class _Withheld:
    """What must not be served as features or labels."""

    def __init__(self, lake: Lake) -> None:
        self._lake = lake

    @cached_property
    def tables(self) -> dict[str, str]:
        return unserved(self._lake)

    @cached_property
    def days(self) -> set[Day]:
        verdicts = Verdicts(self._lake)
        return {*verdicts.unjudged(), *filter(verdicts.is_held_back, verdicts.days())}


def _select(connection: duckdb.DuckDBPyConnection, lake: Lake, table: Table, withheld: _Withheld) -> str:
    files, problem = lake.files(table.name), None
    if table.name.partition(".")[0] in SQL_SCHEMAS:
        problem = withheld.tables.get(table.name)
        files = {key: stored for key, stored in files.items() if not problem and key not in withheld.days}
    uris = lake.uris(stored for stored in files.values() if stored.rows)
    if not uris:
        empty = connection.from_arrow(pa.table(table.full_schema.empty_table()))
        nulls = (
            f"null::{kind} as {identifier(name)}"
            for name, kind in zip(empty.columns, empty.types, strict=True)
        )
        if problem:
            # Behind an aggregate, so that no filter on the null columns can spare a query the error.
            names = ", ".join(f"any_value({each}) as {each}" for each in map(identifier, empty.columns))
            refusal = f"select {', '.join(nulls)} where error({literal(problem)})"
            return f"select {names} from ({refusal})"
        return f"select {', '.join(nulls)} where false"
    options = "hive_partitioning = false"
    if table.partition_by:
        types = ", ".join(
            f"{literal(name)}: {'date' if name == 'date' else 'varchar'}" for name in table.partition_by
        )
        options = f"hive_partitioning = true, hive_types = {{{types}}}"
    columns = ", ".join(map(identifier, table.full_schema.names))
    paths = ", ".join(literal(glob.escape(uri)) for uri in uris)
    return f"select {columns} from read_parquet([{paths}], {options})"
