"""The minute market as Crypto Lake, Tardis and Binance files, one for each symbol and day."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from depthstore.simulate.binance import write_agg_trades
from depthstore.simulate.files import created
from depthstore.simulate.minutes import LEVELS, MinuteDay, MinuteMarket
from depthstore.simulate.tardis import snapshot_rows, write_tardis
from depthstore.simulate.ticks import taker_side
from depthstore.times import MILLISECOND


def write_crypto_lake_books(market: MinuteMarket, folder: Path) -> list[Path]:
    """`book_1m` of Binance futures, in the vendor's folder layout."""
    levels = {
        f"{side}_{k}_{part}": f"{side}_{part}_{k + 1}"
        for side in ("bid", "ask")
        for k in range(LEVELS)
        for part in ("price", "size")
    }
    stamps = _stamps(pl.col("published_at"))
    sequence = pl.col("ts") // MILLISECOND
    return _write_table(
        market, folder / "book_1m", lambda day: day.books.select(**stamps, sequence_number=sequence, **levels)
    )


def write_crypto_lake_trades(market: MinuteMarket, folder: Path) -> list[Path]:
    columns = (taker_side(), pl.col("size").alias("quantity"), "price", "trade_id")
    stamps = _stamps(pl.col("ts") + 3 * MILLISECOND)
    return _write_table(market, folder / "trades", lambda day: day.trades.select(*columns, **stamps))


def write_minute_tardis(market: MinuteMarket, folder: Path) -> list[Path]:
    """`book_snapshot_25` of Binance futures, with the last five levels empty."""
    paths = []
    for symbol in market.symbols:
        pieces = ((day.day, snapshot_rows(day.books)) for day in market.true_days(symbol))
        paths += write_tardis(pieces, folder, "binance-futures", "book_snapshot_25", symbol)
    return paths


def write_minute_agg_trades(market: MinuteMarket, folder: Path) -> list[Path]:
    paths = []
    for symbol in market.symbols:
        paths += write_agg_trades(((day.day, day.trades) for day in market.true_days(symbol)), folder, symbol)
    return paths


def _stamps(received: pl.Expr) -> dict[str, pl.Expr]:
    times = {"origin_time": pl.col("ts"), "received_time": received}
    return {name: (micros * 1000).cast(pl.Datetime("ns")) for name, micros in times.items()}


def _write_table(
    market: MinuteMarket, table: Path, rows_of: Callable[[MinuteDay], pl.DataFrame]
) -> list[Path]:
    paths = []
    for symbol in market.symbols:
        for day in market.true_days(symbol):
            folder = table / "exchange=BINANCE_FUTURES" / f"symbol={symbol}-PERP" / f"dt={day.day}"
            paths.append(folder / "1.snappy.parquet")
            with created(paths[-1]) as file:
                rows_of(day).write_parquet(file, compression="snappy")
    return paths
