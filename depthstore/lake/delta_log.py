"""One table's Delta log: which file holds each partition, now or at an earlier time."""

import json
import random
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, CommitProperties, PostCommitHookProperties

from depthstore.errors import DepthstoreError
from depthstore.lake.storage import Storage
from depthstore.lake.tables import Day, Key, Table
from depthstore.lake.writer import Staged, folder_of
from depthstore.times import to_micros

_COMMIT_ATTEMPTS = 20
_day = lru_cache(maxsize=1 << 16)(Day)
"""Most tables have the same days, and one object for each is quicker to make and to look up."""


class Stored(NamedTuple):
    """A committed partition. `path` is relative to the lake."""

    path: str
    fingerprint: str
    rows: int
    size: int


class TableLog:
    """A table as one version of its log has it."""

    def __init__(self, storage: Storage, name: str, delta: DeltaTable) -> None:
        self.storage, self.name, self.delta = storage, name, delta

    @classmethod
    def open(cls, storage: Storage, name: str, as_of: datetime | None = None) -> "TableLog | None":
        if not storage.exists(f"{folder_of(name)}/_delta_log"):
            return None
        try:
            delta = _delta(storage, name)
        except TableNotFoundError:
            return None
        if as_of is not None:
            # Commit times, because `load_as_version(datetime)` goes by file times, which a copy changes.
            limit = to_micros(as_of) // 1000
            version = next((each["version"] for each in delta.history() if each["timestamp"] <= limit), None)
            if version is None:
                return None
            delta.load_as_version(version)
        return cls(storage, name, delta)

    @classmethod
    def ensure(cls, storage: Storage, table: Table) -> "TableLog":
        """The newest version of a table, which is created if need be."""
        log = cls.open(storage, table.name)
        if log is None:
            try:
                DeltaTable.create(
                    storage.uri(folder_of(table.name)),
                    table.full_schema,
                    mode="ignore",
                    partition_by=list(table.partition_by),
                    description=table.description,
                    storage_options=storage.options,
                    configuration={
                        "delta.enableExpiredLogCleanup": "false",
                        "delta.checkpointInterval": "20",
                        "delta.dataSkippingNumIndexedCols": "0",
                    },
                )
            except DeltaError:
                # Another writer may have created it at the same moment.
                if cls.open(storage, table.name) is None:
                    raise
            log = cls(storage, table.name, _delta(storage, table.name))
        if log.table.schema.names != table.schema.names:
            raise DepthstoreError(
                f"{storage.uri(folder_of(table.name))}: the table has other columns than those being written. "
                "A table has one schema: undo the change of settings or definition, or use a new lake."
            )
        return log

    @cached_property
    def table(self) -> Table:
        metadata = self.delta.metadata()
        keys = tuple(metadata.partition_columns)
        columns = [each for each in pa.schema(self.delta.schema().to_arrow()) if each.name not in keys]
        return Table(self.name, metadata.description or "", pa.schema(columns), keys)

    @cached_property
    def files(self) -> dict[Key, Stored]:
        actions = pa.table(self.delta.get_add_actions(flatten=True))
        if not actions.num_rows:
            return {}
        names, folder = self.table.partition_by, folder_of(self.name)
        columns = [f"partition.{name}" for name in names]
        actions = actions.select(["path", "num_records", "size_bytes", *columns])
        actions = actions.sort_by([(name, "ascending") for name in columns]) if names else actions
        paths, rows, sizes, *values = (column.to_numpy().tolist() for column in actions.columns)
        keys = map(_day, *values) if names == Day._fields else zip(*values, strict=True) if names else [()]
        return {
            key: Stored(f"{folder}/{unquote(path)}", path.rpartition("/")[2].partition("-")[0], count, size)
            for key, path, count, size in zip(keys, paths, rows, sizes, strict=True)
        }

    def earlier(self) -> Iterator["TableLog"]:
        """The versions before this one, newest first."""
        for version in reversed(range(self.delta.version())):
            yield TableLog(self.storage, self.name, _delta(self.storage, self.name, version))


def _delta(storage: Storage, name: str, version: int | None = None) -> DeltaTable:
    return DeltaTable(storage.uri(folder_of(name)), version, storage.options)


def commit(storage: Storage, table: Table, staged: Sequence[Staged], remove: Iterable[Key] = ()) -> None:
    """Replace and remove partitions, in one commit for all that differ in their last key alone."""
    groups: dict[Key, dict[Key, Staged | None]] = defaultdict(dict)
    for key in remove:
        groups[key[:-1]][key] = None
    for file in staged:
        if not storage.exists(file.path):
            raise DepthstoreError(f"{storage.uri(file.path)} was deleted before its commit. Run this again.")
        groups[file.key[:-1]][file.key] = file
    for group in groups.values():
        for attempt in range(1, _COMMIT_ATTEMPTS + 1):
            try:
                _overwrite(TableLog.ensure(storage, table), table, group)
                break
            except CommitFailedError:
                # Another writer took the same partition. Provenance will show if ours is the older.
                if attempt == _COMMIT_ATTEMPTS:
                    raise
                time.sleep(random.uniform(0, 0.02 * attempt))


def _overwrite(log: TableLog, table: Table, group: dict[Key, Staged | None]) -> None:
    names = table.partition_by
    filters: list[tuple[str, str, str | list[str]]] = [
        (name, "=", str(value)) for name, value in zip(names[:-1], next(iter(group)), strict=False)
    ]
    if names:
        filters.append((names[-1], "in", [str(key[-1]) for key in group]))
    actions = [
        AddAction(
            file.path.removeprefix(f"{folder_of(table.name)}/"),
            file.size,
            dict(zip(names, map(str, file.key), strict=True)),
            time.time_ns() // 1_000_000,
            True,
            json.dumps({"numRecords": file.rows}),
        )
        for file in group.values()
        if file is not None
    ]
    log.delta.create_write_transaction(
        list(actions),
        "overwrite",
        log.delta.schema(),
        list(names),
        filters or None,
        commit_properties=CommitProperties(max_commit_retries=100),
        post_commithook_properties=PostCommitHookProperties(cleanup_expired_logs=False),
    )
