"""Schemas of the series: rows that come beside an instrument's books and trades, and are ingested like trades."""

from collections.abc import Iterable

import pyarrow as pa

from depthstore.lake import TIME, Lake, Table

PREFIX = "series."
STAMPS = ("ts", "available_at", "received_at")


def series_table(name: str, description: str, values: Iterable[tuple[str, pa.DataType]]) -> Table:
    """`series.<name>`. Its values stand between the columns that every series has."""
    stamps = [("ts", TIME), ("available_at", TIME), ("sequence", pa.int64())]
    columns = [*stamps, *values, ("source_id", pa.string()), ("received_at", TIME)]
    return Table(PREFIX + name, description, pa.schema(columns))


def _numbers(*names: str) -> list[tuple[str, pa.DataType]]:
    return [(name, pa.float64()) for name in names]


FUNDING = series_table(
    "funding",
    "A settlement of a perpetual's funding, or the rate that the venue predicted for the one at funding_at.",
    [
        ("funding_at", TIME),
        # A row has a settled or a predicted rate, never both. following_rate is for the settlement after that.
        *_numbers("settled_rate", "predicted_rate", "following_rate", "interval_hours"),
        *_numbers("mark_price", "index_price"),
    ],
)

OPEN_INTEREST = series_table(
    "open_interest",
    "The size of all open positions, and where the source gives it, their value in the quote currency.",
    [*_numbers("open_interest", "open_interest_value"), ("size_unit", pa.string())],
)

LIQUIDATIONS = series_table(
    "liquidations",
    "One forced order. The side is the order's, so a buy closes a short.",
    [
        ("liquidation_id", pa.string()),
        ("side", pa.string()),
        *_numbers("price", "size"),
        ("size_unit", pa.string()),
    ],
)

QUOTES = series_table(
    "quotes",
    "The best bid and ask. An empty side is null.",
    [("update_id", pa.int64()), *_numbers("bid_price", "bid_size", "ask_price", "ask_size")],
)

BUILT_IN_SERIES = {table.name: table for table in (FUNDING, OPEN_INTEREST, LIQUIDATIONS, QUOTES)}


def is_series(table_name: str) -> bool:
    return table_name.startswith(PREFIX)


def stored_series(lake: Lake) -> dict[str, Table]:
    """By name, the built-in series, and those of the user's own that the lake has a table for."""
    own = (lake.log(name) for name in lake.table_names() if is_series(name) and name not in BUILT_IN_SERIES)
    return BUILT_IN_SERIES | {log.name: log.table for log in own if log}
