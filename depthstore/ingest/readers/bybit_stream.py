"""Bybit v5 messages: order-book archives, and recordings of `orderbook` and `publicTrade` topics."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from depthstore.book.messages import Rule
from depthstore.ingest.ahead import ahead
from depthstore.ingest.batches import Batch, Feed, Trades, Updates
from depthstore.ingest.parsing.instruments import settle
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.sources.options import Options
from depthstore.times import HOUR

if TYPE_CHECKING:
    from depthstore.ingest.parsing.json_lines import Lines

VENUES = ("bybit-linear", "bybit-spot", "bybit-inverse")
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*\d*\s*\{")
_TOPIC = re.compile(rb'"topic"\s*:\s*"(?:orderbook|publicTrade)\.')


def recognises(file: SourceFile, options: Options) -> bool:
    return bool(_OPENING.match(file.head) and _TOPIC.search(file.head))


def read(file: SourceFile, options: Options) -> Iterator[Batch]:
    from depthstore.ingest.parsing.json_lines import scan_blocks

    remedy = (
        "Bybit files do not say whether they are spot or linear. Pass --venue bybit-linear, "
        "--venue bybit-spot or --venue bybit-inverse."
    )
    venue = settle(file, "venue", None, options.venue, remedy)
    if venue not in VENUES:
        raise file.error(f"this is a Bybit file, so its venue is not {venue!r}. {remedy}")
    for lines in scan_blocks(file, ahead(file.whole_lines())):
        for (topic,), rows in lines.groups("topic"):
            if match := re.fullmatch(r"orderbook\.([1-9]\d{0,4})\.(.+)", topic or ""):
                symbol = settle(file, "symbol", match[2], options.symbol)
                yield _updates(lines, rows, venue, symbol, int(match[1]))
            elif match := re.fullmatch(r"publicTrade\.(.+)", topic or ""):
                yield _trades(lines, rows, venue, settle(file, "symbol", match[1], options.symbol))
            elif len(books := rows[lines.has("b")[rows] | lines.has("a")[rows]]):
                raise lines.error(
                    books[0], f"the topic {topic!r} has levels but is not orderbook.<depth>.<symbol>"
                )


def _updates(lines: Lines, rows: np.ndarray, venue: str, symbol: str, depth: int) -> Updates:
    snapshots = np.zeros(len(lines), np.bool_)
    for (kind, stated), some in lines.groups("type", "s"):
        snapshots[some] = kind == "snapshot"
        unexpected = kind not in ("snapshot", "delta") or (stated or symbol).upper() != symbol
        if unexpected and len(bad := np.intersect1d(some, rows)):
            raise lines.error(bad[0], f"expected a snapshot or delta of {symbol}; got {kind!r} of {stated!r}")
    messages, price, size = lines.coded_messages(rows)
    published, matched = lines.times(rows, "ts", required=True), lines.times(rows, "cts")
    if len(bad := rows[(matched > 0) & ~snapshots[rows] & (abs(published - matched) > HOUR)]):
        raise lines.error(bad[0], '"ts" and "cts" are more than an hour apart')
    messages["ts"] = np.where(matched < 0, published, matched)
    messages["received_at"] = lines.times(rows, None)
    messages["available_at"] = np.maximum.reduce([published, matched, messages["received_at"]])
    messages["update_id"] = lines.numbers(rows, "u")
    messages["previous_id"] = messages["update_id"] - 1
    messages["is_snapshot"] = snapshots[rows]
    return Updates(venue, symbol, Feed("bybit-orderbook", depth, Rule.BYBIT), messages, price, size)


def _trades(lines: Lines, rows: np.ndarray, venue: str, symbol: str) -> Trades:
    import polars as pl

    received = lines.times(rows, None)
    seen = np.maximum(lines.times(rows, "ts", required=True), received)
    trades = []
    for row, seen_at, received_at in zip(rows.tolist(), seen.tolist(), received.tolist(), strict=True):
        try:
            for trade in lines.parsed(row)["data"]:
                ts, price, size = int(trade["T"]) * 1000, float(trade["p"]), float(trade["v"])
                if not (math.isfinite(price + size) and seen_at / 2 < ts < seen_at * 2):
                    raise ValueError(trade)
                side = {"Buy": "buy", "Sell": "sell"}[trade["S"]]
                trades.append((ts, max(ts, seen_at), str(trade["i"]), side, price, size, received_at))
        except (KeyError, TypeError, ValueError) as error:
            raise lines.error(row, f'a trade needs a valid "T", "i", "S", "p" and "v" ({error})') from None
    columns = {"ts": int, "available_at": int, "trade_id": str, "side": str, "price": float, "size": float}
    feed = Feed("bybit-public-trade")
    frame = pl.DataFrame(trades, columns | {"received_at": int}, orient="row")
    return Trades(venue, symbol, feed, frame.with_columns(pl.col("received_at").replace(-1, None)))
