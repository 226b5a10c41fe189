"""Why a time has no book."""

from datetime import datetime

import numpy as np
import polars as pl

from depthstore.book.query import book_source
from depthstore.lake import Day, Lake
from depthstore.market.feeds import Feeds
from depthstore.market.lookup import Lookup, micros
from depthstore.market.schemas import GAPS
from depthstore.market.timeline import NO_SPANS
from depthstore.market.verdicts import Verdicts
from depthstore.times import DAY, SECOND, day_of, from_micros, midnight, to_micros

_CAUSES = {
    "sequence_break": "an update did not follow the one before it",
    "checksum_mismatch": "the book did not give the exchange's checksum",
    "no_snapshot": "updates came with no snapshot to apply them to",
    "crossed_book": "the best bid reached the best ask",
    "missed_messages": "a snapshot showed that updates were lost",
}


def why_no_book(lake: Lake, venue: str, symbol: str, time: int, max_age: int | None = None) -> str:
    """The reason that `read_book` gives no row at this microsecond, as a sentence that follows a colon."""
    day, verdicts = Day(venue, symbol, day_of(time)), Verdicts.of(lake)
    if reason := _held_back(verdicts, day) or _gap_around(lake, day, time):
        return reason
    source = book_source(lake, venue, symbol, time)._replace(gaps=lambda day, later: NO_SPANS)
    last = Lookup(lake).find(source, np.array([time]), ["bid_levels", "ask_levels"]).aligned()
    if last["available_at"].null_count:
        first = next((each for each in source.days if lake.files("books")[each].rows), None)
        if first is None:
            return "its files never gave a whole book. The table `gaps` says why."
        return f"its first book is at {_text(Lookup(lake).starts(lake.files('books')[first])[0])}."
    last_at = micros(last["available_at"])
    day, age = Day(venue, symbol, day_of(last_at[0])), time - last_at
    if not book_source(lake, venue, symbol, max_age).allows(day, last_at, age)[0]:
        return (
            f"the last book before it is at {_text(last_at[0])}, and at {age[0] / SECOND:,.1f} s that is too old. "
            "`max_age` (--max-age) allows an older one."
        )
    if reason := _held_back(verdicts, day) or _gap_around(lake, day, last_at[0] + 1):
        return reason
    if not last["bid_levels"][0].as_py() and not last["ask_levels"][0].as_py():
        return f"the book of {_text(last_at[0])} is empty."
    return (
        f"the vendor's snapshot of {_text(last_at[0])} is crossed, out of order or has a level that is not "
        "positive. The table `books` has it."
    )


def _held_back(verdicts: Verdicts, day: Day) -> str | None:
    if verdicts.is_accepted(day) or not (checks := verdicts.failed_book_checks(day)):
        return None
    return f"{day.date} is held back, as its books failed {', '.join(checks)}. `depthstore check` says more."


def _gap_around(lake: Lake, day: Day, time: int) -> str | None:
    """A gap has a row for each day that it touches, and is named whole."""
    # A gap is on record for the day on which it was detected, which can be the next.
    days = [
        each
        for each in book_source(lake, day.venue, day.symbol).days
        if abs((each.date - day.date).days) <= 1
    ]
    rows = (row for each in days for row in _gaps(lake, each).iter_rows())
    if not (found := next((row for row in rows if row[0] <= from_micros(time) < row[2]), None)):
        return None
    start, _, end, cause = found
    while (before := _continued(lake, day, start, "end_at")) and before[0] < start:
        start, cause = before[0], before[3]
    while (after := _continued(lake, day, end, "start_at")) and after[2] > end:
        end = after[2]
    return (
        f"it is in the gap from {_text(to_micros(start))} to {_text(to_micros(end))}, where "
        f"{_CAUSES[cause]} ({cause})."
    )


def _continued(lake: Lake, day: Day, edge: datetime, column: str) -> tuple | None:
    """The row on the other side of a gap's edge, if that edge is a midnight."""
    if to_micros(edge) != midnight(edge.date()):
        return None
    other = day._replace(date=day_of(to_micros(edge) - DAY * (column == "end_at")))
    return next(_gaps(lake, other).filter(pl.col(column) == edge).iter_rows(), None)


def _gaps(lake: Lake, day: Day) -> pl.DataFrame:
    stored = Feeds.of(lake).gap_file(day)
    return pl.DataFrame(lake.parquet(stored).read(GAPS.schema.names) if stored else GAPS.schema.empty_table())


def _text(time: int) -> str:
    return from_micros(time).isoformat().replace("+00:00", "Z")
