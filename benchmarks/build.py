"""`depthstore build` from a synthetic file in a watched folder to audited features, against a bare replay of it."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import DEPTHSTORE, PEERS, Figure, peer_python, process
from benchmarks.ingest import BUSY, DAY, zlib_size
from depthstore.feature_store.registry.declared import built_in_views
from depthstore.simulate import write_bybit, write_okx

FIRST_RELEASE = [
    *("bars_1m", "bars_1s", "book_flow", "book_shape", "book_state", "price_impact", "release_clock"),
    *("smoothed_mid", "trade_flow", "trade_flow_1s", "volatility", "vpin"),
    *("forward_1s", "forward_10s", "forward_1m", "forward_5m"),
]
BY_DEFAULT = [view.definition.name for view in built_in_views().values() if not view.on_request]


def run(work: Path, quick: bool) -> Iterator[Figure]:
    lake, short = work / "lake", replace(DAY, length="1m")
    # Kernels are compiled once for each install, which is not what is timed.
    _build("", lake, write_bybit(short, work / "short")[0], BY_DEFAULT)
    (day,) = write_bybit(short if quick else DAY, work / "bybit")
    peer = process(peer_python("books"), PEERS / "convert.py", "order_book", day)
    yield Figure("A full Bybit day: orjson with order-book, only replaying", peer.seconds, peer.peak_mb)
    for title, views in (("the first release's views", FIRST_RELEASE), ("all default views", BY_DEFAULT)):
        figure = _build(f"... `build` to quality and {title}", lake, day, views)
        size = sum(each.stat().st_size for each in lake.rglob("*") if each.is_file())
        speed, disk = peer.seconds / figure.seconds, size / zlib_size(day)
        note = f"{speed:.1f} times the peer's speed, goal 4; {size / 1e6:.0f} MB, {disk:.2f} of the zip, goal 1.5"
        yield figure._replace(note=f"{figure.note}; {note}")
    yield _build("... with `depth = 200`", lake, day, BY_DEFAULT, depth=200)
    busy = replace(BUSY, length="1m" if quick else "863900s")
    (day,) = write_okx(busy, work / "okx", speed=10)
    yield _build("An OKX day of ten times as many messages, each small", lake, day, BY_DEFAULT)


def _build(title: str, lake: Path, file: Path, views: list[str], depth: int = 20) -> Figure:
    """Into a new lake. The peak is that of the command and its workers together, sampled every 20 ms."""
    shutil.rmtree(lake, ignore_errors=True)
    lake.mkdir()
    venue = 'venue = "bybit-linear"' if file.suffix == ".zip" else ""
    settings = f"depth = {depth}\n[[ingest.sources]]\npath = '{file.parent}'\n{venue}\n"
    (lake / "depthstore.toml").write_text(settings)
    command = [*DEPTHSTORE, "build", "--lake", str(lake), "--select", ",".join(views)]
    started, before, peak = time.perf_counter(), os.times(), 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
        while child.poll() is None:
            peak = max(peak, _resident_mb(child.pid))
            time.sleep(0.02)
        if child.returncode:
            raise RuntimeError(f"{command} failed:\n{child.communicate()[1][-3000:]}")
    seconds, cpu = time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4])
    return Figure(title, seconds, peak or None, f"{cpu:.0f} CPU s")


def _resident_mb(pid: int) -> float:
    """Of a process and all that it started, with the libraries that they share counted once. Only Linux tells."""
    pages = list(_pages(pid))
    own, shared = sum(each for each, _ in pages), max((each for _, each in pages), default=0)
    return (own + shared) * os.sysconf("SC_PAGE_SIZE") / 2**20


def _pages(pid: int) -> Iterator[tuple[int, int]]:
    with suppress(OSError):
        resident, shared = map(int, Path(f"/proc/{pid}/statm").read_text().split()[1:3])
        yield resident - shared, shared
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from _pages(int(child))
