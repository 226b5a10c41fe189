"""Finding the newest version of every table, without opening any log."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from depthstore.lake.storage import Storage
from depthstore.lake.writer import folder_of

SQL_SCHEMAS = ("features", "labels", "series")
"""Folders of the lake whose subfolders are tables, named like `features.<name>`."""


class Version(NamedTuple):
    number: int
    written_at: int
    """Tells a table from another that was later made at the same address."""


def newest_versions(storage: Storage, known: Mapping[str, Version]) -> dict[str, Version]:
    """The version of each table at one moment. `known` is an earlier answer, which saves requests."""
    found = dict(known)
    # Two equal passes show that nothing was committed between them. Under a constant stream of commits the last
    # pass is used: provenance still tells which of its partitions belong together.
    for _ in range(3):
        before, found = found, _one_pass(storage, found)
        if found == before:
            break
    return found


def _one_pass(storage: Storage, known: Mapping[str, Version]) -> dict[str, Version]:
    folders = [each.base_name for each in storage.list() if not each.is_file]
    names = [name for name in folders if name not in SQL_SCHEMAS and not name.startswith(".")]
    for schema in (name for name in folders if name in SQL_SCHEMAS):
        names += [f"{schema}.{each.base_name}" for each in storage.list(schema) if not each.is_file]
    names.sort()
    with ThreadPoolExecutor(16) as pool:
        versions = (pool.map if storage.remote else map)(lambda name: _newest(storage, name, known), names)
        return {name: version for name, version in zip(names, versions, strict=True) if version}


def _newest(storage: Storage, name: str, known: Mapping[str, Version]) -> Version | None:
    """Commits are numbered from zero and never deleted, so the last one is found by doubling and halving."""

    def commit(number: int) -> Version | None:
        path = storage.path(f"{folder_of(name)}/_delta_log/{number:020}.json")
        info = storage.filesystem.get_file_info(path)
        return Version(number, info.mtime_ns) if info.is_file else None

    last, step = (commit(known[name].number) if name in known else None) or commit(0), 1
    if last is None:
        return None
    while later := commit(last.number + step):
        last, step = later, 2 * step
    while step := step // 2:
        last = commit(last.number + step) or last
    return last
