"""Which sources make each instrument-day. It follows from the registry and the settings alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from depthstore.ingest.batches import Feed
from depthstore.ingest.days.choice import Part, PartKey, choose
from depthstore.ingest.days.treatment import (
    MAKERS_SIDE,
    Treatment,
    marks,
    treatment_of_records,
    treatment_of_stream,
)
from depthstore.ingest.sources.readings import Readings, readings
from depthstore.ingest.sources.registry import SNAPSHOTS, SOURCES, TRADES, UPDATES, Piece, Source
from depthstore.lake import Day, Lake, Provenance, Table, fingerprint
from depthstore.market import schemas
from depthstore.market.series import is_series
from depthstore.market.size_units import released_unit
from depthstore.market.venues import Venues

BOOKS = "books"
REPLAY_TABLES = (
    schemas.BOOK_UPDATES,
    schemas.BOOK_MESSAGES,
    schemas.BOOK_CHECKPOINTS,
    schemas.SNAPSHOT_CHECKS,
    schemas.GAPS,
)
COMPANION_TABLES = (*REPLAY_TABLES, schemas.DEEP_LEVELS)
_PARTLY_PROVEN, _BYBIT_TOUCH = "updates with partial snapshots", "Bybit's level 1"
_SPOT_DEPTH, _SERIES = "Binance spot's partial depth", "series"
VERSIONS = {
    UPDATES: 1,
    _PARTLY_PROVEN: 2,
    _BYBIT_TOUCH: 2,
    SNAPSHOTS: 1,
    _SPOT_DEPTH: 2,
    TRADES: 1,
    _SERIES: 1,
}
"""Raise one when the rows that it makes of the same sources change."""
INCOMPLETE = "incomplete"
"""The input that names the sources of which the lake had only some rows, and no file."""


class DayPlan(NamedTuple):
    """`parts` are of one feed for each role, in time order."""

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

    @property
    def treatment(self) -> Treatment:
        return _treatment_of_day(self.parts)

    def has_feed_of(self, other: Part) -> bool:
        return any(part.stream == other.stream for part in self.parts)


Plans = dict[tuple[str, Day], DayPlan]
"""By main table (`books`, `trades` or a series) and instrument-day, in order."""


def key_of(piece: Piece) -> tuple[str, Day]:
    return main_table(piece.kind), piece.day


def main_table(kind: str) -> str:
    return BOOKS if kind in (UPDATES, SNAPSHOTS) else kind


def plan(
    lake: Lake,
    only: str | None = None,
    lost: Collection[PartKey] = (),
    incomplete: Collection[PartKey] = (),
) -> Plans:
    """`only` is a main table. `lost` and `incomplete` have the keys of parts that cannot be had, or not whole."""
    plans: Plans = {}
    for (table, day), offered in offered_parts(lake).items():
        if only in (None, table) and (parts := [part for part in offered if part.key not in lost]):
            chosen = choose(parts, readings(lake))
            partial = [part.source.source_id for part in chosen if part.key in incomplete]
            if (yesterday := plans.get((table, day.shifted(-1)))) and yesterday.kind == UPDATES:
                chosen = tuple(_after(yesterday, part, readings(lake)) for part in chosen)
            plans[table, day] = _day_plan(day, chosen, partial, yesterday, lake.settings.depth)
    return plans


def _after(yesterday: DayPlan, part: Part, found: Readings) -> Part:
    newer = any(found.replaces(each.source, part.source) for each in yesterday.parts)
    if newer and any(piece.day == yesterday.day for piece in part.source.pieces):
        return part._replace(follows_newer_bytes=True)
    return part


def offered_parts(lake: Lake) -> dict[tuple[str, Day], list[Part]]:
    """By main table and day, in order, all that the lake's registry offers."""
    return lake.cached(_find_parts, SOURCES.name)


def _find_parts(lake: Lake) -> dict[tuple[str, Day], list[Part]]:
    offered: dict[tuple[str, Day], list[Part]] = defaultdict(list)
    venues = Venues.of(lake)
    for source in readings(lake).sources:
        for piece, treatment in zip(source.pieces, _treatments(venues, source), strict=True):
            offered[key_of(piece)].append(Part(source, piece, treatment))
    return {key: offered[key] for key in sorted(offered)}


def _treatments(venues: Venues, source: Source) -> Iterator[Treatment]:
    streams = sorted((piece.depth or 0, piece.day[:2]) for piece in source.pieces if piece.kind == UPDATES)
    widest = {instrument: depth for depth, instrument in streams}
    for kind, day, feed, *_ in source.pieces:
        if kind == UPDATES:
            yield treatment_of_stream(venues, day, feed, widest[day[:2]])
        else:
            # The first release noted a unit for every feed. Only one that is not its default was stated.
            is_default = source.is_legacy and feed.size_unit == released_unit(day)
            yield treatment_of_records(venues, day, feed.identity if is_default else feed, kind)


