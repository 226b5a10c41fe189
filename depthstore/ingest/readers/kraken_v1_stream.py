"""Recordings of the `book` and `trade` channels of Kraken's spot API v1: `[id, payload, channel, pair]`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from depthstore.book.messages import NO_ID
from depthstore.ingest.batches import Batch, Feed, Trades
from depthstore.ingest.parsing.kraken_books import VENUE, KrakenFrames
from depthstore.ingest.parsing.recordings import Dialect, Keys
from depthstore.ingest.parsing.recordings.trades import TradeList

if TYPE_CHECKING:
    from depthstore.ingest.parsing.recordings.lines import Lines

_KEYS = Keys(
    decimals="c",
    texts="#1 #2",
    places="#list",
    bids="b bs",
    asks="a as",
    flags="bs as",
    within_lists=True,
    extras=True,
)
_BOOK = re.compile(r"book-([1-9]\d{0,3})")


def _is_frame(value: Any) -> bool:
    match value:
        case [int(), _, *_, str(channel), str()]:
            return channel == "trade" or bool(_BOOK.fullmatch(channel))
    return False


class _KrakenV1(KrakenFrames):
    def feed(self, lines: Lines) -> Iterator[Batch]:
        lines.require_spelling("#1", "trade")
        for (channel, pair), rows in lines.groups("#1", "#2"):
            if pair and channel == "trade":
                for _, frame in _TRADES.read(lines, rows):
                    yield Trades(*self.instrument(VENUE, pair), Feed("kraken-v1-trades"), frame)
            elif pair and (book := _BOOK.fullmatch(channel or "")):
                new = lines.coded_messages(rows, both_sides=False)
                messages, snapshots = new.messages, (lines.has("bs") | lines.has("as"))[rows]
                lines.times(rows[~snapshots], "#level_time", required=True)
                # A snapshot's levels say when each last changed, which can be long before it was taken.
                messages["ts"] = np.where(snapshots, -1, lines.times(rows, "#level_time"))
                messages["is_snapshot"] = snapshots
                messages["checksum"] = np.nan_to_num(lines.decimals(rows, "c").clip(0, 2**32), nan=NO_ID)
                yield from self.updates(pair, int(book[1]), new)


_TRADES = TradeList("#list", price="#1", size="#2", time="#3", side="#4", buy_and_sell=("b", "s"))
DIALECT = Dialect(_is_frame, _KEYS, _KrakenV1)
read = DIALECT.read
