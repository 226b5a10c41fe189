"""What only ingest saw of a day: its gaps, the repeats that it dropped, and snapshots that met a replayed book."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import pyarrow as pa

from depthstore.ingest.days.plan import BOOKS, offered_plans
from depthstore.ingest.sources.registry import UPDATES
from depthstore.lake import Day, Lake, Stored
from depthstore.market import schemas
from depthstore.market.companions import companion
from depthstore.market.verdicts import JUDGED_TABLES, next_snapshot_checks
from depthstore.quality.measures.figures import FIRST_AT
from depthstore.times import DAY, MINUTE, SECOND


def repeat_shares(lake: Lake, days: Iterable[Day]) -> dict[tuple[str, Day], float]:
    """By main table and day: the share of its sources' rows that were dropped as repeats or overlap."""
    plans, shares = offered_plans(lake), {}
    for day, table in product(days, JUDGED_TABLES):
        stored, day_plan = lake.files(table).get(day), plans.get((table, day))
        if stored is None or day_plan is None or stored.path in lake.damaged:
            continue
        if stored.fingerprint != day_plan.provenance.fingerprint:
            # It may differ in its opening book alone.
            inputs = lake.provenance(stored).inputs
            if any(inputs.get(part.input_name) != part.source.fingerprint for part in day_plan.parts):
                continue
        kept = companion(lake, schemas.BOOK_MESSAGES.name, day) if day_plan.kind == UPDATES else stored
        # A file that only fills holes is expected to repeat the others.
        read = sum(part.piece.rows for part in day_plan.parts if not part.fills)
        if kept is not None:
            shares[table, day] = max(0.0, 1 - kept.rows / read)
    return shares


def with_stream(lake: Lake, day: Day, books: dict[str, Any]) -> dict[str, Any]:
    """A day's book measures, with those of its update stream if it has one."""
    has_stream = day in lake.files(schemas.GAPS.name) and day in lake.files(BOOKS)
    gaps_file = companion(lake, schemas.GAPS.name, day) if has_stream else None
    if gaps_file is None:
        return books
    gaps = _rows(lake, gaps_file)
    crossed = [gap["detected_at"] for gap in gaps if gap["cause"] == "crossed_book"]
    lengths = [(gap["end_at"] - gap["start_at"]) / SECOND for gap in gaps]
    # A snapshot tests the books before it, and Bybit's closing snapshot comes just after midnight.
    today = _mismatches(lake, companion(lake, schemas.SNAPSHOT_CHECKS.name, day))
    mismatches = [at for at, closes_yesterday in today if not closes_yesterday]
    mismatches += [at for at, closes in _mismatches(lake, next_snapshot_checks(lake, day)) if closes]
    return books | {
        "gaps": len(gaps),
        "gaps" + FIRST_AT: min((gap["start_at"] for gap in gaps), default=None),
        "longest_gap": max([books.get("longest_gap", 0), *lengths]),
        "crossed_books": books.get("crossed_books", 0) + len(crossed),
        "crossed_books" + FIRST_AT: min(crossed, default=None),
        "replay_mismatch": len(mismatches),
        "replay_mismatch" + FIRST_AT: min(mismatches, default=None),
    }


def _mismatches(lake: Lake, stored: Stored | None) -> list[tuple[int, bool]]:
    """The time of each snapshot that differed, and whether it closes a stream that began the day before."""
    rows = _rows(lake, stored)
    found = [row for row in rows if row["same_update_id"] and row["differing_levels"]]
    if not found or stored is None:
        return []
    continued = "opening book" in lake.provenance(stored).inputs
    return [
        (row["available_at"], continued and row is rows[0] and row["available_at"] % DAY < MINUTE)
        for row in found
    ]


def _rows(lake: Lake, stored: Stored | None) -> list[dict[str, Any]]:
    """With times in microseconds."""
    if stored is None or not stored.rows:
        return []
    table = lake.parquet(stored).read(use_threads=False)
    plain = [
        each.with_type(pa.int64()) if pa.types.is_timestamp(each.type) else each for each in table.schema
    ]
    return list(table.cast(pa.schema(plain)).to_pylist())
