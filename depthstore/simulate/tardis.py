"""The tick market as Tardis CSV files."""

from pathlib import Path

import numpy as np
import polars as pl

from depthstore.simulate.files import Pieces, write_days
from depthstore.simulate.ticks import TickMarket, TickRun

TRANSIT = 2_345
"""Microseconds from a message's publication to `local_timestamp`."""


def write_tardis_updates(market: TickMarket, folder: Path, exchange: str = "bybit") -> list[Path]:
    """`incremental_book_L2`, one file a day, each opening with a snapshot."""
    pieces = ((run.day, _updates(market, run)) for run in market.runs())
    return write_tardis(pieces, folder, exchange, "incremental_book_L2", market.symbol)


def write_tardis_snapshots(market: TickMarket, folder: Path, exchange: str = "bybit") -> list[Path]:
    """`book_snapshot_25`, one file a day, with a row for every message."""
    pieces = (
        (run.day, snapshot_rows(run.messages.hstack(market.top_levels(run, 25)))) for run in market.runs(25)
    )
    return write_tardis(pieces, folder, exchange, "book_snapshot_25", market.symbol)


def write_tardis(pieces: Pieces, folder: Path, exchange: str, kind: str, symbol: str) -> list[Path]:
    instrument = {"exchange": pl.lit(exchange), "symbol": pl.lit(symbol)}
    named = (
        (day, rows.with_columns(**instrument).select(*instrument, *rows.columns)) for day, rows in pieces
    )
    return write_days(named, lambda day: folder / f"{exchange}_{kind}_{day}_{symbol}.csv.gz", header=True)


def snapshot_rows(books: pl.DataFrame) -> pl.DataFrame:
    """Books with `ts`, `published_at` and level columns, under Tardis's names. Levels they lack are empty."""
    levels = {
        f"{side}s[{k}].{theirs}": name if (name := f"{side}_{ours}_{k + 1}") in books else None
        for k in range(25)
        for side in ("ask", "bid")
        for ours, theirs in (("price", "price"), ("size", "amount"))
    }
    return books.select(timestamp="ts", local_timestamp=pl.col("published_at") + TRANSIT, **levels)


def _updates(market: TickMarket, run: TickRun) -> pl.DataFrame:
    if run.opens_day:
        run = run.as_snapshot()
    counts = run.messages.select("bids", "asks").to_numpy().ravel()
    owner = np.repeat(np.arange(len(counts)), counts)
    price, amount = market.floats(run.levels).T
    return run.messages.select("ts", "published_at")[owner // 2].select(
        timestamp="ts",
        local_timestamp=pl.col("published_at") + TRANSIT,
        is_snapshot=run.opens_day,
        side=pl.Series(["bid", "ask"]).gather(owner % 2),
        price=pl.Series(price),
        amount=pl.Series(amount),
    )
