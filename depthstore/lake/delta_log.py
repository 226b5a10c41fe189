"""One table's Delta log: which file holds each partition, now or at an earlier time."""

import json
from collections.abc import Iterator
from datetime import date, datetime
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable, Schema
from deltalake.exceptions import DeltaError, TableNotFoundError

from depthstore.errors import DepthstoreError
from depthstore.lake.log_damage import actions_in, commit_path, log_folder, require_whole
from depthstore.lake.storage import Storage
from depthstore.lake.tables import Day, Key, Table
from depthstore.lake.writer import folder_of
from depthstore.times import to_micros

CHECKPOINT_INTERVAL = 20
_MOST_FOLLOWED = 20
_day = lru_cache(maxsize=1 << 18)(Day)
"""Most tables have the same days, and sharing one object for each saves time and memory."""


class Stored(NamedTuple):
    """A committed partition. `path` is relative to the lake."""

    path: str
    fingerprint: str
    rows: int
    size: int


class _Listing(NamedTuple):
    version: int
    commit: int
    """A hash of that commit, to tell it from one that took its place in a log that was mended or made anew."""
    files: dict[Key, Stored]


def fingerprint_of(path: str) -> str:
    """A partition's fingerprint starts its file's name."""
    return path.rpartition("/")[2].partition("-")[0]


class TableLog:
    """A table as one version of its log has it."""

    def __init__(self, storage: Storage, name: str, delta: DeltaTable) -> None:
        self.storage, self.name, self.delta, self.version = storage, name, delta, delta.version()
        self._listing: _Listing | None = None

    @classmethod
    def open(
        cls, storage: Storage, name: str, version: int | None = None, as_of: datetime | None = None
    ) -> "TableLog | None":
        """That version, by default the newest, or the last one before it that was committed by `as_of`."""
        if version is None and not storage.exists(f"{folder_of(name)}/_delta_log"):
            return None
        if version is not None:
            require_whole(storage, name, version)
        try:
            delta = _delta(storage, name, version if as_of is None else None)
        except TableNotFoundError:
            return None
        except DeltaError as error:
            raise DepthstoreError(
                f"{storage.uri(log_folder(name))} cannot be read ({str(error).partition(chr(10))[0]}). Run "
                "`depthstore build`, which mends a damaged last commit. Any other needs a backup."
            ) from None
        if as_of is not None:
            # Commit times, because `load_as_version(datetime)` goes by file times, which a copy changes.
            limit = to_micros(as_of) // 1000
            times = ((each["version"], each["timestamp"]) for each in delta.history())
            newest = delta.version() if version is None else version
            then = next((number for number, at in times if at <= limit and number <= newest), None)
            if then is None:
                return None
            delta.load_as_version(then)
        return cls(storage, name, delta)

    @classmethod
    def ensure(cls, storage: Storage, table: Table, extend: bool = False) -> "TableLog":
        """The newest version of a table, which is created if need be. With `extend`, it gains new last columns."""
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
                        "delta.checkpointInterval": str(CHECKPOINT_INTERVAL),
                        "delta.dataSkippingNumIndexedCols": "0",
                    },
                )
            except DeltaError:
                # Another writer may have created it at the same moment.
                if cls.open(storage, table.name) is None:
                    raise
            log = cls(storage, table.name, _delta(storage, table.name))
        known = log.table.schema.names
        if extend and table.schema.names[: len(known)] == known != table.schema.names:
            try:
                log.delta.alter.add_columns(Schema.from_arrow(table.schema).fields[len(known) :])
            except DeltaError:
                # Another writer has committed meanwhile, perhaps the same columns.
                if _delta(storage, table.name).version() == log.version:
                    raise
            return cls.ensure(storage, table, extend)
        if log.table.schema.names != table.schema.names:
            raise DepthstoreError(
                f"{storage.uri(folder_of(table.name))}: the table has other columns than those being written. "
                "A table has one schema: undo the change of settings or definition, or use a new lake."
            )
        return log

    def following(self, earlier: "TableLog | None") -> "TableLog":
        """This log, which now finds its files from those that an earlier version has read, and the commits since."""
        self._listing = earlier._listing if earlier else None
        return self

    @cached_property
    def table(self) -> Table:
        metadata = self.delta.metadata()
        keys = tuple(metadata.partition_columns)
        columns = [each for each in pa.schema(self.delta.schema().to_arrow()) if each.name not in keys]
        return Table(self.name, metadata.description or "", pa.schema(columns), keys)

    @cached_property
    def files(self) -> dict[Key, Stored]:
        """Sorted by key."""
        known, commit = self._listing, self._hash_of_commit(self.version)
        if (
            known
            and 0 <= self.version - known.version <= _MOST_FOLLOWED
            and known.commit
            == (commit if known.version == self.version else self._hash_of_commit(known.version))
        ):
            files = known.files if known.version == self.version else self._files_after(known)
        else:
            files = self._read_files()
        self._listing = _Listing(self.version, commit, files)
        return files

    def _hash_of_commit(self, version: int) -> int:
        return hash(self.storage.get(commit_path(self.name, version)))

    def _files_after(self, known: _Listing) -> dict[Key, Stored]:
        files, folder = dict(known.files), folder_of(self.name)
        for version in range(known.version + 1, self.version + 1):
            for action in actions_in(self.storage.get(commit_path(self.name, version))):
                if file := action.get("add") or action.get("remove"):
                    relative = unquote(file["path"])
                    key, path = self._key_of(relative), f"{folder}/{relative}"
                    if "add" in action:
                        rows = json.loads(file["stats"])["numRecords"]
                        files[key] = Stored(path, fingerprint_of(path), rows, file["size"])
                    elif key in files and files[key].path == path:
                        del files[key]
        return dict(sorted(files.items(), key=itemgetter(0)))

    def _key_of(self, path: str) -> Key:
        pairs = (each.split("=") for each in path.split("/")[:-1])
        values = (date.fromisoformat(text) if name == "date" else unquote(text) for name, text in pairs)
        return _day(*values) if self.table.partition_by == Day._fields else tuple(values)

    def _read_files(self) -> dict[Key, Stored]:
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
            key: Stored(f"{folder}/{unquote(path)}", fingerprint_of(path), count, size)
            for key, path, count, size in zip(keys, paths, rows, sizes, strict=True)
        }

    @classmethod
    def history(cls, storage: Storage, name: str) -> Iterator["TableLog"]:
        """Every version of a table, newest first."""
        if newest := cls.open(storage, name):
            yield newest
            for version in reversed(range(newest.version)):
                yield cls(storage, name, _delta(storage, name, version))


def _delta(storage: Storage, name: str, version: int | None = None) -> DeltaTable:
    return DeltaTable(storage.uri(folder_of(name)), version, storage.options)
