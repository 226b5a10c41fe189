"""Finding and deleting the files that no reader needs any more."""

import re
import time
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from filelock import FileLock, Timeout

from depthstore.lake.catalog import write_catalog
from depthstore.lake.delta_log import fingerprint_of
from depthstore.lake.hold import release
from depthstore.lake.lake import Lake
from depthstore.lake.log_damage import actions_in
from depthstore.lake.storage import Storage, remove_scratch
from depthstore.lake.writer import folder_of
from depthstore.times import DAY, MILLISECOND

UNCOMMITTED_GRACE = DAY
"""No lock reaches a writer on another machine, so only its age shows that a staged file is abandoned."""
_PARTITION = re.compile(r"[0-9a-f]{20}-[0-9a-f]{12}(-\d+)?\.parquet")
_DRAFT = re.compile(r".+\.[0-9a-f]{32}\.tmp")
_COMMIT = re.compile(r"\d{20}\.json")


class Reason(StrEnum):
    REPLACED = "replaced"
    UNCOMMITTED = "never committed"
    SCRATCH = "scratch"


class Garbage(NamedTuple):
    """`path` is relative to the lake, but absolute for scratch."""

    path: str
    size: int
    reason: Reason


def find_garbage(lake: Lake, retention: int, spared: Collection[str] = ()) -> list[Garbage]:
    """All but `spared` that no read as of the last `retention` microseconds can need.

    Delta's own vacuum forgets when a file was replaced once a checkpoint drops its tombstone, and knows
    nothing of the files that were written with `books`.
    """
    now, storage = time.time_ns() // 1000, lake.storage
    # Files first and logs second, so that a file committed in between is seen as committed.
    files = _files(storage)
    abandoned = {path for path, (_, written_at) in files.items() if written_at < now - UNCOMMITTED_GRACE}
    found = {path: Reason.UNCOMMITTED for path in abandoned if _DRAFT.fullmatch(path)}
    lake = lake.latest()
    books: set[str] = set()
    for name in sorted(filter(lake.log, lake.table_names()), key=lambda name: name != "books"):
        folder, current = f"{folder_of(name)}/", {stored.path for stored in lake.files(name).values()}
        replaced_at = _replacements(storage, folder)
        if name == "books":
            recent = {path for path, at in replaced_at.items() if at > now - retention}
            kept = current | recent | {path for path in spared if path.startswith(folder)}
            books = {_batch_of(path, folder) for path in kept}
        # After a crash between two commits, the file that was written with a day's books is a replaced one.
        companions = books - {_batch_of(path, folder) for path in current}
        for path in files.keys() - current:
            if not (path.startswith(folder) and _PARTITION.fullmatch(path.rpartition("/")[2])):
                continue
            if path not in replaced_at:
                if path in abandoned:
                    found[path] = Reason.UNCOMMITTED
            elif replaced_at[path] <= now - retention and _batch_of(path, folder) not in companions:
                found[path] = Reason.REPLACED
    garbage = [Garbage(path, files[path][0], found[path]) for path in found if path not in spared]
    return sorted([*garbage, *_dead_scratch(storage)])


def delete_garbage(lake: Lake, garbage: Iterable[Garbage]) -> None:
    garbage = list(garbage)
    for each in garbage:
        if each.reason == Reason.SCRATCH:
            remove_scratch(Path(each.path))
        elif each.reason == Reason.UNCOMMITTED:
            lake.storage.delete(each.path)
    # A killed writer leaves the catalog behind the logs, naming replaced files. If it cannot be written,
    # the disk may be full, and then deleting matters more.
    replaced = [each.path for each in garbage if each.reason == Reason.REPLACED]
    release(lake.storage)
    try:
        write_catalog(lake)
    finally:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lake.storage.delete, replaced))


def _files(storage: Storage) -> dict[str, tuple[int, int]]:
    """The size and time of each file of the lake, by relative path."""
    root, top = storage.path(""), storage.list()
    folders = [each.base_name for each in top if not each.is_file and not each.base_name.startswith(".")]
    entries = [*top, *(each for folder in folders for each in storage.list(folder, recursive=True))]
    return {
        each.path.removeprefix(root): (each.size, each.mtime_ns // 1000) for each in entries if each.is_file
    }


def _replacements(storage: Storage, folder: str) -> dict[str, int]:
    """When each file left the table, by the commit times that `as_of` goes by."""
    log = f"{folder}_delta_log"
    commits = sorted(
        f"{log}/{each.base_name}" for each in storage.list(log) if _COMMIT.fullmatch(each.base_name)
    )
    replaced_at = {}
    with ThreadPoolExecutor(8) as pool:
        for actions in map(actions_in, pool.map(storage.get, commits)):
            times = [each["commitInfo"]["timestamp"] for each in actions if "commitInfo" in each]
            for each in actions:
                if "remove" in each:
                    at = times[0] if times else each["remove"]["deletionTimestamp"]
                    replaced_at[folder + unquote(each["remove"]["path"])] = at * MILLISECOND
    return replaced_at


def _batch_of(path: str, folder: str) -> str:
    """A file's partition and fingerprint, which the files that were written together share."""
    return f"{path.removeprefix(folder).rpartition('/')[0]}/{fingerprint_of(path)}"


def _dead_scratch(storage: Storage) -> Iterator[Garbage]:
    for folder in {path.with_suffix("") for path in storage.workspace.glob("scratch-*")}:
        lock = folder.with_suffix(".lock")
        try:
            # A lock with no folder is that of a process that is only starting or ending.
            if not folder.is_dir():
                continue
            with FileLock(lock, timeout=0):
                size = sum(each.stat().st_size for each in folder.rglob("*") if each.is_file())
        except Timeout:
            continue
        yield Garbage(str(folder), size, Reason.SCRATCH)
