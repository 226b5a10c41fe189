"""Choosing among the sources that have rows for one instrument-day."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from depthstore.ingest.batches import Feed
from depthstore.ingest.days.treatment import Treatment
from depthstore.ingest.sources.readings import Readings
from depthstore.ingest.sources.registry import UPDATES, Piece, Source
from depthstore.lake import Day
from depthstore.market.series import EVENTS
from depthstore.market.stored_stream import UNKNOWN
from depthstore.times import MINUTE

Span = tuple[int, int]
"""A first and a last `available_at`."""
PartKey = tuple[str, Day, Feed]


class Part(NamedTuple):
    source: Source
    piece: Piece
    treatment: Treatment = Treatment()
    replaced: tuple[Span, ...] = ()
    """The spans of the newer bytes that were written over it."""
    fills: bool = False
    """It adds only what the other parts lack."""
    cuts: frozenset[int] = frozenset()
    """The times at which newer bytes begin or end while its own file goes on. Both may have rows of such a time."""
    follows_newer_bytes: bool = False
    """Its file's rows of the day before were written over."""

    @property
    def input_name(self) -> str:
        return f"source {self.source.source_id}"

    @property
    def key(self) -> PartKey:
        return self.source.fingerprint, self.piece.day, self.piece.feed

    @property
    def stream(self) -> tuple[str, Feed, str | None]:
        """Parts for which this is equal can share a day."""
        return self.piece.kind, self.piece.feed.identity, self.treatment.size_unit


def choose(parts: Sequence[Part], readings: Readings) -> tuple[Part, ...]:
    """In time order, the parts of one feed for each role."""
    chosen = (part for own in by_role(parts) for part in _best_feed([parts[i] for i in own], readings))
    return tuple(sorted(chosen, key=lambda part: part.piece.first_at))


def by_role(parts: Sequence[Part]) -> list[list[int]]:
    """The indexes of the parts, in groups that compete for the same rows."""
    roles = sorted({part.piece.feed.role for part in parts})
    return [[i for i, part in enumerate(parts) if part.piece.feed.role == role] for role in roles]


def _best_feed(parts: Sequence[Part], readings: Readings) -> tuple[Part, ...]:
    """The parts of the richest feed among those that cover nearly as much of the day as any."""
    if len(parts) == 1:
        return tuple(parts)
    feeds: dict[tuple, list[Part]] = defaultdict(list)
    for part in sorted(not_replaced(parts, readings), key=_time_order):
        feeds[part.stream].append(part)
    chains = [(_chain(own), own) for own in feeds.values()]
    longest = max(_covered(chain) for chain, _ in chains)
    chain, own = max(
        (each for each in chains if _covered(each[0]) + MINUTE >= 0.9 * longest),
        key=lambda each: _richness(each[0]),
    )
    # The first release used no file that lay inside another, and its days keep their fingerprints.
    if all(part.source.is_legacy for part in own):
        return tuple(chain)
    chain = _chain([part for part in own if not part.replaced]) or own[:1]
    fillers = [
        part._replace(fills=True, piece=part.piece._replace(anchored=False))
        for part in own
        if not any(part is each or _is_opening_of(part.piece, each.piece) for each in chain)
    ]
    return (*chain, *fillers)


def not_replaced(parts: Sequence[Part], readings: Readings) -> list[Part]:
    """New bytes at a path replace the earlier ones only where the two overlap in time."""
    kept: list[Part] = []
    newer: list[Part] = []
    for part in sorted(parts, key=lambda part: readings.rank(part.source), reverse=True):
        first, last = part.piece.first_at, part.piece.last_at
        over = [
            each
            for each in newer
            if each.piece.first_at <= last
            and first <= each.piece.last_at
            and each.piece.feed.role == part.piece.feed.role
            and readings.replaces(each.source, part.source)
        ]
        whole = [
            each
            for each in over
            if each.piece.first_at <= first
            and last <= each.piece.last_at
            and not (part.piece.kind in EVENTS and _cuts(part, each) & {first, last})
        ]
        # A file that keeps growing has many versions, and the last replaces all that the others did.
        paths = readings.paths.get(part.source.source_id, set())
        if paths and not any(paths <= readings.paths[each.source.source_id] for each in whole):
            newer.append(part)
        if not over:
            kept.append(part)
        elif not whole:
            spans = sorted({(each.piece.first_at, each.piece.last_at) for each in over})
            cuts = frozenset(time for each in over for time in _cuts(part, each))
            piece = part.piece._replace(anchored=False)
            kept.append(part._replace(piece=piece, replaced=tuple(spans), cuts=cuts))
    return kept


def _cuts(older: Part, newer: Part) -> set[int]:
    (first, last), (start, end) = _span_of_file(older), _span_of_file(newer)
    return {*([start] if first < start else []), *([end] if last > end else [])}


def _span_of_file(part: Part) -> Span:
    """Over all days of the part's instrument. A day's own ends are only bounds once a new latency has moved them."""
    feed = part.piece.kind, part.piece.day[:2]
    pieces = [each for each in part.source.pieces if (each.kind, each.day[:2]) == feed]
    return min(each.first_at for each in pieces), max(each.last_at for each in pieces)


def _is_opening_of(piece: Piece, other: Piece) -> bool:
    """Bybit ends each day's file with the next file's first message, which is not worth inflating it for."""
    same_start = (piece.first_at, piece.first_id) == (other.first_at, other.first_id)
    return piece.rows == 1 and piece.opens_with_snapshot and other.opens_with_snapshot and same_start


def _chain(parts: Sequence[Part]) -> list[Part]:
    """Those that lie inside no earlier one."""
    chain: list[Part] = []
    for part in parts:
        if not chain or part.piece.last_at > chain[-1].piece.last_at:
            chain.append(part)
    return chain


def _time_order(part: Part) -> tuple:
    piece = part.piece
    opening = (piece.first_at, piece.first_id, piece.opens_with_snapshot)
    return (*opening, -piece.last_at, -piece.rows, part.source.source_id, part.source.fingerprint)


def _covered(chain: Sequence[Part]) -> int:
    total = reached = 0
    for piece in (part.piece for part in chain):
        total, reached = total + piece.last_at - max(piece.first_at, reached), piece.last_at
    return total


def richness(kind: str, feed: Feed, depth: int | None) -> tuple:
    """Of two feeds that cover a day, the greater wins it. A depth of None has no limit."""
    return (
        kind == UPDATES,
        not feed.aggregated,
        float("inf") if depth is None else depth,
        feed.rule.shows_breaks,
    )


def _richness(chain: Sequence[Part]) -> tuple:
    source, piece, treatment = chain[0][:3]
    depth = treatment.depth if piece.kind == UPDATES else piece.depth or None
    if treatment.snapshot_reach == UNKNOWN:
        depth = piece.depth or 0
    return (
        *richness(piece.kind, piece.feed, depth),
        sum(part.piece.rows for part in chain),
        piece.feed.name,
        source.source_id,
    )
