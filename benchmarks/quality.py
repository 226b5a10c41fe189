"""Judging a full day of ticks."""

import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Figure
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake
from depthstore.lake.reconcile import reconcile
from depthstore.quality.derivations import QUALITY
from depthstore.quality.results import TABLES
from depthstore.simulate import (
    TickMarket,
    write_bybit,
    write_bybit_trades,
)


def run(work: Path, quick: bool) -> Iterator[Figure]:
    import_module("depthstore.quality.expectations")
    ticks, lake = TickMarket(length="1m" if quick else "1d"), Lake.create(work / "ticks")
    ingest(lake, write_bybit(ticks, work) + write_bybit_trades(ticks, work), venue="bybit-linear")
    seconds = sorted(_judging(lake) for _ in range(3))[1]
    yield Figure(f"Judge a synthetic day of {_rows(lake.latest())}, after import", seconds)


def _judging(lake: Lake) -> float:
    lake = lake.latest()
    for table in TABLES:
        lake.commit(table, [], list(lake.files(table.name)))
    started = time.perf_counter()
    judged = reconcile(QUALITY, Lake(lake.address))
    seconds = time.perf_counter() - started
    assert judged.done and not judged.problems, judged.problems
    return seconds


def _rows(lake: Lake) -> str:
    return " and ".join(
        f"{sum(each.rows for each in lake.files(name).values()):,} {name}" for name in ("books", "trades")
    )
