"""A lake: an immutable snapshot of its settings and of the version of each table."""

from __future__ import annotations

import copy
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from depthstore.errors import DepthstoreError
from depthstore.lake import commit, settings
from depthstore.lake.delta_log import Stored, TableLog
from depthstore.lake.hold import held
from depthstore.lake.provenance import Provenance
from depthstore.lake.storage import Storage
from depthstore.lake.table_versions import Version, newest_versions
from depthstore.lake.tables import Key, Table
from depthstore.lake.writer import ROW_GROUP_ROWS, PartitionWriter, Staged
from depthstore.times import instant

if TYPE_CHECKING:
    import polars as pl

DAMAGED = "damaged.json"
"""Lists the files that were found damaged, since a build cannot afford to read every page."""
_REPAIR = "Run `depthstore check`, then `depthstore build`."
T = TypeVar("T")


def _from_inside(address: str | os.PathLike[str]) -> str:
    """The remedy for using the default address from inside the lake's own folder."""
    inside = os.fspath(address) == "lake" and Path(settings.FILE_NAME).is_file()
    return "This folder is one: go up from it, or pass `--lake .`." if inside else ""


class Lake:
    """The lake as it stood when this was opened, or at `as_of`. No commit changes it: `latest` gives a newer one."""

    def __init__(self, address: str | os.PathLike[str], as_of: datetime | str | None = None) -> None:
        self.storage = Storage(address)
        self.as_of = None if as_of is None else instant(as_of, "as_of")
        self._given_address = address
        self._logs: dict[str, TableLog | None] = {}
        self._last_logs: dict[str, TableLog] = {}
        """Shared with later snapshots, which read only the commits since."""
        self._cache: dict[Callable[..., Any], tuple[object, Any]] = {}
        self._take_snapshot({})

    @classmethod
    def create(cls, address: str | os.PathLike[str]) -> Lake:
        """Open a lake, making it first if there is none."""
        storage = Storage(address)
        if not storage.exists(settings.FILE_NAME):
            if remedy := _from_inside(address):
                raise DepthstoreError(f"{storage.address} would be a lake inside a lake. {remedy}")
            storage.put(settings.FILE_NAME, settings.INITIAL_TEXT.encode())
        return cls(address)

    def latest(self) -> Self:
        """The lake as it is now, or this same object if nothing has changed. Unchanged logs are not read again."""
        newer = copy.copy(self)
        newer._take_snapshot(self.versions)
        if newer.state() == self.state():
            return self
        newer._logs = {
            name: log
            for name, log in self._logs.items()
            if newer.versions.get(name) == self.versions.get(name)
        }
        return newer

    def served(self) -> Self:
        """What a reader gets: `latest`, or the last consistent snapshot while a growing recording is being built."""
        newer = self.latest()
        versions = None if self.as_of else held(self.storage, newer.versions, newer.settings.content)
        if versions is None:
            return newer
        earlier = copy.copy(newer)
        earlier.versions, earlier._logs, earlier._cache = versions, {}, {}
        return self if earlier.state() == self.state() else earlier

    def state(self, *tables: str) -> object:
        """A value that is equal for two snapshots if their settings and these tables, by default all, are."""
        versions = [self.versions.get(name) for name in tables] if tables else self.versions
        return self.settings.content, sorted(self.damaged), versions

    def cached(self, compute: Callable[[Lake], T], *tables: str) -> T:
        """`compute(self)`, which reads only these tables. Later snapshots reuse it until one of them changes."""
        state, kept = self.state(*tables), self._cache.get(compute)
        if kept is None or kept[0] != state:
            kept = self._cache[compute] = state, compute(self)
        return kept[1]

    @property
    def address(self) -> str:
        return self.storage.address

    def table_names(self) -> list[str]:
        return [name for name in self.versions if self.as_of is None or self.log(name)]

    def versions_read(self) -> dict[str, int]:
        """The Delta version of each table that has been read through this snapshot."""
        return {name: log.version for name, log in sorted(self._logs.items()) if log}

    def log(self, name: str) -> TableLog | None:
        if name not in self._logs:
            version = self.versions.get(name)
            log = version and TableLog.open(self.storage, name, version.number, self.as_of)
            if log:
                self._last_logs[name] = log.following(self._last_logs.get(name))
            self._logs[name] = log
        return self._logs[name]

    def files(self, name: str) -> Mapping[Any, Stored]:
        """A table's partitions, sorted by key. Empty if there is no such table."""
        table_log = self.log(name)
        return table_log.files if table_log else {}

    def is_current(self, name: str, key: Key, provenance: Provenance) -> bool:
        stored = self.files(name).get(key)
        return stored is not None and stored.fingerprint == provenance.fingerprint

    def written_with(self, other: Stored, name: str, key: Key) -> Stored | None:
        """The partition of a table that has the same fingerprint as `other`.

        Tables are committed one after another, so during a rebuild, or after a crash in one, it is a replaced file.
        """
        stored = self.files(name).get(key)
        if stored is not None and stored.fingerprint == other.fingerprint:
            return stored
        history = (log.files.get(key) for log in TableLog.history(self.storage, name))
        return next((each for each in history if each and each.fingerprint == other.fingerprint), None)

    def parquet(self, stored: Stored | Staged) -> pq.ParquetFile:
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
                f"{self.storage.uri(stored.path)} is damaged ({error}). {_REPAIR}"
            ) from None

    def uris(self, files: Iterable[Stored]) -> list[str]:
        """Addresses for DuckDB or Polars to read. Under `as_of`, each is first checked to be still there."""
        files = list(files)
        for stored in files if self.as_of else ():
            if not self.storage.exists(stored.path):
                raise self._missing(stored)
        return [self.storage.uri(stored.path) for stored in files]

    def provenance(self, stored: Stored) -> Provenance:
        return Provenance.from_footer(self.parquet(stored).metadata.metadata)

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
        # Polars does not verify page checksums.
        if damaged := self.damaged.intersection(files[key].path for key in chosen):
            raise DepthstoreError(f"{self.storage.uri(min(damaged))} is damaged. {_REPAIR}")
        empty = pl.DataFrame(table.full_schema.empty_table())
        columns = empty.drop(table.partition_by).schema
        options = self.storage.options or None
        parts = [
            pl.scan_parquet(
                uri,
                glob=False,
                hive_partitioning=False,
                schema=columns,
                missing_columns="insert",
                storage_options=options,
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
        """Write a whole partition from an Arrow table or a Polars frame. A partition may have no rows."""
        with self.writer(table, key, provenance) as writer:
            writer.write(rows, row_group_rows)
        return writer.staged

    def commit(self, table: Table, staged: Sequence[Staged], remove: Iterable[Key] = ()) -> None:
        """Publish staged partitions in place of the old ones, and remove those of `remove`.

        Raises `Conflict` if another writer has put something else in one of them since this snapshot.
        """
        if self.as_of is not None:
            raise DepthstoreError("A lake opened with as_of is read-only. Open it without as_of to write.")
        commit.commit(self.storage, table, self.log(table.name), staged, remove)

    def _take_snapshot(self, known: Mapping[str, Version]) -> None:
        content = self.storage.get(settings.FILE_NAME)
        if content is None:
            remedy = (
                _from_inside(self._given_address) or "Name another, or make one with `depthstore ingest`."
            )
            raise DepthstoreError(f"There is no lake at {self.address}. {remedy}")
        self.settings = settings.Settings(content, self.storage.uri(settings.FILE_NAME))
        self.versions: Mapping[str, Version] = newest_versions(self.storage, known)
        self.damaged: frozenset[str] = frozenset(json.loads(self.storage.get(DAMAGED) or b"[]"))

    def _missing(self, stored: Stored | Staged) -> DepthstoreError:
        uri = self.storage.uri(stored.path)
        if self.as_of is not None:
            return DepthstoreError(
                f"Reading as of {self.as_of.isoformat()} needs {uri}, which `depthstore gc` has deleted. "
                "Read as of a later time, or restore the file from a backup."
            )
        return DepthstoreError(f"{uri} is missing. {_REPAIR}")
