"""OKX: the daily order-book archives, and recordings of its v5 book and trade channels."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from depthstore.book.messages import NO_ID, Rule
from depthstore.ingest.batches import Batch, Feed, Snapshots, Trades, Updates
from depthstore.ingest.parsing.instruments import okx_market
from depthstore.ingest.parsing.recordings import Dialect, Frames, Keys
from depthstore.ingest.parsing.recordings.rows import book_frame
from depthstore.ingest.parsing.recordings.trades import TradeList
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.sources.options import Options

if TYPE_CHECKING:
    from depthstore.ingest.parsing.recordings.lines import Lines

_KEYS = Keys(
    wholes="seqId prevSeqId checksum",
    times="ts",
    texts="channel instId action event op count",
    places="data",
    bids="bids",
    asks="asks",
    nesting=3,
    within_lists=True,
    extras=True,
    padding=True,
)
_DEPTHS = {"books": 400, "books-l2-tbt": 400, "books50-l2-tbt": 50}
_ARCHIVE_DEPTHS = (400, 5000)


def _is_frame(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    is_pushed = isinstance(value.get("arg"), dict) and value["arg"].keys() >= {"channel", "instId"}
    return (is_pushed and "instType" not in value["arg"]) or value.keys() >= {"instId", "action", "bids"}


class _Okx(Frames):
    def __init__(self, file: SourceFile, options: Options, opening: Lines) -> None:
        super().__init__(file, options, opening)
        self._is_archive = not opening.has("channel").any()
        if named := re.search(r"L2orderbook-([1-9]\d{1,3})lv", file.path.name):
            self._archive_depth = int(named[1])
        else:
            messages = opening.coded_messages(
                np.flatnonzero(opening.has("#bids") & self._is_archive)[:1]
            ).messages
            deepest = np.maximum(messages["bids"], messages["asks"]).max(initial=0)
            self._archive_depth = _ARCHIVE_DEPTHS[int(deepest > _ARCHIVE_DEPTHS[0])]

    def feed(self, lines: Lines) -> Iterator[Batch]:
        lines.require_spelling("channel", *_DEPTHS, "books5", "trades", "trades-all")
        if self._is_archive and len(bad := np.flatnonzero(~lines.has("instId") | lines.says("instId", ""))):
            # With no ids, nothing else would show that the line was passed over.
            raise lines.error(bad[0], 'the message has no "instId"')
        for (channel, symbol, reply, request), rows in lines.groups("channel", "instId", "event", "op"):
            if reply or request or not symbol:
                continue
            if channel in _DEPTHS:
                yield self._updates(lines, rows, symbol, Feed("okx-books", _DEPTHS[channel], Rule.OKX))
            elif channel == "books5":
                ts = lines.times(rows, "ts", required=True)
                seen_at = np.maximum(ts, lines.times(rows, None))
                books = book_frame(lines, rows, ts, seen_at, lines.optional_numbers(rows, "seqId"))
                yield Snapshots(*self._instrument(symbol), Feed("okx-books5", 5), books)
            elif channel in ("trades", "trades-all"):
                # With a count, a row merges the fills of one order at one price.
                merged = lines.has("count")[rows]
                for some, aggregated in ((rows[merged], True), (rows[~merged], False)):
                    for _, frame in _TRADES.read(lines, some):
                        yield Trades(
                            *self._instrument(symbol), Feed("okx-trades", aggregated=aggregated), frame
                        )
            elif self._is_archive:
                yield self._updates(
                    lines, rows, symbol, Feed("okx-archive", self._archive_depth, Rule.OKX_ARCHIVE)
                )

    def _instrument(self, symbol: str) -> tuple[str, str]:
        return self.instrument(okx_market(symbol), symbol)

    def _updates(self, lines: Lines, rows: np.ndarray, symbol: str, feed: Feed) -> Updates:
        if len(bad := rows[~lines.says("action", "snapshot", "update")[rows]]):
            raise lines.error(bad[0], 'the "action" is neither snapshot nor update')
        messages, price, size = lines.coded_messages(rows)
        messages["ts"] = ts = lines.times(rows, "ts", required=True)
        messages["available_at"] = np.maximum(ts, messages["received_at"])
        messages["is_snapshot"] = lines.says("action", "snapshot")[rows]
        if feed.rule == Rule.OKX:
            messages["update_id"] = lines.optional_numbers(rows, "seqId").clip(NO_ID)
            messages["previous_id"] = lines.optional_numbers(rows, "prevSeqId").clip(NO_ID)
            # It is signed, and always 0 since OKX stopped computing it.
            signed = lines.optional_numbers(rows, "checksum")
            messages["checksum"] = np.where((signed == 0) | (signed == NO_ID), NO_ID, signed & 0xFFFFFFFF)
        return Updates(*self._instrument(symbol), feed, messages, price, size)


_TRADES = TradeList(
    "data", time="ts", price="px", size="sz", side="side", buy_and_sell=("buy", "sell"), trade_id="tradeId"
)
DIALECT = Dialect(_is_frame, _KEYS, _Okx)
read = DIALECT.read
