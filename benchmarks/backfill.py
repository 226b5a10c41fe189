"""Years of synthetic minute snapshots, from vendor files through features and event windows."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from statistics import median

from benchmarks.harness import DEPTHSTORE, Figure, process
from depthstore.feature_store.registry import declared_views
from depthstore.lake import Lake
from depthstore.simulate import (
    MinuteMarket,
    write_calendar,
    write_crypto_lake_books,
    write_crypto_lake_trades,
)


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


def _stored(lake: Lake) -> str:
    lake.refresh()
    size = sum(stored.size for name in lake.table_names() for stored in lake.files(name).values())
    return f"the lake then holds {size / 1e6:,.0f} MB"
