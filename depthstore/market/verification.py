"""How each instrument-day's books were verified. It follows from the stored tables, so any lake has it."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.lake import Day, Lake, Provenance
from depthstore.market.companions import companion
from depthstore.market.schemas import BOOK_VERIFICATION

CHECKSUM, IDS, SNAPSHOTS, NONE = METHODS = ("checksum", "ids", "later snapshots", "none")
"""Strongest first."""


def provenance(lake: Lake, day: Day) -> Provenance:
    return Provenance("book_verification@1", {"books": lake.files("books")[day].fingerprint})


def find_verification(lake: Lake, day: Day) -> dict[str, Any]:
    books = lake.files("books")[day]
    row: dict[str, Any] = dict.fromkeys(BOOK_VERIFICATION.schema.names, 0) | {
        "verified_by": NONE,
        "books": books.rows,
    }
    if day not in lake.files("book_messages"):
        return row
    differing = _column(lake, "snapshot_checks", day, "differing_levels").to_numpy()
    has_checksum = _column(lake, "book_messages", day, "checksum").is_valid().to_numpy()
    rows = lake.parquet(books).read(["sequence", "update_id"], use_threads=False)
    row |= {
        "checksums_matched": np.isin(rows["sequence"].to_numpy(), np.flatnonzero(has_checksum)).sum(),
        "checksums_failed": _column(lake, "gaps", day, "cause").to_pylist().count("checksum_mismatch"),
        "snapshots_matched": (differing == 0).sum(),
        "snapshots_differed": (differing > 0).sum(),
    }
    passed = (
        row["checksums_matched"],
        books.rows - rows["update_id"].null_count,
        row["snapshots_matched"],
        True,
    )
    return row | {"verified_by": next(name for name, count in zip(METHODS, passed, strict=True) if count)}


def verified_by(lake: Lake) -> dict[Day, str]:
    """For each day with books that can be read. It is worked out afresh where the table is not up to date."""
    found = {}
    for day, books in lake.files("books").items():
        if not books.rows:
            continue
        if day not in lake.files("book_messages"):
            found[day] = NONE
            continue
        with suppress(DepthstoreError, OSError, pa.ArrowInvalid):
            if lake.is_current(BOOK_VERIFICATION.name, day, provenance(lake, day)):
                stored = lake.parquet(lake.files(BOOK_VERIFICATION.name)[day])
                found[day] = stored.read(["verified_by"], use_threads=False)[0][0].as_py()
            else:
                found[day] = find_verification(lake, day)["verified_by"]
    return found


def _column(lake: Lake, table: str, day: Day, name: str) -> pa.ChunkedArray:
    """Empty if the day has no such table, or the first release wrote it without that column."""
    stored = companion(lake, table, day)
    if stored and stored.rows and name in (file := lake.parquet(stored)).schema_arrow.names:
        return file.read([name], use_threads=False)[name]
    return pa.chunked_array([], pa.int64())
