"""Which files of the lake hold a source's rows.

A day's current files come first. Replaced and uncommitted ones count too: they have the rows of a feed that lost
the day, of a commit that was lost, and those that a new latency moves past midnight.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from depthstore.errors import DepthstoreError
from depthstore.ingest.days.choice import Part
from depthstore.ingest.days.plan import BOOKS, COMPANION_TABLES, key_of, offered_parts, sources_in
from depthstore.ingest.sources.registry import UPDATES, Source, registry
from depthstore.ingest.sources.scanner import SourceScanner
from depthstore.lake import Day, Lake, Provenance, Stored
from depthstore.lake.delta_log import fingerprint_of
from depthstore.lake.writer import partition_folder
from depthstore.market.schemas import BOOK_CHECKPOINTS, BOOK_MESSAGES, BOOK_UPDATES, DEEP_LEVELS
from depthstore.market.stored_stream import StoredStream
from depthstore.times import DAY, midnight

STREAM_TABLES = (BOOK_MESSAGES.name, BOOK_UPDATES.name, BOOK_CHECKPOINTS.name)


class Build(NamedTuple):
    """Sound files of one day that were written together, and that its sources' rows can be read from."""

    day: Day
    provenance: Provenance
    files: dict[str, Stored]

    def stream(self, lake: Lake) -> StoredStream:
        return StoredStream(lake, self.day, [self.files[name] for name in STREAM_TABLES])


class Holding(NamedTuple):
    """A part's rows from `start` up to `stop`, which a build has at times that are `shift` earlier."""

    start: int
    stop: int
    shift: int
    build: Build


class Holdings:
    def __init__(self, lake: Lake) -> None:
        self.lake = lake
        self._current: dict[tuple[str, Day], list[Build]] = {}
        self._others: dict[tuple[str, Day], list[Build]] = {}

    def of(self, part: Part) -> list[Holding]:
        """In time order. Empty if the lake does not have the part."""
        table, day = key_of(part.piece)
        lacking, found = [(part.piece.first_at, part.piece.last_at + 1)], []
        for build in self._candidates(table, day):
            shift = self._shift(build, part)
            if shift is None:
                continue
            start = midnight(build.day.date) + shift
            stop = start + DAY
            # Splicing can make a message later than its own file had it.
            found += [
                Holding(
                    max(start, midnight(day.date) if first == part.piece.first_at else first),
                    min(stop, midnight(day.date) + DAY if last > part.piece.last_at else last),
                    shift,
                    build,
                )
                for first, last in lacking
                if first < stop and start < last
            ]
            sides = (((first, min(last, start)), (max(first, stop), last)) for first, last in lacking)
            if not (lacking := [(first, last) for pair in sides for first, last in pair if first < last]):
                break
        return sorted(found, key=lambda each: each.start)

    def is_damaged(self, table: str, day: Day) -> bool:
        if not self.lake.damaged:
            return False
        names = [table, *(each.name for each in COMPANION_TABLES if table == BOOKS)]
        files = (self.lake.files(name).get(day) for name in names)
        return any(stored.path in self.lake.damaged for stored in files if stored)

    def _candidates(self, table: str, day: Day) -> Iterator[Build]:
        days = (day, day.shifted(-1), day.shifted(1))
        for each in days:
            if (table, each) not in self._current:
                stored = self.lake.files(table).get(each)
                self._current[table, each] = self._builds(table, each, [stored.fingerprint] if stored else [])
            yield from self._current[table, each]
        for each in days:
            if (table, each) not in self._others:
                self._others[table, each] = self._other_builds(table, each)
            yield from self._others[table, each]

    def _other_builds(self, table: str, day: Day) -> list[Build]:
        names = [table, *([BOOK_MESSAGES.name] if table == BOOKS else [])]
        found = dict.fromkeys(each.fingerprint for name in names for each in self._listed(name, day))
        builds = self._builds(table, day, list(found))
        if day not in self.lake.files(table) or self._current[table, day]:
            return builds
        # In place of a damaged day, a build will do only if no source that it gave way to has since been forgotten.
        offered = {part.source.source_id for part in offered_parts(self.lake).get((table, day), ())}
        newest = builds[:1] if not self.lake.storage.exists(self.lake.files(table)[day].path) else []
        return [each for each in builds if each in newest or sources_in(each.provenance).keys() <= offered]

    def _builds(self, table: str, day: Day, fingerprints: list[str]) -> list[Build]:
        builds = []
        for fingerprint in fingerprints:
            for first in [BOOK_MESSAGES.name, BOOKS] if table == BOOKS else [table]:
                if (stored := self._file(first, day, fingerprint)) is None:
                    continue
                provenance = self.lake.provenance(stored)
                if provenance.definition.startswith(UPDATES):
                    names = list(STREAM_TABLES)
                else:
                    names = [table, *(DEEP_LEVELS.name for _ in provenance.inputs.get("tables", "").split())]
                files = {name: file for name in names if (file := self._file(name, day, fingerprint))}
                if len(files) == len(names):
                    builds.append(Build(day, provenance, files))
                break
        return builds

    def _file(self, name: str, day: Day, fingerprint: str) -> Stored | None:
        def files() -> Iterator[Stored]:
            if current := self.lake.files(name).get(day):
                yield current
            yield from self._listed(name, day)

        for stored in files():
            if stored.fingerprint == fingerprint and stored.path not in self.lake.damaged:
                try:
                    return stored._replace(rows=self.lake.parquet(stored).metadata.num_rows)
                except DepthstoreError:
                    continue  # A killed writer left it unfinished, or it is damaged.
        return None

    def _listed(self, name: str, day: Day) -> list[Stored]:
        """Newest first, with no count of rows."""
        folder = partition_folder(name, Day._fields, day)
        listed = sorted(self.lake.storage.list(folder), key=lambda each: each.mtime_ns or 0, reverse=True)
        paths = ((f"{folder}/{each.base_name}", each.size) for each in listed if each.extension == "parquet")
        return [Stored(path, fingerprint_of(path), 0, size) for path, size in paths]

    def _shift(self, build: Build, part: Part) -> int | None:
        """How much later the part's rows are than the build's, if it has them in any latency."""
        source, provenance = part.source, build.provenance
        stored = provenance.inputs.get(part.input_name)
        if stored is None or not provenance.definition.startswith(part.piece.kind):
            return None
        noted = [Source.from_row(row) for row in provenance.notes if row["fingerprint"] == stored]
        if noted and noted[0].pieces[0].feed.identity != part.piece.feed.identity:
            return None
        if stored == source.fingerprint:
            return 0
        if source.timing is None:
            return None
        then = noted[0].timing if noted else None
        if then is None:
            known = registry(self.lake)
            earlier = known.by_fingerprint.get(stored)
            then = SourceScanner(self.lake, known.current).timing_of(earlier) if earlier else None
        return source.timing.latency - then.latency if then and then.rows == source.timing.rows else None
