"""The tables of summaries and outcomes at the event windows."""

from typing import NamedTuple

import pyarrow as pa

from depthstore.features.events.columns import BOOK_OUTCOMES, CONTEXT, LAST_BOOK, SUMMARY_COLUMNS
from depthstore.lake import TIME, Table


class InstrumentMonth(NamedTuple):
    venue: str
    symbol: str
    month: str


_STAMPS = [("window_id", pa.string()), ("ts", TIME), ("available_at", TIME), ("books", pa.int64())]

SUMMARIES = Table(
    "features.event_summaries",
    "The views window_summaries and window_context at a window's time.",
    pa.schema([*_STAMPS, *[(name, pa.float64()) for name in (*SUMMARY_COLUMNS, *CONTEXT)]]),
    InstrumentMonth._fields,
    added=(*LAST_BOOK, *CONTEXT),
)
OUTCOMES = Table(
    "labels.event_outcomes",
    "The book over one horizon from a window's time. A label, never a feature.",
    pa.schema([*_STAMPS, ("horizon", pa.string()), *[(name, pa.float64()) for name in BOOK_OUTCOMES]]),
    InstrumentMonth._fields,
)
EXCLUSIONS = Table(
    "event_exclusions",
    "A window that is left out at one horizon, and why: held_back, few_books_before, few_books_after or gap.",
    pa.schema([(name, pa.string()) for name in ("window_id", "kind", "horizon", "reason")]),
    InstrumentMonth._fields,
)
