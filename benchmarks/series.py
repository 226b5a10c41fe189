"""Ingesting each series, and building each view of one, on a full synthetic day."""

import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import DEPTHSTORE, Figure, process
from depthstore import simulate
from depthstore.lake import Lake
from depthstore.market.series import series_names
from depthstore.times import DAY, MILLISECOND, to_micros

ROOT = Path(__file__).parents[1]
START = to_micros(datetime(2025, 1, 30, tzinfo=UTC))
FORMATS = {
    "Tardis `derivative_ticker`": (simulate.write_tardis_ticker, ["funding", "open_interest"]),
    "Tardis `liquidations`": (simulate.write_tardis_liquidations, ["liquidation_flow"]),
    "Tardis `quotes`": (simulate.write_tardis_quotes, []),
    "Binance `bookTicker`": (simulate.write_binance_book_ticker, []),
    "Binance `fundingRate`": (simulate.write_binance_funding, ["funding"]),
    "Binance `metrics`": (simulate.write_binance_metrics, ["open_interest"]),
    "OKX funding": (simulate.write_okx_funding, []),
}
"""Each with its writer, and the views that are built on it."""
FRAME = """
import sys, polars as pl
from depthstore.ingest.frames import ingest_series
rows = pl.read_parquet(sys.argv[2])
ingest_series(sys.argv[1], "signal", rows, venue="bybit-linear", symbol="SYNTHETICBTC", delay="1s")
"""


def run(work: Path, quick: bool) -> Iterator[Figure]:
    market = simulate.TickMarket(length="2m" if quick else "1d", depth=5, changes=2)
    for number, (name, (write, views)) in enumerate(FORMATS.items()):
        lake = work / f"lake{number}"
        yield _ingest(name, lake, *write(market, work / f"files{number}"))
        for view in views:
            cost = process(sys.executable, "-m", "benchmarks.views", lake, view, cwd=ROOT)
            yield Figure(f"`{view}` on those", cost.seconds, cost.peak_mb, "whole process, with the audit")
    busy = _busy_book_ticker(work, 10_000 if quick else 20_000_000)
    yield _ingest("Binance `bookTicker` at a busy market's pace", work / "busy", busy)
    busy.unlink()
    yield _frame(work, 1_000 if quick else 864_000)


def _ingest(name: str, lake: Path, *files: Path) -> Figure:
    cost = process(*DEPTHSTORE, "ingest", *files, "--lake", lake)
    return Figure(
        f"Ingest a synthetic day of {name}, {_rows(lake)}", cost.seconds, cost.peak_mb, "whole process"
    )


def _busy_book_ticker(work: Path, count: int) -> Path:
    """Plain CSV in two interleaved halves, as in the archives since January 2024."""
    random, path = np.random.default_rng(0), work / "SYNTHETICBTC-bookTicker-2025-01-30.csv"
    ticks = 650_000 + np.cumsum(random.choice([-1, 0, 1], count, p=[0.01, 0.98, 0.01]))
    times = (START + np.sort(random.integers(0, DAY - 10 * MILLISECOND, count))) // MILLISECOND
    columns = {"update_id": np.arange(count)}
    for side, price in (("bid", ticks), ("ask", ticks + 1)):
        columns |= {
            f"best_{side}_price": price / 10,
            f"best_{side}_qty": random.geometric(0.001, count) / 1_000,
        }
    rows = pl.DataFrame(columns | {"transaction_time": times, "event_time": times + 4})
    rows[np.arange(count).reshape(2, -1).T.ravel()].write_csv(path)
    return path


def _frame(work: Path, count: int) -> Figure:
    random, path, lake = np.random.default_rng(1), work / "signal.parquet", work / "own"
    times = pl.Series(START + np.sort(random.integers(0, DAY, count))).cast(pl.Datetime("us", "UTC"))
    pl.DataFrame({"ts": times, **{f"x{n}": random.normal(size=count) for n in range(10)}}).write_parquet(path)
    cost = process(sys.executable, "-c", FRAME, lake, path)
    return Figure(
        f"`ingest_series` of ten columns, {_rows(lake)}", cost.seconds, cost.peak_mb, "whole process"
    )


def _rows(address: Path) -> str:
    lake = Lake(address)
    counts = {name: sum(each.rows for each in lake.files(name).values()) for name in series_names(lake)}
    return " and ".join(f"{count:,} rows of `{name}`" for name, count in counts.items())