def _treatment_of_day(parts: Sequence[Part]) -> Treatment:
    return max((part.treatment for part in parts), key=lambda each: each.depth or 0)


def offered_plans(lake: Lake) -> Plans:
    """The plans if every source can be had."""
    return lake.cached(plan, SOURCES.name)


def sources_in(provenance: Provenance) -> dict[str, str]:
    """The fingerprint of each source of a day, by source id."""
    inputs = provenance.inputs.items()
    return {name.removeprefix("source "): value for name, value in inputs if name.startswith("source ")}


def with_notes(day_plan: DayPlan) -> DayPlan:
    """With its sources' rows of the registry in its provenance, so that the day can stand in for them."""
    sources = (part.source._replace(pieces=(part.piece,), stamp="") for part in day_plan.parts)
    return day_plan._replace(
        provenance=replace(day_plan.provenance, notes=[each.to_row() for each in sources])
    )


def is_built(lake: Lake, day_plan: DayPlan) -> bool:
    day, provenance = day_plan.day, day_plan.provenance
    if main_table(day_plan.kind) != BOOKS:
        return lake.is_current(day_plan.kind, day, provenance)
    wanted = [table.name for table in day_plan.companions]
    return lake.is_current(BOOKS, day, provenance) and all(
        lake.is_current(table.name, day, provenance)
        if table.name in wanted
        else day not in lake.files(table.name)
        for table in COMPANION_TABLES
    )


def _day_plan(
    day: Day, parts: tuple[Part, ...], incomplete: Sequence[str], yesterday: DayPlan | None, depth: int
) -> DayPlan:
    kind = parts[0].piece.kind
    facts = marks(_treatment_of_day(parts), day, parts[0].piece.feed, kind)
    inputs = {part.input_name: part.source.fingerprint for part in parts} | facts
    if turned := [part.source.source_id for part in parts if part.treatment.has_makers_side]:
        inputs[MAKERS_SIDE] = " ".join(turned)
    if replaced := [(part.source.source_id, part.replaced) for part in parts if part.replaced]:
        inputs["replaced"] = fingerprint(replaced)
    if incomplete:
        inputs[INCOMPLETE] = " ".join(incomplete)
    companions: tuple[Table, ...] = ()
    previous, closing = None, ""
    if kind == UPDATES:
        companions = REPLAY_TABLES
        last = yesterday and max(yesterday.parts, key=lambda part: part.piece.last_at)
        if yesterday and last and yesterday.kind == UPDATES and continues(last, parts[0]):
            previous, inputs["opening book"] = yesterday, yesterday.closing
        since = [part.source.fingerprint for part in since_anchor(parts)]
        since += [inputs[name] for name in ("replaced", INCOMPLETE, *facts) if name in inputs]
        anchored = any(part.piece.anchored for part in parts)
        closing = fingerprint(day, since, None if anchored else inputs.get("opening book"))
    elif kind == SNAPSHOTS and any((part.piece.depth or 0) > depth for part in parts):
        companions = (schemas.DEEP_LEVELS,)
    if main_table(kind) == BOOKS:
        inputs |= {"tables": " ".join(table.name for table in companions), "depth": str(depth)}
    return DayPlan(day, parts, Provenance(definition(parts[0]), inputs), companions, previous, closing)


def definition(part: Part) -> str:
    """The name and version of the rules that make a day of this part."""
    piece = part.piece
    rules = _SERIES if is_series(piece.kind) else piece.kind
    if part.treatment.snapshot_reach:
        rules = _PARTLY_PROVEN
    elif (piece.feed.name, piece.feed.depth) == ("bybit-orderbook", 1):
        rules = _BYBIT_TOUCH
    elif (piece.day.venue, piece.feed.name) == ("binance-spot", "binance-partial-depth"):
        rules = _SPOT_DEPTH
    return f"{piece.kind}@{VERSIONS[rules]}"


def continues(earlier: Part, later: Part) -> bool:
    """Whether the later part needs the earlier one's book, and a break between them would show."""
    one_file = earlier.source.fingerprint == later.source.fingerprint or bool(
        earlier.replaced or later.replaced
    )
    checkable = one_file or later.piece.feed.rule.shows_breaks
    return earlier.stream == later.stream and checkable and not later.piece.opens_with_snapshot


def since_anchor(parts: tuple[Part, ...]) -> tuple[Part, ...]:
    """The parts from the last one that has a snapshot, or all if none has or if any fills holes."""
    if any(part.fills for part in parts):
        return parts
    return parts[max((i for i, part in enumerate(parts) if part.piece.anchored), default=0) :]
