"""The registry of source files: each reading of each path, and what it covers. Rows are only ever added."""

from __future__ import annotations

import json
import os
import time
import uuid
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from depthstore.book.messages import Rule
from depthstore.ingest.batches import Feed
from depthstore.lake import TIME, Day, Key, Lake, Provenance, Staged, Table
from depthstore.lake.writer import new_path

UPDATES, SNAPSHOTS, TRADES = "updates", "snapshots", "trades"
FOLDER, FORGOTTEN, EMPTY, CALENDAR = "folder", "forgotten", "empty", "calendars"
IGNORED = "ignored"
"""Forgotten, and passed over in the folders around it until it is ingested by name."""
RECORDINGS = (
    *("bybit_stream", "binance_stream", "okx_stream", "hyperliquid_stream"),
    *("kraken_v1_stream", "kraken_v2_stream", "coinbase_stream"),
)
"""The formats that a recorder writes a line at a time, so that any number of whole lines is a sound file."""
_MOST_FILES = 16
_SPARES = "sources/_spares"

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
    """UPDATES, SNAPSHOTS, TRADES, or the table of a series."""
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


class Timing(NamedTuple):
    """The latency in a source's times."""

    latency: int
    is_own: bool
    """It was set for the file's path, not for the whole lake."""
    rows: str
    """A fingerprint of all else that decides the rows: the bytes, the format and the options."""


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
    timing: Timing | None = None
    unfinished: bool = False
    """A recording that ends in part of a line or of a compressed block."""
    is_legacy: bool = False
    """Registered by the first release, which noted no timing, and dropped a path's earlier bytes."""
    registered_at: int = 0
    edition: int = 0
    """That of its reader. A later one finds more in the same bytes."""

    @property
    def instruments(self) -> frozenset[tuple[str, str]]:
        return frozenset((piece.day.venue, piece.day.symbol) for piece in self.pieces)

    @property
    def recorded_bytes(self) -> int | None:
        """For a recording, how much of the file was read. It may have grown since."""
        return int(self.stamp.split()[0]) if self.stamp and self.format in RECORDINGS else None

    def is_unchanged(self) -> bool:
        return stamp_of(self.path) == self.stamp

    def to_row(self) -> dict[str, Any]:
        contents = {
            name: getattr(self, name) for name in ("pieces", "timing", "unfinished", "is_legacy", "edition")
        }
        return {name: getattr(self, name) for name in SOURCES.schema.names} | {
            "given": json.dumps(self.given),
            "pieces": json.dumps(contents, default=str),
        }

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Source:
        contents = json.loads(row["pieces"])
        if isinstance(contents, list):
            contents = {"pieces": contents, "timing": None, "is_legacy": True}
        contents["timing"] = contents["timing"] and Timing(*contents["timing"])
        contents["pieces"] = tuple(
            Piece(
                kind,
                Day(venue, symbol, date.fromisoformat(day)),
                Feed(name, depth, Rule(rule), *units),
                *rest,
            )
            for kind, (venue, symbol, day), (name, depth, rule, *units), *rest in contents["pieces"]
        )
        return cls(**row | contents | {"given": json.loads(row["given"])})


class Registry(NamedTuple):
    versions: dict[str, list[Source]]
    """By path, the bytes that it has held since it was last forgotten, oldest first, each as it was last read."""
    current: dict[str, Source]
    """By path, in order, the newest of those."""
    ignored: list[Path]
    by_fingerprint: dict[str, Source]
    """Every reading that there has been, forgotten or not."""
    source_ids: set[str]
    """The same. Stored rows of any other source are missing from the registry, not forgotten."""
    came_at: dict[tuple[str, str], int]
    """By path and source id, when those bytes last came there. Reading them again does not change it."""


def stamp_of(path: Path | str) -> str | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (Path is slow for years of files)
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def registry(lake: Lake) -> Registry:
    return lake.cached(_read_registry, SOURCES.name)


def registered(lake: Lake) -> dict[str, Source]:
    """What each path held when it was last read, in order."""
    return registry(lake).current


def ignored(lake: Lake) -> list[Path]:
    return registry(lake).ignored


