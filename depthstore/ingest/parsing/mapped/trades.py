"""A table with one row a trade."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from depthstore.ingest.batches import Feed, Trades
from depthstore.ingest.parsing.mapped.rows import AVAILABLE_AT, RECEIVED_AT, TS, MappedRows

SIDE = pl.Enum(["buy", "sell"])
_SIDES = {"buy": "buy", "sell": "sell", "b": "buy", "s": "sell"}
_ROUNDED = r"^\d[.,]\d+[eE]\+?\d+$"
_NO_SIDE = {"unknown": None, "": None}
_BY_MAKER = {"true": "sell", "false": "buy", "1": "sell", "0": "buy"}
_COINBASE_FIELDS = frozenset({"maker_order_id", "taker_order_id", "product_id"})
_NAME_THE_SIDES = (
    'Correct the row, or give the words for a taker\'s buy and sell in a mapping: sides = ["B", "A"].'
)


def read_trades(rows: MappedRows) -> Iterator[Trades]:
    roles, mapping = rows.roles, rows.mapping
    by_maker = "buyer_is_maker" in roles and not mapping.side
    # Ids stay text, as they may have leading zeros, unless the vendor's are known to be integers.
    types: dict[str, Any] = {"price": pl.Float64, "size": pl.Float64}
    types["trade_id"] = pl.Int64 if rows.vendor.counts_trades else pl.String
    types["buyer_is_maker" if by_maker else "side"] = pl.String
    aggregated = mapping.aggregated
    if aggregated is None:
        aggregated = "agg" in roles.get("trade_id", "") or "first_trade_id" in rows.table.names
    is_venues_own = not (by_maker or mapping.sides) and not _COINBASE_FIELDS.isdisjoint(rows.table.names)
    for venue, symbol, frame in rows.pieces(types):
        if "trade_id" in roles and _has_float_ids(frame[roles["trade_id"]]):
            ids = frame[roles["trade_id"]].str.replace(r"^(\d+)[.,]0$", "$1")
            rounded = "A spreadsheet has rounded it: use the original file."
            rows.table.refuse(
                frame, ids.str.contains(_ROUNDED), ids.name, "an id with all its digits", rounded
            )
            frame = frame.with_columns(ids)
        for name in (roles["price"], roles["size"]):
            if frame[name].has_nulls() or frame[name].min() < 0:  # type: ignore[operator]
                rows.table.refuse(frame, frame[name].fill_null(-1) < 0, name, "a number, zero or more")
        side: pl.Series | pl.Expr = pl.lit(None, SIDE)
        if by_maker:
            side = rows.choose(frame, "buyer_is_maker", _BY_MAKER, SIDE)
        elif "side" in roles:
            side = sides(rows, frame, "side")
        name = f"{rows.vendor.name}_{'agg_trades' if aggregated else 'trades'}"
        yield Trades(
            venue,
            symbol,
            Feed(name, aggregated=aggregated, size_unit=mapping.size_unit, is_venues_own=is_venues_own),
            frame.select(
                ts=TS,
                available_at=AVAILABLE_AT,
                trade_id=roles.get("trade_id", pl.lit(None, pl.String)),
                side=side,
                price=roles["price"],
                size=roles["size"],
                received_at=RECEIVED_AT,
            ),
        )


def sides(rows: MappedRows, frame: pl.DataFrame, role: str) -> pl.Series:
    """`buy`, `sell` or null."""
    given = rows.mapping.sides
    words = dict(zip(map(str.casefold, given), ("buy", "sell"), strict=True)) if given else _SIDES
    return rows.choose(frame, role, words | _NO_SIDE, SIDE, _NAME_THE_SIDES)


def _has_float_ids(ids: pl.Series) -> bool:
    """Whether pandas or a spreadsheet wrote the ids as floats, which would match no other file's ids."""
    return ids.dtype == pl.String and any(re.match(rf"\d+[.,]0$|{_ROUNDED}", each or "") for each in ids[:8])
