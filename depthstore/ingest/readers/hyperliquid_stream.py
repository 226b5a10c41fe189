"""Hyperliquid: its hourly `l2Book` archives, and recordings of `l2Book` and `trades`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from depthstore.book.messages import NO_ID
from depthstore.ingest.batches import Batch, Feed, Snapshots, Trades
from depthstore.ingest.parsing.recordings import Dialect, Frames, Keys
from depthstore.ingest.parsing.recordings.rows import book_frame
from depthstore.ingest.parsing.recordings.trades import TradeList
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.sources.options import Options

if TYPE_CHECKING:
    import polars as pl

    from depthstore.ingest.parsing.recordings.lines import Lines

VENUE = "hyperliquid"
_KEYS = Keys(
    flags="fast", times="time", texts="channel coin", places="data", sides="levels", level=("px", "sz")
)


def _is_frame(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    data = value.get("data")
    first = data[0] if isinstance(data, list) and data else data
    is_market = value.get("channel") in ("l2Book", "fastBook", "trades")
    return is_market and isinstance(first, dict) and "coin" in first


class _Hyperliquid(Frames):
    def __init__(self, file: SourceFile, options: Options, opening: Lines) -> None:
        super().__init__(file, options, opening)
        self._rounded: dict[str, int] = {}
        """By coin, the line from which its levels are merged into price bands."""

    def feed(self, lines: Lines) -> Iterator[Batch]:
        lines.require_spelling("channel", "l2Book", "fastBook", "trades")
        for row in np.flatnonzero(lines.says("channel", "subscriptionResponse")).tolist():
            self._note_subscription(lines, row)
        for (channel, coin), rows in lines.groups("channel", "coin"):
            if channel == "trades":
                for symbol, frame in _TRADES.read(lines, rows):
                    yield Trades(*self.instrument(VENUE, symbol), Feed("hyperliquid-trades"), frame)
            elif channel in ("l2Book", "fastBook"):
                if not coin:
                    raise lines.error(rows[0], 'the book has no "coin"')
                rows = rows[lines.line_numbers(rows) < self._rounded.get(coin, np.inf)]
                fast = (lines.values("fast")[rows] == 1) | (channel == "fastBook")
                for some, depth in ((rows[~fast], 20), (rows[fast], 5)):
                    if len(some):
                        yield self._books(lines, some, coin, depth)

    def _books(self, lines: Lines, rows: np.ndarray, coin: str, depth: int) -> Snapshots:
        ts = lines.times(rows, "time", required=True)
        books = book_frame(
            lines, rows, ts, np.maximum(ts, lines.times(rows, None)), np.full(len(rows), NO_ID)
        )
        return Snapshots(*self.instrument(VENUE, coin), Feed("hyperliquid-l2-book", depth), books)

    def _note_subscription(self, lines: Lines, row: int) -> None:
        match lines.parsed(row):
            case {"data": {"subscription": {"coin": str(coin), "nSigFigs": int()}}} if (
                coin not in self._rounded
            ):
                self._rounded[coin] = line = int(lines.line_numbers(np.array([row]))[0])
                problem = f"the books of {coin} are left out from here on: nSigFigs merges their levels."
                self.file.warn(f"{problem} Subscribe without it.", line)


def _without_history(trades: pl.DataFrame) -> pl.DataFrame:
    """A frame has the trades of one block. One with several times is the history that opens a subscription."""
    import polars as pl

    return trades.filter(pl.col("ts").n_unique().over("line") == 1)


_TRADES = TradeList(
    "data",
    time="time",
    price="px",
    size="sz",
    side="side",
    buy_and_sell=("B", "A"),
    trade_id="tid",
    symbol="coin",
    arrange=_without_history,
)
DIALECT = Dialect(_is_frame, _KEYS, _Hyperliquid)
read = DIALECT.read
