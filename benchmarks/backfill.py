"""Years of synthetic minute snapshots, from vendor files through features and event windows."""

from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

from benchmarks.harness import DEPTHSTORE, Figure, median_seconds, process
from depthstore import FeatureStore
from depthstore.feature_store.registry.declared import declared_views
from depthstore.lake import Lake
from depthstore.simulate import (
    MinuteMarket,
    write_calendar,
    write_crypto_lake_books,
    write_crypto_lake_trades,
)
from depthstore.times import DAY, midnight


def run(work: Path, quick: bool) -> Iterator[Figure]:
    market = MinuteMarket(start=date(2022, 1, 1), months=2 if quick else 41)
    for write in (write_crypto_lake_books, write_crypto_lake_trades, write_calendar):
        write(market, work / "files")
    lake = Lake.create(work / "lake")
    views = sorted({view.definition.name for view in declared_views(lake).values()})
    select = f"--select={','.join([*views, 'event_outcomes'])}"
    size = f"{market.months} months, {len(market.symbols)} symbols"

    ingest = process(*DEPTHSTORE, "ingest", work / "files", "--lake", lake.address)
    yield Figure(f"`ingest` of minute books and trades, {size}", *ingest[:2], _stored(lake))
    build = process(*DEPTHSTORE, "build", select, "--lake", lake.address)
    yield Figure("`build` of quality, all views and event windows", *build[:2], _stored(lake))
    lake = lake.latest()
    days = len(lake.files("features.book_state_v1"))
    assert days == len(market.dates) * len(market.symbols) and lake.files("labels.event_outcomes")
    yield Figure("The whole backfill", ingest.seconds + build.seconds, note=f"{days:,} instrument-days")

    commands = {
        "`build` with nothing to do": ("build", select, "--lake", lake.address),
        "`status`": ("status", "--lake", lake.address),
        '`sql "select 1"`': ("sql", "select 1", "--lake", lake.address),
        "`gc` with nothing to delete": ("gc", "--lake", lake.address),
        "`--help`": ("--help",),
    }
    for name, arguments in commands.items():
        costs = [process(*DEPTHSTORE, *arguments) for _ in range(3)]
        assert arguments[0] != "build" or "up to date" in costs[0].output, costs[0].output
        yield Figure(name, median(cost.seconds for cost in costs), costs[0].peak_mb, "median of 3")
    yield from _a_week_of_requests(lake, market, market.start + timedelta(days=9 if quick else 500))


def _a_week_of_requests(lake: Lake, market: MinuteMarket, first: date) -> Iterator[Figure]:
    random = np.random.default_rng(0)
    times = pl.Series(midnight(first) + random.integers(0, 7 * DAY, 1_000)).cast(pl.Datetime("us", "UTC"))
    symbols = pl.Series(random.choice(market.symbols, 1_000))
    requests = pl.select(venue=pl.lit("binance-usdm"), symbol=symbols, ts=times)
    features, store = ["book_state", "trade_flow"], FeatureStore(lake.address)
    assert store.get_features(requests, features)["mid"].null_count() == 0
    what = "`get_features` of two views for 1,000 requests inside one week"
    yield Figure(what, median_seconds(lambda: store.get_features(requests, features)), note="warm")
    anew = median_seconds(lambda: FeatureStore(lake.address).get_features(requests, features))
    yield Figure("The same with a new FeatureStore each time", anew)


def _stored(lake: Lake) -> str:
    lake = lake.latest()
    size = sum(stored.size for name in lake.table_names() for stored in lake.files(name).values())
    return f"the lake then holds {size / 1e6:,.0f} MB"
