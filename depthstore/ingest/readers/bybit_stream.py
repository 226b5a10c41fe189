"""Bybit v5 messages: order-book archives, and recordings of `orderbook` and `publicTrade` topics."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from depthstore.book.messages import Rule
from depthstore.ingest.batches import Batch, Feed, Trades, Updates
from depthstore.ingest.parsing.instruments import settle
from depthstore.ingest.parsing.recordings import Dialect, Frames, Keys
from depthstore.ingest.parsing.recordings.trades import TradeList
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.sources.options import Options
from depthstore.times import HOUR

if TYPE_CHECKING:
    from depthstore.ingest.parsing.recordings.lines import Lines

VENUES = ("bybit-linear", "bybit-spot", "bybit-inverse")
_KEYS = Keys(wholes="u", times="ts cts", texts="topic type s", places="data", bids="b", asks="a")


def _is_frame(value: Any) -> bool:
    return isinstance(value, dict) and str(value.get("topic")).startswith(("orderbook.", "publicTrade."))


class _Bybit(Frames):
    def __init__(self, file: SourceFile, options: Options, opening: Lines) -> None:
        super().__init__(file, options, opening)
        remedy = (
            "Bybit files do not say whether they are spot or linear. Pass --venue bybit-linear, "
            "--venue bybit-spot or --venue bybit-inverse."
        )
        self.venue = settle(file, "venue", None, options.venue, remedy)
        if self.venue not in VENUES:
            raise file.error(f"this is a Bybit file, so its venue is not {self.venue!r}. {remedy}")

    def feed(self, lines: Lines) -> Iterator[Batch]:
        for (topic,), rows in lines.groups("topic"):
            if match := re.fullmatch(r"orderbook\.([1-9]\d{0,4})\.(.+)", topic or ""):
                yield _updates(lines, rows, *self.instrument(self.venue, match[2]), int(match[1]))
            elif match := re.fullmatch(r"publicTrade\.(.+)", topic or ""):
                feed = Feed("bybit-public-trade")
                for _, frame in _TRADES.read(lines, rows, lines.times(rows, "ts", required=True)):
                    yield Trades(*self.instrument(self.venue, match[1]), feed, frame)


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
    messages["available_at"] = np.maximum.reduce([published, matched, messages["received_at"]])
    messages["update_id"] = lines.numbers(rows, "u")
    messages["previous_id"] = messages["update_id"] - 1
    messages["is_snapshot"] = snapshots[rows]
    return Updates(venue, symbol, Feed("bybit-orderbook", depth, Rule.BYBIT), messages, price, size)


_TRADES = TradeList(
    "data", time="T", price="p", size="v", side="S", buy_and_sell=("Buy", "Sell"), trade_id="i"
)
DIALECT = Dialect(_is_frame, _KEYS, _Bybit)
read = DIALECT.read
