"""`depthstore ingest` of other update streams beside more peers, and the book at an instant. Inputs are synthetic."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from benchmarks.harness import DEPTHSTORE, PEERS, Cost, Figure, median_seconds, peer_python, process
from benchmarks.ingest import BYBIT, DAY, ingest
from depthstore import FeatureStore
from depthstore.simulate import TickMarket, write_binance, write_bybit

TENTH = replace(DAY, seed=12, length="8640s")
OTHERS = {
    "top 500": replace(TENTH, depth=500, changes=120),
    "top 50": replace(TENTH, depth=50, changes=15),
    "cheap coin, long sizes": replace(
        TENTH, price=0.012345, tick="0.000001", lot="100", typical_lots=900_000
    ),
    "quiet": replace(TENTH, changes=3, activity=0.3),
}


def run(work: Path, quick: bool) -> Iterator[Figure]:
    day, tenth = (replace(each, length="60s") if quick else each for each in (DAY, TENTH))
    lake = work / "lake"

    def bybit(path: Path, repeats: int = 3) -> Cost:
        return ingest(path, lake, *BYBIT, repeats=repeats)

    def peer(name: str, path: Path, ours: Cost, label: str) -> Figure:
        cost = process(peer_python("books"), PEERS / "convert.py", name, path)
        return Figure(label, cost.seconds, cost.peak_mb, f"{cost.seconds / ours.seconds:.1f} times ours")

    (path,) = write_bybit(tenth, work / "tenth")
    ours = bybit(path)
    yield Figure("Bybit, a tenth of a day", ours.seconds, ours.peak_mb)
    for name in ("order_book", "hftbacktest", "nautilus"):
        yield peer(name, path, ours, f"... {name}")

    (path,) = write_bybit(day, work / "day")
    ours = bybit(path)
    yield Figure("Bybit, a full day", ours.seconds, ours.peak_mb, f"{path.stat().st_size / 1e6:.0f} MB zip")
    yield from _instants(lake, day, quick)

    if not quick:
        write_bybit(replace(day, length="10d"), work / "days")
        ten = bybit(work / "days", repeats=1)
        yield Figure(
            "Bybit, ten full days", ten.seconds, ten.peak_mb, f"{ten.seconds / ours.seconds:.1f} times one"
        )
        shutil.rmtree(work / "days")
        for number, (label, market) in enumerate(OTHERS.items()):
            (path,) = write_bybit(market, work / str(number))
            ours = bybit(path)
            yield Figure(f"Bybit, a tenth of a day, {label}", ours.seconds, ours.peak_mb)
            yield peer("order_book", path, ours, "... order_book")

    (path,) = write_binance(tenth if quick else replace(day, length="6h"), work / "binance")
    ours = ingest(path, lake, repeats=3)
    yield Figure("Binance USD-M recording, 6 hours", ours.seconds, ours.peak_mb)
    yield peer("hftbacktest_binance", path, ours, "... hftbacktest")
    real = Path(__file__).parents[2] / "shared" / "data" / "binance" / "usdm_btcusdt_20240719.gz"
    if real.exists():
        ours = ingest(real, lake, repeats=3)
        yield Figure("Binance USD-M, a real 5 minutes", ours.seconds, ours.peak_mb)
        yield peer("hftbacktest_binance", real, ours, "... hftbacktest")


def _instants(lake: Path, market: TickMarket, quick: bool) -> Iterator[Figure]:
    store, start = FeatureStore(lake), datetime(2025, 1, 30, tzinfo=UTC)
    instrument, span = ("bybit-linear", market.symbol), 50 if quick else 86_000
    times = (start + timedelta(seconds=1 + 7_919 * n % span) for n in count())
    for depth in (20, None):
        seconds = median_seconds(lambda: store.book(*instrument, at=next(times), depth=depth), 21)  # noqa: B023
        yield Figure(f"`store.book` at an instant, {depth or 'all'} levels", seconds)
    grid = {"start": start, "end": start + timedelta(hours=1), "every": "100ms", "depth": 40, "wide": True}
    yield Figure(
        "`store.book`, an hour at 100 ms, 40 levels", median_seconds(lambda: store.book(*instrument, **grid))
    )
    cost = process(*DEPTHSTORE, "book", *instrument, "--at", next(times).isoformat(), "--lake", lake)
    yield Figure("`depthstore book`, all levels", cost.seconds, cost.peak_mb)
