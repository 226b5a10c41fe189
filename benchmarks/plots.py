"""`depthstore plot` as a whole process, and the picture of a month in the Dagster UI. Inputs are synthetic."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import DEPTHSTORE, Figure, median_seconds, process
from benchmarks.ingest import DAY
from depthstore.lake import Lake
from depthstore.plots.thumbnail import month_picture
from depthstore.simulate import TickMarket, write_bybit, write_bybit_trades
from depthstore.times import Month

QUIET_MONTH = replace(DAY, start="2025-01-01", length="30d", changes=10, activity=0.01)


def run(work: Path, quick: bool) -> Iterator[Figure]:
    def ingested(name: str, market: TickMarket) -> Path:
        market = replace(market, length="1h", changes=1, activity=0.05) if quick else market
        for write in (write_bybit, write_bybit_trades):
            write(market, work / f"{name}-files")
        process(
            *DEPTHSTORE, "ingest", work / f"{name}-files", "--venue", "bybit-linear", "--lake", work / name
        )
        return work / name

    def plot(label: str, lake: Path, *options: str, repeats: int = 1) -> Figure:
        command = (*DEPTHSTORE, "plot", "bybit-linear", DAY.symbol, "--lake", lake, *options)
        cost = sorted(process(*command, cwd=work) for _ in range(repeats))[repeats // 2]
        return Figure(label, cost.seconds, cost.peak_mb)

    def small_picture(label: str, lake: Path) -> Figure:
        return Figure(label, median_seconds(lambda: month_picture(Lake(lake), Month(2025, 1)), 1))

    day, month = ingested("day", DAY), ingested("month", QUIET_MONTH)
    yield plot("A whole day of Bybit, 200 levels, with trades", day, repeats=3)
    yield plot("Its ladder at an instant", day, "--at", "2025-01-30T00:04")
    yield plot("One day of a quiet market", month, "--from", "2025-01-01", "--to", "2025-01-02")
    yield plot("Thirty days of it", month, "--from", "2025-01-01", "--to", "2025-01-31")
    yield small_picture("The Dagster picture of the whole day", day)
    yield small_picture("The Dagster picture of the thirty days", month)
