"""The sources whose rows the market tables lack, and the replaced files that are their only copy."""

from collections.abc import Iterator

import pyarrow.compute as pc

from depthstore.ingest.days.choice import Part, not_replaced
from depthstore.ingest.days.feasible import stored_provenance
from depthstore.ingest.days.holdings import Holdings
from depthstore.ingest.days.plan import is_built, offered_parts, offered_plans, sources_in
from depthstore.ingest.sources.readings import readings
from depthstore.ingest.sources.registry import UPDATES
from depthstore.lake import Day, Lake
from depthstore.lake.derivation import Among
from depthstore.lake.period import everything
from depthstore.market.companions import companion
from depthstore.market.schemas import BOOK_MESSAGES
from depthstore.market.series import is_series

INSIDE_ANOTHER = "it lies inside another file. Ingest it again to fill any holes"


def unused_sources(lake: Lake, among: Among = everything) -> list[tuple[Part, str]]:
    """Each part of a stored day that gave it no row, with the reason."""
    found, holdings = [], Holdings(lake)
    for (table, day), parts in offered_parts(lake).items():
        day_plan = offered_plans(lake)[table, day]
        if not among(day) or (len(parts) == 1 and is_built(lake, day_plan)):
            continue
        if (made := stored_provenance(lake, table, day)) is None:
            continue
        planned = {part.key: part for part in day_plan.parts}
        left = not_replaced(parts, readings(lake))
        keys = {part.key for part in left}
        replaced = (part for part in parts if part.key not in keys and part.source.is_unchanged())
        found += [(part, "newer bytes replaced them at another path") for part in replaced]
        for part in left:
            source, piece = part.source, part.piece
            if not day_plan.has_feed_of(part):
                if source.source_id not in sources_in(made) or part.key in planned:
                    winner = next(each for each in day_plan.parts if each.piece.feed.role == piece.feed.role)
                    found.append((part, f"{winner.source.path} has a better feed of that day"))
            elif part.key not in planned:
                if source.is_legacy and piece.rows > 1:
                    found.append((part, INSIDE_ANOTHER))
            elif sources_in(made).get(source.source_id) != source.fingerprint:
                if not (source.is_unchanged() or holdings.of(part)):
                    found.append((part, "it went or changed before its rows were stored"))
            elif planned[part.key].fills and source.is_unchanged() and not _has_rows(lake, table, day, part):
                found.append((part, "other files have rows for the same times"))
    return found


def describe(unused: list[tuple[Part, str]]) -> dict[str, str]:
    """By path, one sentence."""
    by_path: dict[str, list[tuple[Part, str]]] = {}
    for each in unused:
        by_path.setdefault(each[0].source.path, []).append(each)
    return {
        path: f"{path}: its rows of {_place(part)}{f' and {len(rest)} more days' * bool(rest)} are unused: {why}."
        for path, ((part, why), *rest) in by_path.items()
    }


def _place(part: Part) -> str:
    return f"{part.piece.kind} " * is_series(part.piece.kind) + str(part.piece.day)


def only_copies(lake: Lake) -> Iterator[str]:
    """The files that a day still has to be built from, or that hold a feed which lost its day."""
    holdings = Holdings(lake)
    for key, parts in offered_parts(lake).items():
        day_plan = offered_plans(lake)[key]
        if is_built(lake, day_plan) and not holdings.is_damaged(*key):
            parts = not_replaced(parts, readings(lake))
            parts = [part for part in parts if not day_plan.has_feed_of(part)]
        for part in parts:
            yield from (file.path for each in holdings.of(part) for file in each.build.files.values())


def _has_rows(lake: Lake, table: str, day: Day, part: Part) -> bool:
    stored = (
        companion(lake, BOOK_MESSAGES.name, day) if part.piece.kind == UPDATES else lake.files(table)[day]
    )
    if stored is None or stored.path in lake.damaged:
        return True
    batches = lake.parquet(stored).iter_batches(columns=["source_id"])
    return any(part.source.source_id in pc.unique(batch[0]).to_pylist() for batch in batches)
