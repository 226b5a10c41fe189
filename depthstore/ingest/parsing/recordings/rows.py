"""The parts of batches that every venue builds alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from depthstore.book.messages import level_offsets
from depthstore.times import MILLISECOND, to_micros

if TYPE_CHECKING:
    import polars as pl

    from depthstore.ingest.parsing.recordings.lines import Lines

_TRADE_COLUMNS = {"symbol": str, "ts": int, "trade_id": str, "side": str, "price": float, "size": float}
Trade = tuple[str, int, str | None, str, float, float]
"""Those columns. The side is the taker's, and the symbol is empty where the caller knows it."""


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

    problem, trades, counts = "a trade lacks a valid time, id, side, price or size", list[Trade](), [0]
    for frame in lines.all_parsed(rows):
        try:
            trades += trades_of(frame)
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise lines.error(rows[len(counts) - 1], f"{problem} ({error})") from None
        counts.append(len(trades))
    if not trades:
        return
    owners = np.repeat(np.arange(len(rows)), np.diff(counts))
    columns = dict(zip(_TRADE_COLUMNS, zip(*trades, strict=True), strict=True))
    table = pl.DataFrame(columns, _TRADE_COLUMNS, strict=False)
    sound = pl.col("ts").is_between(EARLIEST, LATEST) & pl.col("symbol").is_not_null() & (pl.col("size") >= 0)
    sound &= (pl.col("price") + pl.col("size")).is_finite()
    if len(bad := owners[~table.select(sound.fill_null(False)).to_series().to_numpy()]):
        raise lines.error(rows[bad[0]], problem)
    seen_at = np.maximum(published, lines.times(rows, None))[owners]
    table.insert_column(2, pl.Series("available_at", np.maximum(table["ts"].to_numpy(), seen_at)))
    table = table.with_columns(received_at=lines.received(rows[owners]))
    for (symbol,), own in table.partition_by("symbol", as_dict=True, include_key=False).items():
        yield symbol, own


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
