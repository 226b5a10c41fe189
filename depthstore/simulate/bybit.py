"""The tick market as Bybit's order-book archives and public trades."""

from pathlib import Path

import numpy as np
import polars as pl

from depthstore.simulate.files import Pieces, write_days
from depthstore.simulate.ticks import TickMarket, TickRun, taker_side
from depthstore.times import MILLISECOND, SECOND

TAIL_STEPS = 7


def write_bybit(market: TickMarket, folder: Path) -> list[Path]:
    """One archive a day. Each runs 0.7 s past midnight and closes with the snapshot that opens the next."""
    name = f"{market.symbol}_ob{market.depth}.data.zip"
    return write_days(_archive(market), lambda day: folder / f"{day}_{name}", header=False)


def write_bybit_trades(market: TickMarket, folder: Path) -> list[Path]:
    """One file a day, in the layout of linear contracts."""
    pieces = ((run.day, _trades(market, run.trades)) for run in market.runs())
    return write_days(pieces, lambda day: folder / f"{market.symbol}{day}.csv.gz", header=True)


def _archive(market: TickMarket) -> Pieces:
    day = None
    for run in market.runs(tail=TAIL_STEPS):
        if not run.opens_day:
            yield run.day, _lines(market, run, "delta")
            continue
        snapshot = _lines(market, run.as_snapshot(), "snapshot")
        if day is not None:
            yield day, _lines(market, run, "delta")
            yield day, snapshot
        day = run.day
        yield day, snapshot


def _lines(market: TickMarket, run: TickRun, kind: str) -> pl.DataFrame:
    line = pl.concat_str(
        pl.lit(f'{{"topic":"orderbook.{market.depth}.{market.symbol}","type":"{kind}","ts":'),
        pl.col("published_at") // MILLISECOND,
        pl.lit(f',"data":{{"s":"{market.symbol}","b":['),
        "b",
        pl.lit('],"a":['),
        "a",
        pl.lit('],"u":'),
        "update_id",
        pl.lit(',"seq":'),
        "seq",
        pl.lit('},"cts":'),
        pl.col("ts") // MILLISECOND,
        pl.lit("}"),
    )
    return market.with_json_levels(run, bare_zero=True).select(line)


def _trades(market: TickMarket, trades: pl.DataFrame) -> pl.DataFrame:
    ts, value = pl.col("ts"), pl.col("price") * pl.col("size")
    # The real ids are random UUIDs, which are most of a file's compressed size.
    noise = np.random.default_rng([market.seed, *trades["trade_id"][:1]]).bytes(16 * len(trades)).hex()
    ids = pl.Series([noise[at : at + 32] for at in range(0, len(noise), 32)], dtype=pl.String)
    return trades.select(
        pl.format("{}.{}", ts // SECOND, (ts % SECOND // 100).cast(pl.String).str.zfill(4)).alias(
            "timestamp"
        ),
        pl.repeat(market.symbol, pl.len()).alias("symbol"),
        taker_side("Buy", "Sell"),
        "size",
        "price",
        tickDirection=taker_side("ZeroPlusTick", "ZeroMinusTick"),
        trdMatchID=ids.str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-"),
        grossValue=(value * 1e8).round(),
        homeNotional="size",
        foreignNotional=value.round(sum(market.decimals)),
    )
