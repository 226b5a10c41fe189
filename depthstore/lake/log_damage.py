"""The end of a table's log, which a power cut can leave empty or half written."""

import json
import re
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from depthstore.errors import DepthstoreError
from depthstore.lake.storage import Storage
from depthstore.lake.writer import folder_of

_whole: set[bytes] = set()
"""Hashes of the commits that were found whole. One of a backfill is megabytes, and each command asks several times."""


def actions_in(commit: bytes | None) -> list[Any]:
    return list(json.loads(b"[%b]" % b",".join((commit or b"").splitlines())))


def log_folder(name: str) -> str:
    return f"{folder_of(name)}/_delta_log"


def commit_path(name: str, version: int) -> str:
    return f"{log_folder(name)}/{version:020}.json"


def require_whole(storage: Storage, name: str, version: int) -> None:
    """Delta reads an empty commit as one that changed nothing. An object store writes whole files or none."""
    if not storage.remote and not _is_whole(storage, name, version):
        raise DepthstoreError(
            f"{storage.uri(commit_path(name, version))} is empty or cut short, as after a power cut. "
            "Run `depthstore build` to mend it."
        )


def drop_damaged_commits(storage: Storage, name: str, version: int) -> list[str]:
    """Set aside the damaged commits at the end of the log, and a damaged checkpoint. Gives their paths."""
    if storage.remote:
        return []
    damaged, pointer = [], f"{log_folder(name)}/_last_checkpoint"
    while version >= 0 and not _is_whole(storage, name, version):
        damaged.append(commit_path(name, version))
        version -= 1
    names = sorted(each.name for each in storage.local(log_folder(name)).glob("*.checkpoint.parquet"))
    checkpoints = [
        path
        for each in names
        if (path := f"{log_folder(name)}/{each}")
        and (int(each[:20]) > version or (each == names[-1] and not _is_parquet(storage, path)))
    ]
    pointed = storage.get(pointer)
    if pointed is not None and (checkpoints or not re.fullmatch(rb"\{.*\}\s*", pointed, re.DOTALL)):
        checkpoints.insert(0, pointer)
    for path in (*checkpoints, *damaged):
        storage.put(f"{folder_of(name)}/_set_aside/{path.rpartition('/')[2]}", storage.get(path) or b"")
        storage.delete(path)
    return [*checkpoints, *damaged]


def _is_whole(storage: Storage, name: str, version: int) -> bool:
    content = storage.get(commit_path(name, version))
    if content is None:
        return True  # Another writer has set it aside.
    if (digest := xxhash.xxh3_128_digest(content)) not in _whole:
        with suppress(ValueError):
            if any(isinstance(each, dict) and each.keys() - {"commitInfo"} for each in actions_in(content)):
                _whole.add(digest)
    return digest in _whole


def _is_parquet(storage: Storage, path: str) -> bool:
    try:
        pq.read_metadata(storage.path(path))
    except (pa.ArrowInvalid, OSError):
        return False
    return True
