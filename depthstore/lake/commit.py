"""Committing partitions, and the one guard against concurrent writers.

A partition is replaced only if it is still the one that the writer's snapshot saw. The table's log decides, by
creating each commit file only if it is absent, so the guard needs no lock and holds across machines.
"""

import json
import random
import time
from collections.abc import Iterable, Mapping, Sequence

from deltalake.exceptions import CommitFailedError
from deltalake.transaction import AddAction, CommitProperties, PostCommitHookProperties, RemoveAction

from depthstore.errors import DepthstoreError
from depthstore.lake.delta_log import CHECKPOINT_INTERVAL, Stored, TableLog, fingerprint_of
from depthstore.lake.log_damage import commit_path, log_folder
from depthstore.lake.storage import Storage
from depthstore.lake.tables import Key, Table
from depthstore.lake.writer import Staged, folder_of

_ATTEMPTS = 200
_FILES_A_COMMIT = 1_000
_Changes = dict[Key, Staged | None]
"""None removes the partition."""


class Conflict(DepthstoreError):
    """Another writer changed a partition first."""


def commit(
    storage: Storage, table: Table, seen: TableLog | None, staged: Sequence[Staged], remove: Iterable[Key]
) -> None:
    """All the changes go in one commit, which is made only as the next after the version that was checked."""
    files = seen.files if seen else {}
    changes: _Changes = {key: None for key in remove if key in files}
    for file in staged:
        if not storage.exists(file.path):
            raise DepthstoreError(f"{storage.uri(file.path)} was deleted before its commit. Run this again.")
        changes[file.key] = file
    storage.sync(file.path for file in staged)
    log = seen
    for attempt in range(1, _ATTEMPTS + 1):
        if not changes:
            return
        # A removal needs no schema, and the table may have gained columns since the snapshot.
        newest = None if staged else TableLog.open(storage, table.name)
        log = (newest or TableLog.ensure(storage, table, extend=bool(table.added))).following(log)
        try:
            if changes := _still_needed(log, files, changes):
                _append(log, table, changes)
            return
        except CommitFailedError:
            if attempt == _ATTEMPTS:
                raise
            time.sleep(random.uniform(0, min(0.02 * attempt, 1)))


def _still_needed(log: TableLog, seen: Mapping[Key, Stored], changes: _Changes) -> _Changes:
    """Drop the changes that another writer has made too. Raise if it has made a different one."""
    needed = {}
    for key, file in changes.items():
        now = log.files.get(key)
        if now == seen.get(key):
            needed[key] = file
        elif (now and now.fingerprint) != (file and fingerprint_of(file.path)):
            place = " ".join(map(str, (log.name, *key)))
            raise Conflict(f"Another writer changed {place} meanwhile. Run this again.")
        # An object store can report a failure for a commit that it made.
        elif file and now and now.path != file.path:
            log.storage.delete(file.path)
    return needed


def _append(log: TableLog, table: Table, changes: _Changes) -> None:
    folder, now, version = f"{folder_of(table.name)}/", time.time_ns() // 1_000_000, log.version + 1
    actions: list[AddAction | RemoveAction] = []
    for key, file in changes.items():
        values = dict(zip(table.partition_by, map(str, key), strict=True))
        if old := log.files.get(key):
            actions.append(RemoveAction(old.path.removeprefix(folder), True, now, old.size, {**values}))
        if file:
            rows = json.dumps({"numRecords": file.rows})
            actions.append(AddAction(file.path.removeprefix(folder), file.size, values, now, True, rows))
    log.delta.create_write_transaction(
        actions,
        "append",
        log.delta.schema(),
        list(table.partition_by),
        commit_properties=CommitProperties(max_commit_retries=0),
        post_commithook_properties=PostCommitHookProperties(_is_checkpoint(version, len(log.files)), False),
    )
    path = commit_path(table.name, version)
    checkpoint = (
        path.removesuffix("json") + "checkpoint.parquet",
        f"{log_folder(table.name)}/_last_checkpoint",
    )
    log.storage.sync([path, *checkpoint])


def _is_checkpoint(version: int, files: int) -> bool:
    """A checkpoint lists every file. They get rarer as a table grows, so that a commit's share of them does not."""
    interval = CHECKPOINT_INTERVAL
    while interval * _FILES_A_COMMIT < files:
        interval *= 2
    return (version + 1) % interval == 0
