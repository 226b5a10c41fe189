"""Schemas of the tables that ingest writes."""

from functools import cache

import pyarrow as pa

from depthstore.lake import TIME, Lake, Table
from depthstore.market.series import CONTRACT, series_names

SYNTHETIC_PREFIX = "SYNTHETIC"
"""Simulated symbols start with this, so that every row made from them says what it is."""

LEVEL_FIELDS = ("bid_price", "bid_size", "ask_price", "ask_size")
_LEVEL_LISTS = [(name, pa.list_(pa.float64())) for name in LEVEL_FIELDS]
_STAMPS = [("ts", TIME), ("available_at", TIME), ("sequence", pa.int64()), ("update_id", pa.int64())]
_ORIGIN = [("source_id", pa.string()), ("received_at", TIME)]
"""`received_at` is the recorder's own clock, unchanged, and null where there is none."""
_ADDED = ("received_at",)


def is_synthetic(lake: Lake) -> bool:
    """Whether its market data is simulated. Simulated and real data never share a lake."""
    days = (key for name in ("books", "trades", *series_names(lake)) for key in lake.files(name))
    return any(day.symbol.startswith(SYNTHETIC_PREFIX) for day in days)


def level_columns(depth: int) -> list[str]:
    return [f"{name}_{k}" for k in range(1, depth + 1) for name in LEVEL_FIELDS]


@cache
def books_table(depth: int) -> Table:
    return Table(
        "books",
        "The book after one message, or one vendor snapshot.",
        pa.schema(
            [
                *_STAMPS,
                ("bid_levels", pa.int32()),
                ("ask_levels", pa.int32()),
                ("proven_levels", pa.int32()),
                # The most levels a side that the source carries; null when it has no limit.
                ("source_depth", pa.int32()),
                # Rebuilt from an update stream, so that no change lies between two rows but across a gap.
                ("replayed", pa.bool_()),
                # The first book after a gap, or with no known book before it.
                ("after_gap", pa.bool_()),
                *[(name, pa.float64()) for name in level_columns(depth)],
                *_ORIGIN,
            ]
        ),
        added=_ADDED,
    )


BOOK_UPDATES = Table(
    "book_updates",
    "One level change of an update stream. Size is the new total, and zero deletes.",
    pa.schema(
        [
            *_STAMPS,
            ("is_snapshot", pa.bool_()),
            ("side", pa.string()),
            ("price", pa.float64()),
            ("size", pa.float64()),
            *_ORIGIN,
        ]
    ),
    added=_ADDED,
)

BOOK_MESSAGES = Table(
    "book_messages",
    "One message of an update stream, with the ids that were checked and its count of level changes.",
    pa.schema(
        [
            *_STAMPS,
            ("first_id", pa.int64()),
            ("previous_id", pa.int64()),
            ("is_snapshot", pa.bool_()),
            ("bids", pa.int32()),
            ("asks", pa.int32()),
            ("bid_floor", pa.float64()),
            ("ask_ceiling", pa.float64()),
            *_ORIGIN,
            # The exchange's CRC-32 of the book after the message, unsigned.
            ("checksum", pa.int64()),
            # So many of each side's last changes delete levels that left the feed's depth without a word.
            ("cut_bids", pa.int32()),
            ("cut_asks", pa.int32()),
        ]
    ),
    added=(*_ADDED, "checksum", "cut_bids", "cut_asks"),
)

BOOK_CHECKPOINTS = Table(
    "book_checkpoints",
    "The whole book before each row group of book_updates, and the day's closing book.",
    pa.schema(
        [
            ("available_at", TIME),
            ("sequence", pa.int64()),
            ("level_offset", pa.int64()),
            ("rule", pa.int32()),
            ("state", pa.list_(pa.int64())),
            ("bounds", pa.list_(pa.float64())),
            ("suspects", pa.list_(pa.float64())),
            *_LEVEL_LISTS,
        ]
    ),
)

DEEP_LEVELS = Table(
    "deep_levels",
    "The levels of a vendor snapshot that lie beyond the depth of books.",
    pa.schema([("available_at", TIME), ("sequence", pa.int64()), *_LEVEL_LISTS]),
)

GAPS = Table(
    "gaps",
    "A span with no trustworthy book. One that is still open at midnight ends there, and goes on in a row "
    "of the next day.",
    pa.schema([("start_at", TIME), ("detected_at", TIME), ("end_at", TIME), ("cause", pa.string())]),
)

SNAPSHOT_CHECKS = Table(
    "snapshot_checks",
    "A snapshot that arrived on a live book, and how many levels differed from the replay.",
    pa.schema(
        [
            *_STAMPS,
            # Or the same `ts`, in a feed with no ids. Only then is a difference a fault.
            ("same_update_id", pa.bool_()),
            ("differing_levels", pa.int32()),
        ]
    ),
)

BOOK_VERIFICATION = Table(
    "book_verification",
    "The strongest check that one instrument-day's books passed: checksum, ids, later snapshots or none.",
    pa.schema(
        [
            ("verified_by", pa.string()),
            ("books", pa.int64()),
            ("checksums_matched", pa.int64()),
            ("checksums_failed", pa.int64()),
            ("snapshots_matched", pa.int64()),
            ("snapshots_differed", pa.int64()),
        ]
    ),
)

TRADES = Table(
    "trades",
    "One trade. The side is the taker's, and null where the source does not know it.",
    pa.schema(
        [
            ("ts", TIME),
            ("available_at", TIME),
            ("sequence", pa.int64()),
            ("trade_id", pa.string()),
            ("side", pa.string()),
            ("price", pa.float64()),
            ("size", pa.float64()),
            # base (coins), quote, or contracts; null where it is not known.
            ("size_unit", pa.string()),
            ("aggregated", pa.bool_()),
            *_ORIGIN,
            *CONTRACT,
        ]
    ),
    added=(*_ADDED, *dict(CONTRACT)),
)

CALENDAR = Table(
    "calendar",
    "One release. Its time is known from known_at, its actual from available_at.",
    pa.schema(
        [
            ("release_at", TIME),
            ("known_at", TIME),
            ("available_at", TIME),
            ("timed", pa.bool_()),
            ("country", pa.string()),
            ("name", pa.string()),
            # low, medium, high or holiday; null where the file does not rate it.
            ("importance", pa.string()),
            ("actual", pa.float64()),
            ("forecast", pa.float64()),
            ("previous", pa.float64()),
            ("actual_text", pa.string()),
            ("forecast_text", pa.string()),
            ("previous_text", pa.string()),
            ("source_id", pa.string()),
        ]
    ),
    partition_by=(),
)

CALENDAR_COVERAGE = Table(
    "calendar_coverage",
    "A half-open span of time for which a calendar file lists the releases.",
    pa.schema([("start_at", TIME), ("end_at", TIME), ("high_only", pa.bool_()), ("source_id", pa.string())]),
    partition_by=(),
)


def market_tables(depth: int) -> list[Table]:
    """The tables that can be queried in any lake, even before a row is in them."""
    books = [BOOK_UPDATES, BOOK_MESSAGES, BOOK_CHECKPOINTS, DEEP_LEVELS, GAPS, SNAPSHOT_CHECKS]
    return [books_table(depth), *books, TRADES, CALENDAR, CALENDAR_COVERAGE]
