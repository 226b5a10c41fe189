"""Which readings of the registry count, with today's latency, and which newer bytes were written over each."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from depthstore.ingest.sources.registry import SOURCES, Piece, Source, registry
from depthstore.ingest.sources.scanner import SourceScanner
from depthstore.lake import Lake, fingerprint
from depthstore.market.series import is_series
from depthstore.times import DAY, MILLISECOND, day_of, midnight


class Readings(NamedTuple):
    sources: list[Source]
    """The same bytes are here once for each instrument that they were read as."""
    paths: Mapping[str, set[str]]
    """By source id, the paths at which those bytes shared a name with others."""
    written_at: Mapping[str, int]
    """By source id, when those bytes were last written over others."""
    places: Mapping[tuple[str, str], int]
    """By path and source id, the order in which the bytes came."""

    def replaces(self, newer: Source, older: Source) -> bool:
        """Whether one followed the other at some path. The older is then replaced wherever it has a copy."""
        new, old = newer.source_id, older.source_id
        return self.rank(newer) > self.rank(older) and any(
            self.places[path, new] > self.places[path, old]
            for path in self.paths.get(new, set()) & self.paths.get(old, set())
        )

    def rank(self, source: Source) -> int:
        return self.written_at.get(source.source_id, 0)


def readings(lake: Lake) -> Readings:
    return lake.cached(_find_readings, SOURCES.name)


def _find_readings(lake: Lake) -> Readings:
    found = registry(lake)
    scanner = SourceScanner(lake, found.current)
    paths: dict[str, set[str]] = defaultdict(set)
    written_at: dict[str, int] = {}
    places = {}
    for path, versions in found.versions.items():
        for place, source in enumerate(versions if len(versions) > 1 else ()):
            paths[source.source_id].add(path)
            places[path, source.source_id] = place
            if place:
                came_at = found.came_at[path, source.source_id]
                written_at[source.source_id] = max(came_at, written_at.get(source.source_id, 0))
    sources = _newest_of_same_bytes(each for versions in found.versions.values() for each in versions)
    return Readings([_retimed(each, scanner) for each in sources], dict(paths), written_at, places)


def kept_latencies(lake: Lake) -> dict[str, str]:
    """By path, a sentence for each file of the first release that is gone, and whose rows lack today's latency."""
    scanner, found = SourceScanner(lake, registry(lake).current), {}
    for source in readings(lake).sources:
        if not (source.is_legacy and source.pieces) or Path(source.path).exists():
            continue
        if source.timing is None:
            found[source.path] = (
                f"{source.path} is gone, and was read with other settings, which the first release did not record. "
                "Its rows keep the latency that they have. To apply today's, put the file back and build."
            )
        elif source.timing.latency != scanner.options(Path(source.path), source.given)[1]:
            found[source.path] = (
                f"{source.path} is gone, and its rows keep their latency of {source.timing.latency / MILLISECOND:g} "
                "ms, which may have been its own. To shorten it, set latency_ms for its path in [[ingest.sources]]."
            )
    return found


def _newest_of_same_bytes(sources: Iterable[Source]) -> list[Source]:
    """Among equal readings the first release took the lowest fingerprint, and it merged all those of a calendar."""
    chosen: dict[tuple[str, object], Source] = {}
    for source in sorted((each for each in sources if each.source_id), key=lambda each: each.registered_at):
        # A recording that is read again for its series is still the same reading, whatever instruments they name.
        main = frozenset(piece.day[:2] for piece in source.pieces if not is_series(piece.kind))
        key = source.source_id, main or source.instruments or (source.is_legacy and source.fingerprint)
        old = chosen.get(key)
        if not (
            old and source.is_legacy and old.pieces == source.pieces and old.fingerprint < source.fingerprint
        ):
            chosen[key] = source
    return sorted(chosen.values(), key=lambda each: each.path)


def _retimed(source: Source, scanner: SourceScanner) -> Source:
    """The source with the latency that the settings give it now, which needs no file."""
    timing = scanner.timing_of(source) if source.pieces else None
    if timing is None:
        return source
    source, latency = source._replace(timing=timing), scanner.latency_now(source, timing)
    if latency == timing.latency:
        return source
    return source._replace(
        fingerprint=fingerprint(source.fingerprint, latency),
        timing=timing._replace(latency=latency),
        pieces=_shifted(source.pieces, latency - timing.latency),
    )


def _shifted(pieces: Iterable[Piece], by: int) -> tuple[Piece, ...]:
    """Where rows cross midnight, the times are bounds, and nothing is claimed about the first message."""
    found: dict[tuple, Piece] = {}
    for piece in sorted(pieces, key=lambda each: each.first_at):
        first, last = piece.first_at + by, piece.last_at + by
        for date in sorted({day_of(first), day_of(last)}):
            day, start = piece.day._replace(date=date), midnight(date)
            part = piece._replace(day=day, first_at=max(first, start), last_at=min(last, start + DAY - 1))
            if day_of(first) != day_of(last):
                part = part._replace(anchored=False, rows=piece.rows if day == piece.day else 1)
            if first < start:
                part = part._replace(first_id=-1, opens_with_snapshot=False)
            if earlier := found.get((piece.kind, day, piece.feed)):
                part = earlier._replace(
                    last_at=part.last_at,
                    rows=earlier.rows + part.rows,
                    depth=part.depth and max(part.depth, earlier.depth or 0),
                    anchored=earlier.anchored or part.anchored,
                )
            found[piece.kind, day, piece.feed] = part
    return tuple(found.values())
