"""Which sources make each instrument-day. It follows from the registry alone, so order of ingest cannot matter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from depthstore.book.messages import Rule
from depthstore.ingest.batches import Feed
from depthstore.ingest.sources.registry import SNAPSHOTS, SOURCES, TRADES, UPDATES, Piece, Source, registered
from depthstore.lake import Day, Lake, Provenance, Table, fingerprint
from depthstore.market import schemas
from depthstore.market.venues import has_partial_snapshots
from depthstore.times import MINUTE

BOOKS = "books"
REPLAY_TABLES = (
    schemas.BOOK_UPDATES,
    schemas.BOOK_MESSAGES,
    schemas.BOOK_CHECKPOINTS,
    schemas.SNAPSHOT_CHECKS,
    schemas.GAPS,
)
COMPANION_TABLES = (*REPLAY_TABLES, schemas.DEEP_LEVELS)
_PARTLY_PROVEN, _SPOT_DEPTH = "updates with partial snapshots", "Binance spot's partial depth"
VERSIONS = {UPDATES: 1, _PARTLY_PROVEN: 2, SNAPSHOTS: 1, _SPOT_DEPTH: 2, TRADES: 1}
"""Raise one when the rows that it makes of the same sources change."""


class Part(NamedTuple):
    source: Source
    piece: Piece

    @property
    def input_name(self) -> str:
        return f"source {self.source.source_id}"


class DayPlan(NamedTuple):
    """`parts` are of one feed, in time order. None lies inside another."""

    day: Day
    parts: tuple[Part, ...]
    provenance: Provenance
    companions: tuple[Table, ...]
    """The tables that are written with `books`."""
    previous: DayPlan | None
    """The day whose closing book this one starts from."""
    closing: str
    """A fingerprint of all that the closing book depends on."""

    @property
    def kind(self) -> str:
        return self.parts[0].piece.kind

    @property
    def feed(self) -> Feed:
        return self.parts[0].piece.feed


Plans = dict[tuple[str, Day], DayPlan]
"""By main table, `books` or `trades`, and instrument-day, in order."""


def key_of(piece: Piece) -> tuple[str, Day]:
    return TRADES if piece.kind == TRADES else BOOKS, piece.day


def plan(sources: Iterable[Source], depth: int, leave_out: Iterable[tuple[str, Piece]] = ()) -> Plans:
    """`leave_out` has the source fingerprint and piece of rows that can no longer be had."""
    lost = set(leave_out)
    offered: dict[tuple[str, Day], list[Part]] = defaultdict(list)
    for source in sources:
        for piece in source.pieces:
            if not lost or (source.fingerprint, piece) not in lost:
                offered[key_of(piece)].append(Part(source, piece))
    plans: Plans = {}
    for table, day in sorted(offered):
        yesterday = plans.get((table, day.shifted(-1)))
        plans[table, day] = _day_plan(day, _winner(offered[table, day]), yesterday, depth)
    return plans


def offered_plans(lake: Lake) -> Plans:
    """The plans of all that the lake's registry offers."""
    return lake.cached(_plan_registry, SOURCES.name)


def _plan_registry(lake: Lake) -> Plans:
    return plan(registered(lake).values(), lake.settings.depth)


def is_built(lake: Lake, day_plan: DayPlan) -> bool:
    day, provenance = day_plan.day, day_plan.provenance
    if day_plan.kind == TRADES:
        return lake.is_current(TRADES, day, provenance)
    wanted = [table.name for table in day_plan.companions]
    return lake.is_current(BOOKS, day, provenance) and all(
        lake.is_current(table.name, day, provenance)
        if table.name in wanted
        else day not in lake.files(table.name)
        for table in COMPANION_TABLES
    )


def _winner(parts: Sequence[Part]) -> tuple[Part, ...]:
    """Of the feeds that cover nearly as much of the day as any, the richest."""
    if len(parts) == 1:
        return tuple(parts)
    feeds: dict[tuple[str, Feed], list[Part]] = defaultdict(list)
    for part in sorted(parts, key=_time_order):
        chain = feeds[part.piece.kind, part.piece.feed]
        if not chain or part.piece.last_at > chain[-1].piece.last_at:
            chain.append(part)
    longest = max(map(_covered, feeds.values()))
    return tuple(
        max((chain for chain in feeds.values() if _covered(chain) + MINUTE >= 0.9 * longest), key=_richness)
    )


def _time_order(part: Part) -> tuple:
    piece = part.piece
    opening = (piece.first_at, piece.first_id, piece.opens_with_snapshot)
    return (*opening, -piece.last_at, -piece.rows, part.source.source_id, part.source.fingerprint)


def _covered(chain: Sequence[Part]) -> int:
    total = reached = 0
    for _, piece in chain:
        total, reached = total + piece.last_at - max(piece.first_at, reached), piece.last_at
    return total


def _richness(chain: Sequence[Part]) -> tuple:
    source, piece = chain[0]
    return (
        piece.kind == UPDATES,
        not piece.feed.aggregated,
        piece.depth or float("inf"),
        piece.feed.rule != Rule.NO_IDS,
        sum(part.piece.rows for part in chain),
        piece.feed.name,
        source.source_id,
    )


def _day_plan(day: Day, parts: tuple[Part, ...], yesterday: DayPlan | None, depth: int) -> DayPlan:
    kind = parts[0].piece.kind
    inputs = {part.input_name: part.source.fingerprint for part in parts}
    companions: tuple[Table, ...] = ()
    previous, closing = None, ""
    if kind == UPDATES:
        companions = REPLAY_TABLES
        if yesterday is not None and yesterday.kind == UPDATES and continues(yesterday.parts[-1], parts[0]):
            previous, inputs["opening book"] = yesterday, yesterday.closing
        since = [part.source.fingerprint for part in since_anchor(parts)]
        anchored = any(part.piece.anchored for part in parts)
        closing = fingerprint(day, since, None if anchored else inputs.get("opening book"))
    elif kind == SNAPSHOTS and any((part.piece.depth or 0) > depth for part in parts):
        companions = (schemas.DEEP_LEVELS,)
    if kind != TRADES:
        inputs |= {"tables": " ".join(table.name for table in companions), "depth": str(depth)}
    return DayPlan(day, parts, Provenance(definition(parts[0].piece), inputs), companions, previous, closing)


def definition(piece: Piece) -> str:
    """The name and version of the rules that make a day of this piece."""
    rules = piece.kind
    if piece.kind == UPDATES and has_partial_snapshots(piece.day.venue):
        rules = _PARTLY_PROVEN
    elif (piece.day.venue, piece.feed.name) == ("binance-spot", "binance-partial-depth"):
        rules = _SPOT_DEPTH
    return f"{piece.kind}@{VERSIONS[rules]}"


def continues(earlier: Part, later: Part) -> bool:
    """Whether the later part needs the earlier one's book, and a break between them would show."""
    one_file = earlier.source.fingerprint == later.source.fingerprint
    checkable = one_file or later.piece.feed.rule != Rule.NO_IDS
    return earlier.piece.feed == later.piece.feed and checkable and not later.piece.opens_with_snapshot


def since_anchor(parts: tuple[Part, ...]) -> tuple[Part, ...]:
    """The parts from the last one that has a snapshot, or all if none has."""
    return parts[max((i for i, part in enumerate(parts) if part.piece.anchored), default=0) :]
