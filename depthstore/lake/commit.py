"""Committing partitions, and the one guard against concurrent writers.

A partition is replaced only if it is still the one that the writer's snapshot saw. The table's log decides, by
creating each commit file only if it is absent, so the guard needs no lock and holds across machines.
"""

import json
import random
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from deltalake.exceptions import CommitFailedError
from deltalake.transaction import AddAction, CommitProperties, PostCommitHookProperties

from depthstore.errors import DepthstoreError
from depthstore.lake.delta_log import Stored, TableLog, fingerprint_of
from depthstore.lake.log_damage import commit_path, log_folder
from depthstore.lake.storage import Storage
from depthstore.lake.tables import Key, Table
from depthstore.lake.writer import Staged, folder_of

_ATTEMPTS = 20
_Changes = dict[Key, Staged | None]
"""None removes the partition."""


class Conflict(DepthstoreError):
    """Another writer changed a partition first."""


def commit(
    storage: Storage, table: Table, seen: TableLog | None, staged: Sequence[Staged], remove: Iterable[Key]
) -> None:
    """One commit for each group of keys that differ in their last value alone, such as an instrument's days."""
    files = seen.files if seen else {}
    groups: dict[Key, _Changes] = defaultdict(dict)
    for key in files.keys() & remove:
        groups[key[:-1]][key] = None
    for file in staged:
        if not storage.exists(file.path):
            raise DepthstoreError(f"{storage.uri(file.path)} was deleted before its commit. Run this again.")
        groups[file.key[:-1]][file.key] = file
    storage.sync(file.path for file in staged)
    # While the table is at this version, all its commits since the snapshot are ours.
    undisturbed = seen.version if seen else 0
    for changes in groups.values():
        for attempt in range(1, _ATTEMPTS + 1):
            # A removal needs no schema, and the table may have gained columns since the snapshot.
            log = None if staged else TableLog.open(storage, table.name)
            log = log or TableLog.ensure(storage, table, extend=bool(table.added))
            if log.version != undisturbed:
                changes = _still_needed(log, files, changes)
            try:
                if changes:
                    undisturbed += log.version == undisturbed
                    _overwrite(log, table, changes)
                    _sync_log(storage, table.name, log.version)
                break
            except CommitFailedError:
                if attempt == _ATTEMPTS:
                    raise
                undisturbed = -1
                time.sleep(random.uniform(0, 0.02 * attempt))


def _sync_log(storage: Storage, name: str, version: int) -> None:
    """Sync the log from this version on: Delta does not say which later one it gave the commit."""
    paths = [f"{log_folder(name)}/_last_checkpoint"]
    while not storage.remote and storage.exists(path := commit_path(name, version)):
        paths += [path, path.removesuffix("json") + "checkpoint.parquet"]
        version += 1
    storage.sync(paths)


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
        elif file:
            log.storage.delete(file.path)
    return needed


def _overwrite(log: TableLog, table: Table, changes: _Changes) -> None:
    names = table.partition_by
    filters: list[tuple[str, str, str | list[str]]] = [
        (name, "=", str(value)) for name, value in zip(names[:-1], next(iter(changes)), strict=False)
    ]
    if names:
        filters.append((names[-1], "in", [str(key[-1]) for key in changes]))
    actions = [
        AddAction(
            file.path.removeprefix(f"{folder_of(table.name)}/"),
            file.size,
            dict(zip(names, map(str, file.key), strict=True)),
            time.time_ns() // 1_000_000,
            True,
            json.dumps({"numRecords": file.rows}),
        )
        for file in changes.values()
        if file is not None
    ]
    # Delta retries past commits to other partitions, and fails on one to these.
    log.delta.create_write_transaction(
        list(actions),
        "overwrite",
        log.delta.schema(),
        list(names),
        filters or None,
        commit_properties=CommitProperties(max_commit_retries=100),
        post_commithook_properties=PostCommitHookProperties(cleanup_expired_logs=False),
    )
