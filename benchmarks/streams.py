"""`depthstore ingest` of update streams, as a whole process, beside peers that do less. Inputs are synthetic."""

import json
import shutil
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from benchmarks.harness import DEPTHSTORE, PEERS, Cost, Figure, median_seconds, peer_python, process
from depthstore import FeatureStore
from depthstore.lake import Lake
from depthstore.simulate import TickMarket, write_binance, write_bybit

INFLATE = """
import sys
from pathlib import Path
from depthstore.ingest.parsing.source_file import SourceFile
buffer = bytearray(4 << 20)
with SourceFile(Path(sys.argv[1])).open() as stream:
    while stream.readinto(buffer):
        pass
"""
DAY = TickMarket(seed=11, length="86390s")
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

    def ingest(path: Path, *options: str, repeats: int = 3) -> Cost:
        costs = []
        for _ in range(repeats):
            shutil.rmtree(lake, ignore_errors=True)
            costs.append(process(*DEPTHSTORE, "ingest", path, "--lake", lake, *options))
        return sorted(costs)[repeats // 2]

    def bybit(path: Path, repeats: int = 3) -> Cost:
        return ingest(path, "--venue", "bybit-linear", repeats=repeats)

    def peer(name: str, path: Path, ours: Cost, label: str) -> Figure:
        cost = process(peer_python("books"), PEERS / "convert.py", name, path)
        return Figure(label, cost.seconds, cost.peak_mb, f"{cost.seconds / ours.seconds:.1f} times ours")

    (path,) = write_bybit(tenth, work / "tenth")
    ours = bybit(path)
    yield Figure("Bybit, a tenth of a day", ours.seconds, ours.peak_mb)
    for name in ("order_book", "hftbacktest", "nautilus"):
        yield peer(name, path, ours, f"... {name}")
    updates = sum(each.size for each in Lake(lake).files("book_updates").values())
    yield Figure(
        "... book_updates on disk", 0, None, f"{updates / _vendor_zip_size(path, work):.2f} of a zlib zip"
    )

    (path,) = write_bybit(day, work / "day")
    ours = bybit(path, repeats=5)
    yield Figure("Bybit, a full day", ours.seconds, ours.peak_mb, f"{path.stat().st_size / 1e6:.0f} MB zip")
    yield peer("order_book", path, ours, "... order_book")
    limit = process(sys.executable, "-c", INFLATE, path)
    yield Figure(
        "... only inflating it", limit.seconds, limit.peak_mb, f"{limit.seconds / ours.seconds:.0%} of ours"
    )
    yield from _instants(lake, day, quick)
    yield _through_build(path, work / "assets")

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
    ours = ingest(path)
    yield Figure("Binance USD-M recording, 6 hours", ours.seconds, ours.peak_mb)
    yield peer("hftbacktest_binance", path, ours, "... hftbacktest")
    real = Path(__file__).parents[2] / "shared" / "data" / "binance" / "usdm_btcusdt_20240719.gz"
    if real.exists():
        ours = ingest(real)
        yield Figure("Binance USD-M, a real 5 minutes", ours.seconds, ours.peak_mb)
        yield peer("hftbacktest_binance", real, ours, "... hftbacktest")


def _through_build(path: Path, lake: Path) -> Figure:
    """As in the UI, the file is read once to register it, and again to build its month."""
    settings = f'[[ingest.sources]]\npath = {json.dumps(str(path))}\nvenue = "bybit-linear"\n'
    Lake.create(lake).storage.put("depthstore.toml", settings.encode())
    cost = process(*DEPTHSTORE, "build", "--select=books", "--lake", lake)
    assert Lake(lake).files("books")
    return Figure("That day from a source folder, through `depthstore build`", cost.seconds, cost.peak_mb)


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


def _vendor_zip_size(path: Path, work: Path) -> int:
    """The simulator deflates at zlib's fastest level, which packs less tightly than a vendor's zip."""
    with (
        zipfile.ZipFile(path) as source,
        zipfile.ZipFile(work / "vendor.zip", "w", zipfile.ZIP_DEFLATED) as target,
    ):
        target.writestr("day.data", source.read(source.namelist()[0]))
    return (work / "vendor.zip").stat().st_size
