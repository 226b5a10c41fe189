"""The parts of batches that every venue builds alike."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from depthstore.book.messages import level_offsets
from depthstore.times import MILLISECOND, to_micros

if TYPE_CHECKING:
    import polars as pl

    from depthstore.ingest.parsing.recordings.lines import Lines

_TRADE_COLUMNS = {"ts": int, "trade_id": str, "side": str, "price": float, "size": float}


class Trade(NamedTuple):
    symbol: str
    ts: int
    trade_id: str | None
    side: str
    price: float
    size: float


def milliseconds(value: str | int) -> int:
    return int(value) * MILLISECOND


def iso_time(text: str) -> int:
    if (time := datetime.fromisoformat(text)).tzinfo is None:
        raise ValueError(f"{text} has no zone")
    return to_micros(time)


def trade_frames(
    lines: Lines,
    rows: np.ndarray,
    trades_of: Callable[[Any], Iterable[Trade]],
    published: np.ndarray | int = -1,
) -> Iterator[tuple[str, pl.DataFrame]]:
    """By symbol, the trades of frames that each hold a list of them, which Python parses."""
    import polars as pl

    from depthstore.ingest.parsing.recordings.scan_times import EARLIEST, LATEST

    received, found = lines.times(rows, None), defaultdict(list)
    seen = np.maximum(published, received)
    for row, seen_at, received_at in zip(rows.tolist(), seen.tolist(), received.tolist(), strict=True):
        try:
            for trade in trades_of(lines.parsed(row)):
                if not (
                    EARLIEST <= trade.ts < LATEST
                    and math.isfinite(trade.price)
                    and 0 <= trade.size < math.inf
                ):
                    raise ValueError(trade)
                found[str(trade.symbol)].append((*trade[1:], max(trade.ts, seen_at), received_at))
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise lines.error(row, f"a trade lacks a valid time, id, side, price or size ({error})") from None
    for symbol, trades in found.items():
        frame = pl.DataFrame(trades, _TRADE_COLUMNS | {"available_at": int, "received_at": int}, orient="row")
        yield (
            symbol,
            frame.select(
                "ts", "available_at", *list(_TRADE_COLUMNS)[1:], pl.col("received_at").replace(-1, None)
            ),
        )


def book_frame(
    lines: Lines, rows: np.ndarray, ts: np.ndarray, available_at: np.ndarray, update_id: np.ndarray
) -> pl.DataFrame:
    """Frames that are each a whole book, as the frame of a batch of `Snapshots`. An id of -1 is none."""
    import polars as pl
    import pyarrow as pa

    messages, price, size = lines.messages(rows)
    starts = level_offsets(messages)
    edges = np.append(np.column_stack([starts[:-1], starts[:-1] + messages["bids"]]), starts[-1])
    ids = pl.Series(update_id).replace(-1, None)
    frame = pl.DataFrame({"ts": ts, "available_at": available_at, "update_id": ids})
    for name, values in (("price", price), ("size", size)):
        sides = pl.Series(pa.LargeListArray.from_arrays(edges, values))
        frame = frame.with_columns(**{f"bid_{name}": sides[::2], f"ask_{name}": sides[1::2]})
    return frame.with_columns(received_at=lines.received(rows))
