"""Schemas of the series: rows that come beside an instrument's books and trades, and are ingested like trades."""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from depthstore.lake import TIME, Lake, Table

PREFIX = "series."
NAME = r"[a-z][a-z0-9_]{0,63}"
NAME_RULE = "up to 64 lower-case letters, digits and underscores, of which the first is a letter"
SHARED_COLUMNS = ("ts", "available_at", "sequence", "source_id", "received_at")
VALUE_TYPES = {
    "number": pa.float64(),
    "integer": pa.int64(),
    "text": pa.string(),
    "flag": pa.bool_(),
    "time": TIME,
}
"""The types that a value can have, by the words that users give them."""


def series_table(name: str, description: str, values: Iterable[tuple[str, pa.DataType]]) -> Table:
    """`series.<name>`. Its values stand between the columns that every series has."""
    stamps = [("ts", TIME), ("available_at", TIME), ("sequence", pa.int64())]
    columns = [*stamps, *values, ("source_id", pa.string()), ("received_at", TIME)]
    return Table(PREFIX + name, description, pa.schema(columns))


def own_series(table_name: str, types: Mapping[str, str]) -> Table:
    """One of the user's own, whose values have these words of `VALUE_TYPES`."""
    values = ((name, VALUE_TYPES[word]) for name, word in types.items())
    return series_table(table_name.removeprefix(PREFIX), "One row of a series of your own.", values)


def _numbers(*names: str) -> list[tuple[str, pa.DataType]]:
    return [(name, pa.float64()) for name in names]


FUNDING = series_table(
    "funding",
    "A settlement of a perpetual's funding, or the rate that the venue predicted for the one at funding_at.",
    [
        ("funding_at", TIME),
        # following_rate is the prediction for the settlement after that one.
        *_numbers("settled_rate", "predicted_rate", "following_rate", "interval_hours"),
        *_numbers("mark_price", "index_price"),
    ],
)

SETTLED, PREDICTED = "settled", "predicted"
"""The two roles that a feed of funding can have."""

CONTRACT = [("contract_size", pa.float64()), ("contract_unit", pa.string())]
"""One contract is so much of the `base` or the `quote` currency. Null for other units, and where it is not known."""

UNIT_COLUMNS = ("size_unit", *dict(CONTRACT))
"""They come from the venue's facts, not from a reader."""

OPEN_INTEREST = series_table(
    "open_interest",
    "The size of all open positions, and where the source gives it, their value.",
    [*_numbers("open_interest", "open_interest_value"), ("size_unit", pa.string()), *CONTRACT],
)

LIQUIDATIONS = series_table(
    "liquidations",
    "One forced order. The side is the order's, so a buy closes a short.",
    [
        ("liquidation_id", pa.string()),
        ("side", pa.string()),
        *_numbers("price", "size"),
        ("size_unit", pa.string()),
        *CONTRACT,
    ],
)

QUOTES = series_table(
    "quotes",
    "The best bid and ask. An empty side is null.",
    [("update_id", pa.int64()), *_numbers("bid_price", "bid_size", "ask_price", "ask_size")],
)

BUILT_IN_SERIES = {table.name: table for table in (FUNDING, OPEN_INTEREST, LIQUIDATIONS, QUOTES)}
EVENTS = ("trades", LIQUIDATIONS.name)
"""Tables whose rows add up, so that two equal ones are two. A row of another series is a state."""


def is_series(table_name: str) -> bool:
    return table_name.startswith(PREFIX)


def value_types(table: Table) -> dict[str, str]:
    """The columns that a series' files give, each with its word in `VALUE_TYPES`."""
    words = {kind: word for word, kind in VALUE_TYPES.items()}
    others = (*SHARED_COLUMNS, *(UNIT_COLUMNS if table.name in BUILT_IN_SERIES else ()))
    return {each.name: words[each.type] for each in table.schema if each.name not in others}


def series_names(lake: Lake) -> list[str]:
    """Those that have a table. It opens no log."""
    return [name for name in lake.versions if is_series(name)]


def stored_series(lake: Lake) -> dict[str, Table]:
    """By name, the built-in series, and those of the user's own that the lake has a table for."""
    own = (lake.log(name) for name in series_names(lake) if name not in BUILT_IN_SERIES)
    return BUILT_IN_SERIES | {log.name: log.table for log in own if log}