def _read_registry(lake: Lake) -> Registry:
    rows = [Source.from_row(row) for row in _rows(lake)]
    newest: dict[str, Source] = {}
    paths: dict[str, dict[str, Source]] = {}
    came_at = {}
    for source in rows:
        if source.path not in newest or newest[source.path].source_id != source.source_id:
            came_at[source.path, source.source_id] = source.registered_at
        newest[source.path], held = source, paths.setdefault(source.path, {})
        if source.is_legacy or source.format in (FORGOTTEN, IGNORED):
            held.clear()
        if source.format not in (FORGOTTEN, IGNORED):
            held.pop(source.source_id, None)
            held[source.source_id] = source
    versions = {path: list(paths[path].values()) for path in sorted(paths) if paths[path]}
    return Registry(
        versions,
        {path: each[-1] for path, each in versions.items()},
        [Path(path) for path, source in newest.items() if source.format == IGNORED],
        {source.fingerprint: source for source in rows},
        {source.source_id for source in rows},
        came_at,
    )


def register(lake: Lake, sources: Sequence[Source]) -> None:
    """Each call adds a file, so that writers do not conflict. Once there are many, they are folded into one."""
    if not sources:
        return
    lake = lake.latest()
    folded = list(lake.files(SOURCES.name)) if len(lake.files(SOURCES.name)) >= _MOST_FILES else []
    rows = _rows(lake) if folded else []
    # The order of rows decides what replaces what, so a clock that is set back must not change it.
    times = (each.registered_at for each in registry(lake).by_fingerprint.values())
    now = max(time.time_ns() // 1000, max(times, default=0) + 1)
    for number, source in enumerate(sources):
        rows.append(source.to_row() | {"registered_at": source.registered_at or now + number})
    table = pa.Table.from_pylist(_distinct(rows), SOURCES.schema)
    made = Provenance("sources@1", {key[0]: "folded" for key in folded})
    staged = lake.stage(SOURCES, (uuid.uuid4().hex,), made, table)
    # Nothing else could make this file again, so it has a spare.
    lake.storage.put(_spare(staged.key), lake.storage.get(staged.path) or b"")
    _commit(lake, staged, folded)


def recommit(lake: Lake) -> Lake:
    """Commit again each file whose commit was lost, as its spare shows. Gives the lake afterwards."""
    spares = [(each.base_name,) for each in lake.storage.list(_SPARES) if not each.extension]
    for key in spares:
        if key in lake.files(SOURCES.name) or (content := _sound_spare(lake, key)) is None:
            continue
        footer = pq.read_metadata(pa.BufferReader(content))
        made = Provenance.from_footer(footer.metadata)
        staged = Staged(key, new_path(SOURCES, key, made), len(content), footer.num_rows)
        lake.storage.put(staged.path, content)
        _commit(lake, staged, [(name,) for name in made.inputs])
        lake = lake.latest()
    return lake


def _commit(lake: Lake, staged: Staged, folded: Sequence[Key]) -> None:
    lake.commit(SOURCES, [staged], folded)
    for key in folded:
        lake.storage.delete(_spare(key))


def restore(lake: Lake, key: Key) -> bool:
    """Put back a damaged file of the registry from its spare, if that is sound."""
    content = _sound_spare(lake, key)
    if content is not None:
        lake.storage.put(lake.files(SOURCES.name)[key].path, content)
    return content is not None


def _spare(key: Key) -> str:
    return f"{_SPARES}/{key[0]}"


def _sound_spare(lake: Lake, key: Key) -> bytes | None:
    content = lake.storage.get(_spare(key))
    try:
        pq.ParquetFile(pa.BufferReader(content or b""), page_checksum_verification=True).read()
    except (pa.ArrowInvalid, OSError):
        return None
    return content


def _rows(lake: Lake) -> list[dict[str, Any]]:
    rows = []
    for stored in lake.files(SOURCES.name).values():
        table = lake.parquet(stored).read(use_threads=False)
        rows += (
            table.drop_columns("registered_at")
            .append_column("registered_at", table["registered_at"].cast(pa.int64()))
            .to_pylist()
        )
    return _distinct(rows)


def _distinct(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Oldest first, with the newest row of each reading."""
    rows = sorted(rows, key=lambda row: row["registered_at"])
    # A row of the first release also says that the path's earlier bytes are dropped, so no later row stands for it.
    newest = {(row["path"], row["fingerprint"], row["format"], row["pieces"][:1] == "["): row for row in rows}
    return sorted(newest.values(), key=lambda row: row["registered_at"])
