"""Building the built-in views: a full Bybit day, and a month of aggTrades."""

import sys
import time
from collections.abc import Iterator
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Figure, process
from depthstore.feature_store.registry.declared import built_in_views
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake
from depthstore.simulate import (
    TickMarket,
    write_bybit,
    write_bybit_trades,
)
from depthstore.times import DAY, midnight
from tests.deriving import derive, judge, named

ALL_VIEWS = ",".join(view.definition.name for view in built_in_views().values())
ROOT = Path(__file__).parents[1]


def run(work: Path, quick: bool) -> Iterator[Figure]:
    yield from _bybit_day(work / "ticks", quick)
    yield from _month_of_trades(work / "trades", quick)


def _bybit_day(work: Path, quick: bool) -> Iterator[Figure]:
    market = TickMarket(length="1m" if quick else "1d")
    lake = _judged(work, write_bybit(market, work) + write_bybit_trades(market, work), "bybit-linear")
    cost = process(sys.executable, "-m", __name__, lake.address, ALL_VIEWS, cwd=ROOT)
    what = f"All built-in views of a synthetic Bybit day, {_rows(lake, 'books')} and {_rows(lake, 'trades')}"
    stored = sum(each.size for name in lake.table_names() for each in Lake(lake.address).files(name).values())
    yield Figure(
        what, cost.seconds, cost.peak_mb, f"whole process, with the audit; the lake has {stored / 1e6:.0f} MB"
    )


def _month_of_trades(work: Path, quick: bool) -> Iterator[Figure]:
    random, (days, count), files = np.random.default_rng(0), (2, 20_000) if quick else (31, 1_613_000), []
    work.mkdir(parents=True)
    for number in range(days):
        day, ids = date(2025, 1, 1 + number), number * count + np.arange(count)
        columns = {
            "agg_trade_id": ids,
            "price": (650_000 + np.cumsum(random.integers(-1, 2, count))) / 10,
            "quantity": random.geometric(0.01, count) / 1_000,
            "first_trade_id": ids,
            "last_trade_id": ids,
            "transact_time": (midnight(day) + np.sort(random.integers(0, DAY - 2_000, count))) // 1_000,
            "is_buyer_maker": random.random(count) < 0.5,
        }
        files.append(work / f"SYNTHETICBTC-aggTrades-{day}.csv")
        pl.DataFrame(columns).write_csv(files[-1])
    lake = _judged(work, files, "binance-usdm")
    for file in files:
        file.unlink()
    cost = process(sys.executable, "-m", __name__, lake.address, "trade_flow", cwd=ROOT)
    what = f"`trade_flow` of a synthetic month of aggTrades, {_rows(lake, 'trades')}"
    yield Figure(what, cost.seconds, cost.peak_mb, "whole process, with the audit")


def _judged(work: Path, files: list[Path], venue: str | None) -> Lake:
    lake = Lake.create(work / "lake")
    assert not ingest(lake, files, venue=venue).failed
    judge(lake)
    return lake.latest()


def _rows(lake: Lake, table: str) -> str:
    return f"{sum(each.rows for each in lake.files(table).values()):,} {table}"


if __name__ == "__main__":
    opened = Lake(sys.argv[1])
    for view in named(opened, *sys.argv[2].split(",")):
        started = time.perf_counter()
        derive(opened, view.name)
        print(f"{view}: {time.perf_counter() - started:.2f} s")
