"""The plans that can be carried out with the files and the stored rows at hand, and that lose no row."""

from __future__ import annotations

from collections.abc import Iterable

from depthstore.errors import DepthstoreError
from depthstore.ingest.days.choice import Part, PartKey
from depthstore.ingest.days.inputs import DayInputs
from depthstore.ingest.days.plan import (
    INCOMPLETE,
    DayPlan,
    is_built,
    key_of,
    offered_parts,
    offered_plans,
    plan,
    sources_in,
)
from depthstore.ingest.sources.readings import readings
from depthstore.ingest.sources.registry import registry
from depthstore.lake import Day, Lake, Provenance
from depthstore.lake.derivation import Among


def feasible_plans(lake: Lake, table: str, among: Among, inputs: DayInputs) -> dict[Day, DayPlan | None]:
    """None leaves a day as it is. A stored day that is left out is removed.

    A source whose rows are neither on disk nor in the lake is planned around. It never holds up the others.
    """
    plans = offered_plans(lake)
    lost: set[PartKey] = set()
    incomplete: set[PartKey] = set()
    while True:
        chosen = {day: each for (name, day), each in plans.items() if name == table and among(day)}
        unbuilt = _unbuilt(lake, chosen.values())
        parts = [(each, part) for each in unbuilt.values() for part in each.parts]
        if gone := {part.key for _, part in parts if not inputs.can_give(part)}:
            lost |= gone
        elif cut := {part.key for each, part in parts if _is_incomplete(part, each, inputs)} - incomplete:
            incomplete |= cut
        else:
            break
        plans = plan(lake, table, lost, incomplete)
    unplanned = [day for day in lake.files(table) if day not in chosen and among(day)]
    held: set[Day] = set()
    for day in sorted([*unbuilt, *unplanned]):
        previous = unbuilt[day].previous if day in unbuilt else None
        if (previous and previous.day in held) or _would_lose_rows(lake, table, day, lost, inputs):
            held.add(day)
    return {**chosen, **dict.fromkeys(filter(among, held))}


def stored_provenance(lake: Lake, table: str, day: Day) -> Provenance | None:
    """None if there is no such day, or its footer cannot be read."""
    stored = lake.files(table).get(day)
    try:
        return lake.provenance(stored) if stored and stored.path not in lake.damaged else None
    except DepthstoreError:
        return None


def _unbuilt(lake: Lake, plans: Iterable[DayPlan]) -> dict[Day, DayPlan]:
    """Those that are not built, with the unbuilt days before them whose closing books they need."""
    found: dict[Day, DayPlan] = {}
    each: DayPlan | None
    for each in plans:
        while each and each.day not in found and not is_built(lake, each):
            found[each.day], each = each, each.previous
    return found


def _is_incomplete(part: Part, day_plan: DayPlan, inputs: DayInputs) -> bool:
    """Whether its stored rows gave way to a source that has left the day. Then its file, if it returns, has more."""
    if inputs.has_file(part.source):
        return False
    planned = {each.source.source_id for each in day_plan.parts}
    return any(
        part.source.source_id in made.inputs.get(INCOMPLETE, "") or sources_in(made).keys() - planned
        for made in (each.build.provenance for each in inputs.holdings.of(part))
    )


def _would_lose_rows(lake: Lake, table: str, day: Day, lost: set[PartKey], inputs: DayInputs) -> bool:
    """Whether the stored day has rows that were not forgotten, and that building it again could not account for."""
    if day not in lake.files(table):
        return False
    known, offered = registry(lake), offered_parts(lake).get((table, day), [])
    made = stored_provenance(lake, table, day)
    if made is None:
        ever = (key_of(piece) for each in known.by_fingerprint.values() for piece in each.pieces)
        return any(part.key in lost for part in offered) or not (offered or (table, day) in ever)
    for source_id, fingerprint in sources_in(made).items():
        if source_id not in known.source_ids:
            return True
        if own := [part for part in offered if part.source.source_id == source_id]:
            if all(part.key in lost for part in own):
                return True
            continue
        # These bytes were read again as another instrument or in another zone. That reading must be at hand.
        for source in readings(lake).sources:
            if source.source_id == source_id and source.fingerprint != fingerprint:
                parts = [Part(source, piece) for piece in source.pieces if key_of(piece)[0] == table]
                if parts and not any(map(inputs.can_give, parts)):
                    return True
    return False
