"""A table's files as a DuckDB view, which raises rather than serve what must not be read."""

import glob
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

import duckdb
import pyarrow as pa

from depthstore.lake.delta_log import Stored
from depthstore.lake.lake import Lake
from depthstore.lake.table_versions import SQL_SCHEMAS
from depthstore.lake.tables import Key, Table
from depthstore.lake.writer import lacking_columns
from depthstore.times import from_micros

OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


class Stale(NamedTuple):
    """A partition that no query may touch."""

    key: Key
    bounds: tuple[tuple[str, int, int], ...]
    """Each time column, with the first and last microsecond that its rows could have."""


class Relation(NamedTuple):
    """What SQL sees of a table."""

    table: Table
    files: Mapping[Key, Stored]
    stale: Sequence[Stale] = ()
    problem: str | None = None
    """The error of every query, if the table is not served at all."""


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def qualified(table_name: str) -> str:
    return ".".join(map(identifier, table_name.split(".")))


def prepare(connection: duckdb.DuckDBPyConnection, lake: Lake) -> None:
    """Create the schemas, and let DuckDB reach an `s3://` lake with no extension."""
    for schema in SQL_SCHEMAS:
        connection.execute(f"create schema if not exists {schema}")
    register_storage(connection, lake)


def register_storage(connection: duckdb.DuckDBPyConnection, lake: Lake) -> None:
    if lake.storage.remote:
        from fsspec.implementations.arrow import ArrowFSWrapper

        connection.register_filesystem(ArrowFSWrapper(lake.storage.filesystem))


def select(connection: duckdb.DuckDBPyConnection, lake: Lake, relation: Relation) -> str:
    """The query behind a view."""
    table, uris = relation.table, lake.uris(each for each in relation.files.values() if each.rows)
    if uris and not (relation.stale or relation.problem):
        return _rows(connection, table, uris)
    nulls = _nulls(connection, table)
    if relation.problem:
        # Behind an aggregate, so that no filter on the null columns can spare a query the error.
        values = {name: f"any_value({identifier(name)})" for name in nulls}
        return (
            f"select {_named(values)} from (select {_named(nulls)} where error({literal(relation.problem)}))"
        )
    rows = _rows(connection, table, uris) if uris else f"select {_named(nulls)} where false"
    return " union all ".join([*(_trap(table, run, nulls) for run in _runs(relation.stale)), rows])


def _nulls(connection: duckdb.DuckDBPyConnection, table: Table) -> dict[str, str]:
    empty = connection.from_arrow(pa.table(table.full_schema.empty_table()))
    return {name: f"null::{kind}" for name, kind in zip(empty.columns, empty.types, strict=True)}


def _rows(connection: duckdb.DuckDBPyConnection, table: Table, uris: list[str]) -> str:
    """Files that lack added columns are read apart: `union_by_name` would open every file for every query."""
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for uri in uris:
        alike[lacking_columns(table, uri)].append(uri)
    nulls = _nulls(connection, table) if any(alike) else {}
    return " union all ".join(
        _read(table, each, {name: nulls[name] for name in lacking}) for lacking, each in alike.items()
    )


def _read(table: Table, uris: list[str], lacking: Mapping[str, str]) -> str:
    columns = {name: lacking.get(name, identifier(name)) for name in table.full_schema.names}
    options = "hive_partitioning = false"
    # Hive partitioning is the fastest, but it also reads folders above the lake, such as `date=2025-01-01`.
    if table.partition_by and uris[0].count("=") == len(table.partition_by):
        types = ", ".join(f"{literal(name)}: '{_key_type(name)}'" for name in table.partition_by)
        options = f"hive_partitioning = true, hive_types = {{{types}}}"
    elif table.partition_by:
        # DuckDB 1.1 skips files only if this column has its usual name.
        file = "#file" if "filename" in map(str.lower, columns) else "filename"
        options += f", filename = {literal(file)}"
        columns |= _keys_in_path(table, uris, identifier(file))
    return f"select {_named(columns)} from read_parquet({_list_of(uris)}, {options})"


def _list_of(uris: list[str]) -> str:
    """Split from one text, which DuckDB binds in less than half the time that it takes over a long list."""
    text, separator = "".join(uris), "|"
    while separator in text:
        separator += "#"
    return f"string_split({literal(separator.join(map(glob.escape, uris)))}, {literal(separator)})"


def _keys_in_path(table: Table, uris: list[str], path: str) -> dict[str, str]:
    """Each partition column, cut from the last folders of `path`. A filter on one still skips files."""
    keys = {}
    for place, name in enumerate(table.partition_by, -len(table.partition_by) - 1):
        value = f"substr(string_split({path}, '/')[{place}], {len(name) + 2})"
        # DuckDB 1.1 has no function that decodes a URL.
        texts = {uri.split("/")[place].partition("=")[2] for uri in uris}
        if escaped := sorted(text for text in texts if "%" in text):
            cases = " ".join(f"when {literal(text)} then {literal(unquote(text))}" for text in escaped)
            value = f"case {value} {cases} else {value} end"
        keys[name] = f"({value})::{_key_type(name)}"
    return keys


def _runs(stale: Sequence[Stale]) -> list[list[Stale]]:
    """Group the partitions into an instrument's unbroken runs of time, and those into groups of equal runs."""
    runs: list[list[Stale]] = []
    for each in sorted(stale):
        last = runs[-1][-1] if runs else None
        if last and last.key[:-1] == each.key[:-1] and each.bounds[0][1] <= last.bounds[0][2] + 1:
            runs[-1].append(each)
        else:
            runs.append([each])
    groups: dict[Key, list[Stale]] = defaultdict(list)
    for run in runs:
        groups[run[0].key[-1], run[-1].key[-1]] += run
    return list(groups.values())


def _trap(table: Table, stale: list[Stale], nulls: dict[str, str]) -> str:
    """A query with no rows that raises, unless the filters around it rule these partitions out.

    DuckDB applies a filter on the partition columns below the grouping, before the error. It never moves one on
    a time column past `error`, but drops the whole query when the filter lies outside that column's two bounds.
    """
    names = list(map(identifier, table.partition_by))
    keys = ", ".join(
        "(" + ", ".join(f"{literal(str(value))}::{_key_type(name)}" for name, value in pairs) + ")"
        for pairs in (zip(table.partition_by, each.key, strict=True) for each in stale)
    )
    problem = f"{table.name} for %s is stale, as its inputs have changed. Run `depthstore build`."
    error = f"error(printf({literal(problem)}, concat_ws(' ', {', '.join(names)})))"
    columns = {name: null.replace("null", error, 1) for name, null in nulls.items()}
    columns |= zip(table.partition_by, names, strict=True)
    for bounds in zip(*(each.bounds for each in stale), strict=True):
        first, last = min(each[1] for each in bounds), max(each[2] for each in bounds)
        columns[bounds[0][0]] = f"case when {error} then {_time(first)} else {_time(last)} end"
    return (
        f"select {_named(columns)} from (values {keys}) as stale({', '.join(names)}) "
        f"group by {', '.join(names)}, {error}"
    )


def _time(micros: int) -> str:
    return f"{literal(from_micros(micros).isoformat())}::timestamptz"


def _key_type(name: str) -> str:
    return "date" if name == "date" else "varchar"


def _named(columns: Mapping[str, str]) -> str:
    return ", ".join(f"{value} as {identifier(name)}" for name, value in columns.items())
