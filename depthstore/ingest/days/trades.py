"""An instrument-day of trades: in time order, and each trade once."""

import numpy as np
import polars as pl

from depthstore.ingest.plan import DayPlan, Part
from depthstore.ingest.supply import Supply
from depthstore.lake import Lake, Staged
from depthstore.lake.market import TRADES


def write_day(lake: Lake, plan: DayPlan, supply: Supply) -> dict[str, Staged]:
    frames = [_rows(part, supply) for part in plan.parts]
    for i, later in enumerate(plan.parts[1:]):
        # Trades with no id cannot be matched, so the later file takes over at its first row.
        before = pl.col("available_at") < later.piece.first_at
        frames[i] = frames[i].filter(before | pl.col("trade_id").is_not_null())
    trades = _once(pl.concat(frames, how="vertical_relaxed"))
    if not trades["available_at"].is_sorted():
        trades = trades.sort("available_at", maintain_order=True)
    with lake.writer(TRADES, plan.day, plan.provenance) as writer:
        for start in range(0, trades.height, 262_144):
            rows = trades.slice(start, 262_144).with_columns(
                sequence=pl.int_range(pl.len()) + start,
                size_unit=pl.lit(plan.feed.size_unit),
                aggregated=plan.feed.aggregated,
            )
            writer.write(rows, 262_144)
    return {TRADES.name: writer.staged}


def _rows(part: Part, supply: Supply) -> pl.DataFrame:
    spool = supply.spool(part)
    frames = list(spool.parts(part.piece))
    if not frames:
        return pl.DataFrame(
            schema=dict.fromkeys(
                ["ts", "available_at", "trade_id", "side", "price", "size", "source_id"], pl.Null
            )
        )
    frame = pl.concat(frames, how="vertical_relaxed").select(
        "ts", "available_at", "trade_id", "side", "price", "size"
    )
    steps = np.diff(spool.times(part.piece))
    if (steps < 0).sum() > (steps > 0).sum():
        frame = frame.reverse()
    elif (steps < 0).any() and frame["trade_id"].dtype.is_integer():
        frame = frame.sort("available_at", "trade_id", maintain_order=True)
    return frame.with_columns(source_id=pl.lit(part.source.source_id))


def _once(trades: pl.DataFrame) -> pl.DataFrame:
    """An id alone is no key: Bybit's spot ids start again each day, and a day's last trade can land in the next."""
    ids = trades["trade_id"]
    rising = ids.dtype.is_integer() and not ids.null_count() and bool((ids.diff().drop_nulls() > 0).all())
    if rising or ids.null_count() == len(ids) or ids.hash().n_unique() == len(ids):
        return trades
    first = pl.struct("trade_id", "ts", "side", "price", "size").is_first_distinct()
    return trades.filter(first | pl.col("trade_id").is_null())
