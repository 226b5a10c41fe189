"""A lake: its settings and its tables."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from depthstore.errors import DepthstoreError
from depthstore.lake import delta_log, settings
from depthstore.lake.delta_log import Stored, TableLog
from depthstore.lake.provenance import FOOTER_KEY, Provenance
from depthstore.lake.storage import Storage
from depthstore.lake.tables import Day, Key, Table
from depthstore.lake.writer import ROW_GROUP_ROWS, PartitionWriter, Staged
from depthstore.market.schemas import SYNTHETIC_PREFIX
from depthstore.times import instant

if TYPE_CHECKING:
    import polars as pl

SQL_SCHEMAS = ("features", "labels")
"""Folders of the lake whose subfolders are tables, named `features.<name>` and `labels.<name>`."""


def _from_inside(address: str | os.PathLike[str]) -> str:
    """The remedy, if the default address is used by someone whose working folder is the lake."""
    inside = os.fspath(address) == "lake" and Path(settings.FILE_NAME).is_file()
    return "This folder is one: go up from it, or pass `--lake .`." if inside else ""


class Lake:
    """Each table is seen as it stood when first used, until `refresh` or a commit to it."""

    def __init__(self, address: str | os.PathLike[str], as_of: datetime | str | None = None) -> None:
        self.storage = Storage(address)
        self.as_of = None if as_of is None else instant(as_of, "as_of")
        content = self.storage.get(settings.FILE_NAME)
        if content is None:
            remedy = "Name another, or make one with `depthstore ingest`."
            raise DepthstoreError(f"There is no lake at {self.address}. {_from_inside(address) or remedy}")
        self.settings = settings.Settings(content, self.storage.uri(settings.FILE_NAME))
        self._logs: dict[str, TableLog | None] = {}

    @classmethod
    def create(cls, address: str | os.PathLike[str]) -> Lake:
        """Open a lake, making it first if there is none."""
        storage = Storage(address)
        if not storage.exists(settings.FILE_NAME):
            if remedy := _from_inside(address):
                raise DepthstoreError(f"{storage.address} would be a lake inside a lake. {remedy}")
            storage.put(settings.FILE_NAME, settings.INITIAL_TEXT.encode())
        return cls(address)

    @property
    def address(self) -> str:
        return self.storage.address

    @property
    def synthetic(self) -> bool:
        """Whether its market data is simulated. Simulated and real never share a lake."""
        days = (key for name in ("books", "trades") for key in self.files(name))
        return any(day.symbol.startswith(SYNTHETIC_PREFIX) for day in days)

    def refresh(self) -> None:
        self._logs.clear()

    def table_names(self) -> list[str]:
        folders = [each.base_name for each in self.storage.list() if not each.is_file]
        names = [name for name in folders if name not in SQL_SCHEMAS]
        names += [
            f"{schema}.{each.base_name}" for schema in SQL_SCHEMAS for each in self.storage.list(schema)
        ]
        return sorted(name for name in names if self.storage.exists(f"{name.replace('.', '/')}/_delta_log"))

    def log(self, name: str) -> TableLog | None:
        if name not in self._logs:
            self._logs[name] = TableLog.open(self.storage, name, self.as_of)
        return self._logs[name]

    def files(self, name: str) -> Mapping[Any, Stored]:
        """A table's partitions, sorted by key; none if there is no such table."""
        table_log = self.log(name)
        return table_log.files if table_log else {}

    def is_current(self, name: str, key: Key, provenance: Provenance) -> bool:
        stored = self.files(name).get(key)
        return stored is not None and stored.fingerprint == provenance.fingerprint

    def beside_books(self, name: str, day: Day) -> Stored | None:
        """The file of `gaps`, `book_updates` or the like that was written with this day's `books`.

        `books` is committed last, so during a rebuild, or after a crash in one, the match is an earlier version.
        """
        books = self.files("books").get(day)
        if books is None or name not in self.provenance(books).inputs["tables"].split():
            return None
        stored = self.files(name).get(day)
        if stored is not None and stored.fingerprint == books.fingerprint:
            return stored
        newest = TableLog.open(self.storage, name)
        for version in _versions(newest):
            stored = version.files.get(day)
            if stored is not None and stored.fingerprint == books.fingerprint:
                return stored
        raise DepthstoreError(f"{name} has no partition for {day}, though books has. Run `depthstore build`.")

    def parquet(self, stored: Stored) -> pq.ParquetFile:
        try:
            return pq.ParquetFile(
                self.storage.open(stored.path),
                page_checksum_verification=True,
                pre_buffer=self.storage.remote,
            )
        except FileNotFoundError:
            raise self._missing(stored) from None
        except (pa.ArrowInvalid, OSError) as error:
            raise DepthstoreError(
                f"{self.storage.uri(stored.path)} is damaged ({error}). Run `depthstore check`, then "
                "`depthstore build`."
            ) from None

    def uris(self, files: Iterable[Stored]) -> list[str]:
        """Addresses for DuckDB or Polars to read. Under `as_of`, each is first checked to be still there."""
        files = list(files)
        for stored in files if self.as_of else ():
            if not self.storage.exists(stored.path):
                raise self._missing(stored)
        return [self.storage.uri(stored.path) for stored in files]

    def provenance(self, stored: Stored) -> Provenance:
        return Provenance(**json.loads(self.parquet(stored).metadata.metadata[FOOTER_KEY]))

    def scan(self, table: Table | str, keys: Iterable[Key] | None = None) -> pl.LazyFrame:
        """The rows of those partitions that exist, in the order of `keys`, with their partition columns.

        A table given by name must exist. One given as a `Table` has no rows if it does not.
        """
        import polars as pl

        if isinstance(table, str):
            table_log = self.log(table)
            if table_log is None:
                raise DepthstoreError(f"The lake at {self.address} has no {table}. Run `depthstore build`.")
            table = table_log.table
        files = self.files(table.name)
        chosen = [key for key in (files if keys is None else keys) if key in files and files[key].rows]
        empty = pl.DataFrame(table.full_schema.empty_table())
        columns = empty.drop(table.partition_by).schema
        options = self.storage.options or None
        parts = [
            pl.scan_parquet(
                uri, glob=False, hive_partitioning=False, schema=columns, storage_options=options
            ).select(
                *(pl.lit(value).alias(name) for name, value in zip(table.partition_by, key, strict=True)),
                pl.all(),
            )
            for key, uri in zip(chosen, self.uris(files[key] for key in chosen), strict=True)
        ]
        return pl.concat(parts) if parts else empty.lazy()

    def writer(self, table: Table, key: Key, provenance: Provenance) -> PartitionWriter:
        return PartitionWriter(self.storage, table, key, provenance)

    def stage(
        self, table: Table, key: Key, provenance: Provenance, rows: Any, row_group_rows: int = ROW_GROUP_ROWS
    ) -> Staged:
        """Write a whole partition from an Arrow table or a Polars frame. No rows is a partition too."""
        with self.writer(table, key, provenance) as writer:
            writer.write(rows, row_group_rows)
        return writer.staged

    def commit(self, table: Table, staged: Sequence[Staged], remove: Iterable[Key] = ()) -> None:
        """Publish staged partitions in place of the old ones, and take out those of `remove`."""
        if self.as_of is not None:
            raise DepthstoreError("A lake opened with as_of is read-only. Open it without as_of to write.")
        self._logs.pop(table.name, None)
        present = [key for key in remove if key in self.files(table.name)]
        self._logs.pop(table.name, None)
        delta_log.commit(self.storage, table, staged, present)

    def _missing(self, stored: Stored) -> DepthstoreError:
        uri = self.storage.uri(stored.path)
        if self.as_of is not None:
            return DepthstoreError(
                f"Reading as of {self.as_of.isoformat()} needs {uri}, which `depthstore gc` has deleted. "
                "Read as of a later time, or restore the file from a backup."
            )
        return DepthstoreError(f"{uri} is missing. Run `depthstore check`, then `depthstore build`.")


def _versions(newest: TableLog | None) -> Iterable[TableLog]:
    if newest is not None:
        yield newest
        yield from newest.earlier()
