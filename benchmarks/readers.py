"""Each tabular reader through `depthstore ingest`, on a large synthetic file and on one a tenth its size."""

import shutil
import sys
from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import DEPTHSTORE, Cost, Figure, peer_python, process
from depthstore.simulate import TickMarket, write_tardis_updates
from depthstore.simulate.files import write_days
from depthstore.simulate.tardis import snapshot_rows
from depthstore.times import DAY, midnight

START = date(2025, 1, 30)
SYMBOL = "SYNTHETICBTC"
POLARS = "import sys, polars; polars.read_csv(sys.argv[1]).write_parquet(sys.argv[1] + '.parquet')"
HFTBACKTEST = "import sys; from hftbacktest.data.utils.tardis import convert; convert([sys.argv[1]])"
NAMED = {"exchange": pl.lit("binance-futures"), "symbol": pl.lit(SYMBOL)}


class Case(NamedTuple):
    name: str
    rows: int
    """Of the large input: trades, books or messages."""
    write: Callable[[int, Path], Path]
    peer: str | None = None


def run(work: Path, quick: bool) -> Iterator[Figure]:
    for case in CASES:
        yield from measure(case, work, case.rows // (200 if quick else 1))


def measure(case: Case, work: Path, rows: int) -> Iterator[Figure]:
    small = case.write(rows // 10, work / "small")
    if case.write is tardis_updates:
        ingest(small, work)  # Compiles the kernels.
    tenth = ingest(small, work)
    large = case.write(rows, work / "large")
    ours = ingest(large, work)
    note = f"{large.stat().st_size / 1e6:,.0f} MB; a tenth: {tenth.seconds:.2f} s, {tenth.peak_mb:.0f} MB"
    yield Figure(f"{case.name}, {rows:,} synthetic", ours.seconds, ours.peak_mb, note)
    if case.peer == POLARS:
        peer = process(sys.executable, "-c", POLARS, large)
        note = f"ingest takes {ours.seconds / peer.seconds:.2f} times as long"
        yield Figure("… a bare Polars read and Parquet write", peer.seconds, peer.peak_mb, note)
    elif case.peer == HFTBACKTEST:
        process(peer_python("books"), "-c", HFTBACKTEST, case.write(10, work / "small"))
        peer = process(peer_python("books"), "-c", HFTBACKTEST, large)
        note = f"ingest is {peer.seconds / ours.seconds:.2f} times as fast"
        yield Figure("… hftbacktest's converter, which builds no book", peer.seconds, peer.peak_mb, note)
    for folder in ("small", "large"):
        shutil.rmtree(work / folder)


def ingest(path: Path, work: Path) -> Cost:
    cost = process(*DEPTHSTORE, "ingest", path, "--lake", work / "lake")
    shutil.rmtree(work / "lake")
    return cost


def trades(count: int) -> Iterator[pl.DataFrame]:
    """One day, in pieces."""
    rng = np.random.default_rng(0)
    for ids in np.array_split(np.arange(count), count // 500_000 + 1):
        yield pl.DataFrame(
            {
                "id": ids + 5_000_000_000,
                "ts": (midnight(START) + (ids + rng.random(len(ids))) * (DAY - 10**6) // count).astype(int),
                "buys": rng.random(len(ids)) < 0.5,
                "price": (650_000 + rng.integers(-1, 2, len(ids)).cumsum()) / 10,
                "size": np.ceil(rng.lognormal(3, 2, len(ids))) / 1000,
            }
        ).with_columns(side=pl.when("buys").then(pl.lit("buy")).otherwise(pl.lit("sell")))


def books(count: int, depth: int) -> Iterator[pl.DataFrame]:
    market = TickMarket(length=f"{count * 100}ms", depth=max(depth, 50), changes=20)
    for each in market.runs(depth):
        yield each.messages.select("ts", "published_at").hstack(market.top_levels(each, depth))


def as_csv(frames: Iterator[pl.DataFrame], path: Path) -> Path:
    return write_days(((START, frame) for frame in frames), lambda day: path, header=True)[0]


def as_parquet(frames: Iterator[pl.DataFrame], folder: Path) -> Path:
    path = folder / "exchange=BINANCE_FUTURES" / f"symbol={SYMBOL}-PERP" / "1.parquet"
    pl.concat(frames).write_parquet(path, compression="snappy", mkdir=True)
    return path


def tardis_updates(count: int, folder: Path) -> Path:
    return write_tardis_updates(TickMarket(length=f"{count * 100}ms"), folder)[0]


def tardis_snapshots(count: int, folder: Path) -> Path:
    rows = (snapshot_rows(frame) for frame in books(count, 25))
    return as_csv(
        (frame.select(*(v.alias(k) for k, v in NAMED.items()), pl.all()) for frame in rows),
        folder / "book_snapshot_25.csv",
    )


def tardis_trades(count: int, folder: Path) -> Path:
    columns = {"timestamp": pl.col("ts") // 1000 * 1000, "local_timestamp": pl.col("ts") + 2345}
    columns |= {"id": "id", "side": "side", "price": "price", "amount": "size"}
    return as_csv((frame.select(**NAMED, **columns) for frame in trades(count)), folder / "trades.csv")


def binance_trades(count: int, folder: Path) -> Path:
    columns = {"qty": "size", "quote_qty": (pl.col("price") * pl.col("size")).round(4)}
    columns |= {"time": pl.col("ts") // 1000, "is_buyer_maker": ~pl.col("buys")}
    rows = (frame.select("id", "price", **columns) for frame in trades(count))
    return as_csv(rows, folder / f"{SYMBOL}-trades-{START}.zip")


def bybit_trades(count: int, folder: Path) -> Path:
    columns = {
        "timestamp": (pl.col("ts") // 100 / 10_000).round(4),
        "symbol": pl.lit(SYMBOL),
        "side": pl.col("side").str.to_titlecase(),
        "size": "size",
        "price": "price",
        "tickDirection": pl.lit("ZeroPlusTick"),
        "trdMatchID": pl.format("{}-{}", pl.col("id").hash(1) // 10, pl.col("id").hash(2) // 10**4),
        "grossValue": (pl.col("price") * pl.col("size") * 1e8).round(),
        "homeNotional": "size",
        "foreignNotional": (pl.col("price") * pl.col("size")).round(4),
    }
    return as_csv((frame.select(**columns) for frame in trades(count)), folder / f"{SYMBOL}{START}.csv.gz")


def crypto_lake_books(count: int, folder: Path) -> Path:
    fields = [(side, k, part) for side in ("bid", "ask") for k in range(20) for part in ("price", "size")]
    levels = {f"{side}_{k}_{part}": f"{side}_{part}_{k + 1}" for side, k, part in fields}
    stamps = {"timestamp": pl.col("ts") * 1000, "receipt_timestamp": pl.col("published_at") * 1000}
    return as_parquet((frame.select(**stamps, **levels) for frame in books(count, 20)), folder)


def as_lists(frame: pl.DataFrame) -> pl.DataFrame:
    fields = ("bid_price", "bid_size", "ask_price", "ask_size")
    return frame.select("ts", **{name: pl.concat_list(pl.col(f"^{name}_.*$")) for name in fields})


def list_books(count: int, folder: Path) -> Path:
    return as_parquet(map(as_lists, books(count, 50)), folder)


def long_books(count: int, folder: Path) -> Path:
    def rows(frame: pl.DataFrame) -> pl.DataFrame:
        columns = {part: pl.concat_list(f"bid_{part}", f"ask_{part}") for part in ("price", "size")}
        levels = as_lists(frame).select("ts", **columns).explode("price", "size")
        place = pl.int_range(pl.len()) % 20
        side = pl.when(place < 10).then(pl.lit("bid")).otherwise(pl.lit("ask"))
        return levels.with_columns(side=side, level=place % 10 + 1, **NAMED)

    return as_csv(map(rows, books(count, 10)), folder / "levels.csv")


CASES = (
    Case("Tardis incremental_book_L2 (gzip), messages", 864_000, tardis_updates, HFTBACKTEST),
    Case("Tardis book_snapshot_25 (CSV), books", 864_000, tardis_snapshots, POLARS),
    Case("Tardis trades (CSV), trades", 10_000_000, tardis_trades, POLARS),
    Case("Binance trades (zip), trades", 5_000_000, binance_trades),
    Case("Bybit trades (gzip), trades", 3_000_000, bybit_trades),
    Case("Crypto Lake book (Parquet), books", 864_000, crypto_lake_books),
    Case("List columns, 50 levels (Parquet), books", 400_000, list_books),
    Case("A row a level, 10 levels (CSV), books", 300_000, long_books),
)
