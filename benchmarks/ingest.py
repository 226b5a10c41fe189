"""The goals of `depthstore ingest`, each as a ratio of two figures from one run. Inputs are synthetic."""

import shutil
import sys
import zipfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness import DEPTHSTORE, PEERS, Cost, Figure, peer_python, process
from benchmarks.recordings import COINBASE, OKX_DAY
from depthstore.lake import Lake
from depthstore.simulate import TickMarket, write_bybit, write_okx, write_recording

DAY = TickMarket(seed=11, length="86390s")
BYBIT = ("--venue", "bybit-linear")
INFLATE = """
import sys
from pathlib import Path
from depthstore.ingest.parsing.source_file import SourceFile
buffer = bytearray(4 << 20)
with SourceFile(Path(sys.argv[1])).open() as stream:
    while stream.readinto(buffer):
        pass
"""
BUSY = replace(OKX_DAY, depth=25, changes=1)
"""Small messages, so that ten times a Bybit day's count of them is quick to make."""
_INPUTS = {
    "busy": (partial(write_okx, speed=10), BUSY, 8_639_000),
    "okx": (partial(write_okx, speed=5), OKX_DAY, 2_160_000),
    "bybit": (write_bybit, DAY, 863_900),
    "coinbase": (partial(write_recording, venue="coinbase"), COINBASE, 863_900),
}


def run(work: Path, quick: bool) -> Iterator[Figure]:
    paths, lake = _written(work, quick), work / "lake"

    def peer(script: str, kind: str, name: str, ours: Cost, goal: int) -> Figure:
        cost = process(peer_python("books"), PEERS / script, kind, paths[name])
        note = f"{cost.seconds / ours.seconds:.1f} times ours; goal {goal}"
        return Figure("... orjson with order-book", cost.seconds, cost.peak_mb, note)

    day = ingest(paths["bybit"], lake, *BYBIT, repeats=3)
    yield Figure("Bybit, a full day", day.seconds, day.peak_mb)
    yield peer("convert.py", "order_book", "bybit", day, 12)
    limit = process(sys.executable, "-c", INFLATE, paths["bybit"])
    note = f"ours takes {day.seconds / limit.seconds:.1f} times as long; goal 2"
    yield Figure("... only inflating it", limit.seconds, limit.peak_mb, note)
    yield from _on_disk(lake, zlib_size(paths["bybit"]))

    for label, cost in {
        "That day at `depth = 200`": ingest(paths["bybit"], lake, *BYBIT, depth=200),
        "OKX, a day of ten times as many messages, each small": ingest(paths["busy"], lake),
    }.items():
        note = f"{cost.peak_mb / day.peak_mb:.2f} times the full day's memory; goal under 1,000 MB"
        yield Figure(label, cost.seconds, cost.peak_mb, note)

    ours = ingest(paths["okx"], lake)
    yield Figure("OKX archive, half a day", ours.seconds, ours.peak_mb)
    yield peer("replay.py", "okx_archive", "okx", ours, 5)
    ours = ingest(paths["coinbase"], lake)
    yield Figure("Coinbase recording, a day", ours.seconds, ours.peak_mb)
    yield peer("replay.py", "coinbase", "coinbase", ours, 2)


def ingest(path: Path, lake: Path, *options: str, repeats: int = 1, depth: int | None = None) -> Cost:
    """The median of runs, each into a new lake."""
    costs = []
    for _ in range(repeats):
        shutil.rmtree(lake, ignore_errors=True)
        if depth:
            Lake.create(lake).storage.put("depthstore.toml", f"depth = {depth}\n".encode())
        costs.append(process(*DEPTHSTORE, "ingest", path, "--lake", lake, *options))
    return sorted(costs)[repeats // 2]


def _written(work: Path, quick: bool) -> dict[str, Path]:
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        writing = {
            name: pool.submit(write, replace(market, length=f"{600 if quick else messages}00ms"), work / name)
            for name, (write, market, messages) in _INPUTS.items()
        }
        return {name: each.result()[0] for name, each in writing.items()}


def _on_disk(lake: Path, zip_size: float) -> Iterator[Figure]:
    """The benchmark `build` adds the features."""
    for label, folder in {
        "`book_updates`": lake / "book_updates",
        "`books`": lake / "books",
        "the lake": lake,
    }.items():
        size = sum(each.stat().st_size for each in folder.rglob("*") if each.is_file())
        yield Figure(
            f"... {label} on disk", 0, None, f"{size / 1e6:.0f} MB, {size / zip_size:.2f} of the zip"
        )


def zlib_size(path: Path) -> float:
    """As a vendor would zip it, since the simulator packs faster and less tightly. A sample gives the ratio."""
    with zipfile.ZipFile(path) as archive, archive.open(member := archive.infolist()[0]) as text:
        sample = text.read(32 << 20)
    return member.file_size * len(zlib.compress(sample)) / len(sample)
