"""The trades of frames that each hold a list of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from depthstore.ingest.parsing.recordings.keys import Keys

if TYPE_CHECKING:
    import polars as pl

    from depthstore.ingest.parsing.recordings.lines import Lines


class TradeList(NamedTuple):
    """The keys with which a venue writes its trades."""

    place: str
    """That of the list, which is one of the frame's `Keys.places`."""
    time: str
    price: str
    size: str
    side: str
    buy_and_sell: tuple[str, str]
    """What `side` says when the taker buys, and when the taker sells."""
    trade_id: str = ""
    symbol: str = ""
    arrange: Callable[[pl.DataFrame], pl.DataFrame] | None = None
    """Orders or drops trades. Those of a frame have the same `line`."""

    def read(
        self, lines: Lines, rows: np.ndarray, published: np.ndarray | None = None
    ) -> Iterator[tuple[str, pl.DataFrame]]:
        """The frames of batches of `Trades`, by symbol, which is empty where trades do not give it."""
        if not len(rows):
            return
        import polars as pl

        texts, decimals = f"{self.side} {self.symbol}", f"{self.price} {self.size}"
        keys = Keys(times=self.time, texts=texts, decimals=decimals, places=self.trade_id, nesting=1)
        trades, owners = lines.items(rows, self.place, keys)
        every = np.arange(len(trades))
        ts, price, size = (
            trades.times(every, self.time),
            *(trades.decimals(every, k) for k in decimals.split()),
        )
        sound = (ts > 0) & ~np.isnan(price + size) & trades.says(self.side, *self.buy_and_sell)
        if len(bad := every[~(sound & trades.has(self.symbol or self.side))]):
            raise trades.error(bad[0], "a trade lacks a valid time, side, price, size or symbol")
        trades.require_sound(every)
        seen_at = np.maximum(ts, trades.times(every, None))
        sells = trades.says(self.side, self.buy_and_sell[1]).astype(np.uint32)
        table = pl.DataFrame(
            {
                "ts": ts,
                "available_at": seen_at if published is None else np.maximum(seen_at, published[owners]),
                "trade_id": trades.ids(self.trade_id)
                if self.trade_id
                else pl.Series(dtype=pl.String).clear(len(ts)),
                "side": pl.Series(["buy", "sell"]).gather(sells),
                "price": price,
                "size": size,
                "received_at": trades.received(every),
                "line": trades.line_numbers(every),
            }
        )
        for (symbol,), own in trades.groups(self.symbol) if self.symbol else [(("",), every)]:
            frame = table if len(own) == len(every) else table[own]
            if (frame := self.arrange(frame) if self.arrange else frame).height:
                yield symbol or "", frame.drop("line")
