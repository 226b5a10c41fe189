"""Finding Parquet files that are not as they were committed."""

import json
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from depthstore.lake.delta_log import Stored
from depthstore.lake.lake import Lake
from depthstore.lake.provenance import FOOTER_KEY, Provenance
from depthstore.lake.tables import Key

FINDINGS = "damaged.json"
"""The paths that the last full reading found damaged, since a build cannot afford to read every page."""


class Damage(NamedTuple):
    table: str
    key: Key
    stored: Stored
    problem: str

    def describe(self, lake: Lake) -> str:
        return f"{lake.storage.uri(self.stored.path)} {self.problem}"


def find_damage(lake: Lake, read: Iterable[str] | None = None) -> list[Damage]:
    """Files that are missing or have another size, and those of `read` that do not read back.

    `read` has paths, and defaults to the recorded findings.
    """
    suspects, found, unread = set(recorded(lake) if read is None else read), [], []
    for name in lake.table_names():
        files, sizes = lake.files(name), _sizes(lake, name)
        for key, stored in files.items():
            size = sizes.get(stored.path)
            if size != stored.size:
                problem = "is missing" if size is None else f"has {size:,} bytes, not {stored.size:,}"
                found.append(Damage(name, key, stored, problem))
            elif stored.path in suspects:
                unread.append((name, key, stored))
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        problems = pool.map(lambda each: _reading_problem(lake, each[0], each[2]), unread)
        return found + [Damage(*each, text) for each, text in zip(unread, problems, strict=True) if text]


def recorded(lake: Lake) -> list[str]:
    return list(json.loads(lake.storage.get(FINDINGS) or b"[]"))


def record(lake: Lake, paths: Iterable[str]) -> None:
    kept = sorted(set(paths))
    if not kept:
        lake.storage.delete(FINDINGS)
    elif kept != recorded(lake):
        lake.storage.put(FINDINGS, json.dumps(kept).encode())


class LakeWithout(Lake):
    """A lake that does not see some files. Building on it replaces each in one commit, or leaves it be."""

    def __init__(self, lake: Lake, damaged: Iterable[Damage]) -> None:
        super().__init__(lake.address)
        self.settings = lake.settings
        self._hidden = {each.stored.path for each in damaged}
        self._seen: dict[str, tuple[Mapping[Any, Stored], Mapping[Any, Stored]]] = {}

    def files(self, name: str) -> Mapping[Any, Stored]:
        files = super().files(name)
        if name not in self._seen or self._seen[name][0] is not files:
            self._seen[name] = (
                files,
                {key: each for key, each in files.items() if each.path not in self._hidden},
            )
        return self._seen[name][1]


def _sizes(lake: Lake, name: str) -> dict[str, int | None]:
    storage = lake.storage
    if storage.remote:
        # One listing, in place of a request for each file.
        listed = storage.list(name.replace(".", "/"), recursive=True)
        return {each.path.removeprefix(storage.path("")): each.size for each in listed}
    paths = [stored.path for stored in lake.files(name).values()]
    infos = storage.filesystem.get_file_info([storage.path(path) for path in paths])
    return {path: each.size for path, each in zip(paths, infos, strict=True)}


def _reading_problem(lake: Lake, name: str, stored: Stored) -> str | None:
    """Pages have checksums. The footer has none, so it is compared with what the log says."""
    log = lake.log(name)
    assert log is not None
    try:
        with lake.storage.open(stored.path) as source:
            file = pq.ParquetFile(source, page_checksum_verification=True)
            rows = sum(batch.num_rows for batch in file.iter_batches(16_384, use_threads=False))
            made = Provenance(**json.loads(file.metadata.metadata[FOOTER_KEY]))
            footer = (rows, file.metadata.num_rows, made.fingerprint, file.schema_arrow)
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        return f"cannot be read ({str(error).strip().partition(chr(10))[0]})"
    sound = footer == (stored.rows, stored.rows, stored.fingerprint, log.table.schema)
    return None if sound else "has a footer that disagrees with the table's log"
