"""Judging a full day of ticks and 41 months of minute snapshots, and `status` on those months."""

import time
from collections.abc import Iterator
from datetime import date
from importlib import import_module
from itertools import groupby
from pathlib import Path

from benchmarks.harness import DEPTHSTORE, Figure, process
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake
from depthstore.lake.verdicts import Verdicts
from depthstore.quality.judge import judge
from depthstore.quality.results import TABLES
from depthstore.simulate import (
    MinuteMarket,
    TickMarket,
    write_bybit,
    write_bybit_trades,
    write_crypto_lake_books,
    write_crypto_lake_trades,
)
from depthstore.times import Month


def run(work: Path, quick: bool) -> Iterator[Figure]:
    import_module("depthstore.quality.expectations")
    ticks, lake = TickMarket(length="1m" if quick else "1d"), Lake.create(work / "ticks")
    ingest(lake, write_bybit(ticks, work) + write_bybit_trades(ticks, work), venue="bybit-linear")
    seconds = sorted(_judging(lake) for _ in range(3))[1]
    yield Figure(f"Judge a synthetic day of {_rows(lake)}, after import", seconds)

    minutes, lake = (
        MinuteMarket(start=date(2022, 1, 1), months=1 if quick else 41),
        Lake.create(work / "minutes"),
    )
    ingest(lake, write_crypto_lake_books(minutes, work) + write_crypto_lake_trades(minutes, work))
    days = f"{len(lake.files('books')):,} synthetic instrument-days"
    yield Figure(f"Judge {days} a month at a time, after import", _judging(lake), note=_rows(lake))
    for command in ("status", "check"):
        cost = process(*DEPTHSTORE, command, "--lake", lake.address)
        yield Figure(f"`depthstore {command}` on those days, already judged", cost.seconds, cost.peak_mb)


def _judging(lake: Lake) -> float:
    for table in TABLES:
        lake.commit(table, [], list(lake.files(table.name)))
    days = sorted(Verdicts(lake).days(), key=lambda day: day.date)
    started = time.perf_counter()
    for _, month in groupby(days, key=lambda day: Month.of(day.date)):
        judge(Lake(lake.address), month)
    seconds = time.perf_counter() - started
    lake.refresh()
    return seconds


def _rows(lake: Lake) -> str:
    return " and ".join(
        f"{sum(each.rows for each in lake.files(name).values()):,} {name}" for name in ("books", "trades")
    )
