"""Finding Parquet files that are not as they were committed."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from depthstore.lake.delta_log import Stored
from depthstore.lake.lake import DAMAGED, Lake
from depthstore.lake.provenance import Provenance
from depthstore.lake.tables import Key
from depthstore.progress import Progress, Step, quiet

_STEPS = 20


class Damage(NamedTuple):
    table: str
    key: Key
    stored: Stored
    problem: str

    def describe(self, lake: Lake) -> str:
        return f"{lake.storage.uri(self.stored.path)} {self.problem}"


def find_damage(lake: Lake, read: Iterable[str] = (), progress: Progress = quiet) -> list[Damage]:
    """Files that are missing or have another size. Those in `read`, or found damaged before, are read whole."""
    suspects, found, unread = lake.damaged.union(read), [], []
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
        for done, (each, text) in enumerate(zip(unread, problems, strict=True)):
            if done % (len(unread) // _STEPS + 1) == 0:
                progress(Step(f"[{done:,}/{len(unread):,}] files read", done, len(unread)))
            if text:
                found.append(Damage(*each, text))
    return found


def record(lake: Lake, damage: Iterable[Damage]) -> Lake:
    """Note the damaged files in the lake, which makes their partitions pending."""
    paths = {each.stored.path for each in damage}
    if not paths:
        lake.storage.delete(DAMAGED)
    elif paths != lake.damaged:
        lake.storage.put(DAMAGED, json.dumps(sorted(paths)).encode())
    return lake.latest()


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
            made = Provenance.from_footer(file.metadata.metadata)
            footer = (rows, file.metadata.num_rows, made.fingerprint, file.schema_arrow)
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        return f"cannot be read ({str(error).strip().partition(chr(10))[0]})"
    # A file from before its table gained columns has the first ones only.
    schema = pa.schema(list(log.table.schema)[: len(footer[3])])
    sound = footer == (stored.rows, stored.rows, stored.fingerprint, schema)
    return None if sound else "has a footer that disagrees with the table's log"
