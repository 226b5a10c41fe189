"""The registry of source files: what was at each path when it was last read, and what it covers."""

from __future__ import annotations

import json
import os
import time
import uuid
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from depthstore.book.messages import Rule
from depthstore.ingest.batches import Feed
from depthstore.lake import TIME, Day, Key, Lake, Provenance, Table

UPDATES, SNAPSHOTS, TRADES = "updates", "snapshots", "trades"
FOLDER, FORGOTTEN, EMPTY, CALENDAR = "folder", "forgotten", "empty", "calendars"
IGNORED = "ignored"
"""Forgotten, and passed over in the folders around it until it is ingested by name."""
_MOST_FILES = 16

SOURCES = Table(
    "sources",
    "A file or folder that was ingested. The newest row of a path counts.",
    pa.schema(
        [
            ("path", pa.string()),
            ("format", pa.string()),
            ("source_id", pa.string()),
            ("fingerprint", pa.string()),
            ("stamp", pa.string()),
            ("given", pa.string()),
            ("synthetic", pa.bool_()),
            ("pieces", pa.string()),
            ("registered_at", TIME),
        ]
    ),
    partition_by=("batch",),
)


class Piece(NamedTuple):
    """What one source holds of one feed on one instrument-day."""

    kind: str
    day: Day
    feed: Feed
    first_at: int
    last_at: int
    rows: int
    depth: int | None
    first_id: int = -1
    opens_with_snapshot: bool = False
    anchored: bool = False
    """It has a snapshot, so that its closing book owes nothing to what came before."""


class Source(NamedTuple):
    path: str
    format: str
    """A reader's name, or FOLDER, FORGOTTEN, IGNORED or EMPTY."""
    source_id: str = ""
    """A hash of the bytes."""
    fingerprint: str = ""
    """A hash of the bytes and of the options and settings with which they were read."""
    stamp: str = ""
    """The file's size and times, to tell without reading it that it has not changed."""
    given: dict[str, str] = {}  # noqa: RUF012
    """The options given to `ingest`, which hold for the path from then on."""
    synthetic: bool = False
    pieces: tuple[Piece, ...] = ()

    def is_unchanged(self) -> bool:
        return stamp_of(self.path) == self.stamp


def stamp_of(path: Path | str) -> str | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (Path is slow for years of files)
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def registered(lake: Lake) -> dict[str, Source]:
    """By path, in order."""
    return {path: source for path, source in _records(lake).items() if source.format != IGNORED}


def ignored(lake: Lake) -> list[Path]:
    return [Path(path) for path, source in _records(lake).items() if source.format == IGNORED]


def _records(lake: Lake) -> dict[str, Source]:
    return lake.cached(_read_records, SOURCES.name)


def _read_records(lake: Lake) -> dict[str, Source]:
    rows = _newest_rows(lake)
    return {path: _source(rows[path]) for path in sorted(rows) if rows[path]["format"] != FORGOTTEN}


def register(lake: Lake, sources: Sequence[Source]) -> None:
    """Each call adds a file, so that writers do not conflict. Once there are many, they are folded into one."""
    if not sources:
        return
    lake = lake.latest()
    folded = list(lake.files(SOURCES.name)) if len(lake.files(SOURCES.name)) >= _MOST_FILES else []
    rows = _newest_rows(lake) if folded else {}
    for source in sources:
        encoded = {"given": json.dumps(source.given), "pieces": json.dumps(source.pieces, default=str)}
        rows[source.path] = source._asdict() | encoded | {"registered_at": time.time_ns() // 1000}
    table = pa.Table.from_pylist(list(rows.values()), SOURCES.schema)
    staged = lake.stage(SOURCES, (uuid.uuid4().hex,), Provenance("sources@1", {}), table)
    # Nothing else could make this file again, so it has a spare.
    lake.storage.put(_spare(staged.key), lake.storage.get(staged.path) or b"")
    lake.commit(SOURCES, [staged], folded)
    for key in folded:
        lake.storage.delete(_spare(key))


def restore(lake: Lake, key: Key) -> bool:
    """Put back a damaged file of the registry from its spare, if that is sound."""
    content = lake.storage.get(_spare(key))
    try:
        pq.read_table(pa.BufferReader(content or b""), page_checksum_verification=True)
    except (pa.ArrowInvalid, OSError):
        return False
    lake.storage.put(lake.files(SOURCES.name)[key].path, content or b"")
    return True


def _spare(key: Key) -> str:
    return f"{SOURCES.name}/_spares/{key[0]}"


def _newest_rows(lake: Lake) -> dict[str, dict]:
    rows = []
    for stored in lake.files(SOURCES.name).values():
        table = lake.parquet(stored).read(use_threads=False)
        rows += (
            table.drop_columns("registered_at")
            .append_column("registered_at", table["registered_at"].cast(pa.int64()))
            .to_pylist()
        )
    return {row["path"]: row for row in sorted(rows, key=lambda row: row["registered_at"])}


def _source(row: dict) -> Source:
    pieces = tuple(
        Piece(kind, Day(venue, symbol, date.fromisoformat(day)), Feed(name, depth, Rule(rule), *units), *rest)
        for kind, (venue, symbol, day), (name, depth, rule, *units), *rest in json.loads(row["pieces"])
    )
    return Source(*(row[name] for name in Source._fields))._replace(
        given=json.loads(row["given"]), pieces=pieces
    )
