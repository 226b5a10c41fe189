"""Recordings of the `book` and `trade` channels of Kraken's spot API v2."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from depthstore.book.messages import NO_ID
from depthstore.ingest.batches import Batch, Feed, Trades, Updates
from depthstore.ingest.parsing.kraken_books import VENUE, KrakenFrames
from depthstore.ingest.parsing.recordings import Dialect, Keys
from depthstore.ingest.parsing.recordings.layout import mapping_for
from depthstore.ingest.parsing.recordings.trades import TradeList
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.sources.options import Options

if TYPE_CHECKING:
    from depthstore.ingest.parsing.recordings.lines import Lines

_KEYS = Keys(
    wholes="checksum depth",
    times="timestamp",
    texts="channel type symbol method",
    places="data",
    bids="bids",
    asks="asks",
    nesting=3,
    within_lists=True,
    level=("price", "qty"),
)
_DEPTHS = (10, 25, 100, 500, 1000)


def _is_frame(value: Any) -> bool:
    match value:
        case {"channel": "book" | "trade", "type": "snapshot" | "update", "data": [{"symbol": _}, *_]}:
            return True
    return False


class _KrakenV2(KrakenFrames):
    """A book frame does not say its depth. The reply to the subscription does, or else the size of a snapshot."""

    def __init__(self, file: SourceFile, options: Options, opening: Lines) -> None:
        super().__init__(file, options, opening)
        self._given = mapping_for(file, options).depth
        self._subscribed: dict[str, int] = {}
        self._depths: dict[str, int] = {}
        self._left_out: set[str] = set()

    def feed(self, lines: Lines) -> Iterator[Batch]:
        lines.require_spelling("channel", "book", "trade")
        lines.require_spelling("type", "snapshot", "update")
        # A snapshot of trades is history, and may repeat those of the connection before.
        trades = np.flatnonzero(lines.says("channel", "trade") & lines.says("type", "update"))
        for symbol, frame in _TRADES.read(lines, trades):
            yield Trades(*self.instrument(VENUE, symbol), Feed("kraken-v2-trades"), frame)
        is_update = lines.says("type", "update")
        for (channel, pair), rows in lines.groups("channel", "symbol"):
            if channel == "book" and pair:
                # The depth can change at any other frame.
                for start, stop in pairwise(np.unique([0, *np.flatnonzero(~is_update[rows]), len(rows)])):
                    yield from self._books(lines, rows[start:stop], pair)

    def _books(self, lines: Lines, rows: np.ndarray, pair: str) -> Iterator[Updates]:
        first, kind = rows[0], lines.text(rows[0], "type")
        if lines.has("method")[first]:
            if (depth := int(lines.values("depth")[first])) > 0:
                self._subscribed[pair] = depth
            rows = rows[1:]
        elif kind not in ("snapshot", "update"):
            raise lines.error(first, 'the "type" is neither snapshot nor update')
        new = lines.coded_messages(rows, both_sides=False)
        messages = new.messages
        if kind == "snapshot":
            messages["is_snapshot"][0], levels = True, max(messages["bids"][0], messages["asks"][0])
            likely = (self._subscribed.get(pair, 0), self._given or 0, *_DEPTHS, int(levels))
            self._depths[pair] = next(each for each in likely if each >= max(levels, 1))
        lines.times(rows[~messages["is_snapshot"]], "timestamp", required=True)
        messages["ts"] = lines.times(rows, "timestamp")
        messages["checksum"] = lines.optional_numbers(rows, "checksum").clip(NO_ID)
        if known := self._depths.get(pair) or self._subscribed.get(pair) or self._given:
            yield from self.updates(pair, known, new)
        elif len(rows) and pair not in self._left_out:
            self._left_out.add(pair)
            self.file.warn(
                f"the updates of {pair} are left out until a snapshot shows their depth. If the file continues "
                'another, give it in [[ingest.mappings]], as in kind = "frames" and depth = 10.',
                int(lines.line_numbers(rows)[0]),
            )


_TRADES = TradeList(
    "data",
    time="timestamp",
    price="price",
    size="qty",
    side="side",
    buy_and_sell=("buy", "sell"),
    trade_id="trade_id",
    symbol="symbol",
)
DIALECT = Dialect(_is_frame, _KEYS, _KrakenV2)
read = DIALECT.read
