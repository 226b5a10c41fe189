"""Each venue, wrapper and archive through `depthstore ingest`, on a large synthetic file and on a tenth of it."""

import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import DEPTHSTORE, PEERS, Cost, Figure, peer_python, process
from depthstore.simulate import TickMarket, write_bybit, write_okx, write_recording
from depthstore.simulate.files import created

OKX_DAY = TickMarket(seed=21, depth=400, changes=12, tick="0.1", lot="0.01")
"""At five times the speed, a day is 1.9 GB unpacked, which is within the range of BTC-USDT-SWAP."""
COINBASE = TickMarket(depth=1000, changes=10)


class Case(NamedTuple):
    name: str
    market: TickMarket
    messages: int
    write: Callable[[TickMarket, Path], list[Path]]
    peer: str | None = None
    options: tuple[str, ...] = ()


def run(work: Path, quick: bool) -> Iterator[Figure]:
    for case in CASES:
        yield from measure(case, work, 2_000 if quick else case.messages)


def measure(case: Case, work: Path, messages: int) -> Iterator[Figure]:
    def written(count: int) -> Path:
        shutil.rmtree(work / "files", ignore_errors=True)
        (path,) = case.write(replace(case.market, length=f"{count * 100}ms"), work / "files")
        return path

    def ingest(path: Path) -> Cost:
        shutil.rmtree(work / "lake", ignore_errors=True)
        return process(*DEPTHSTORE, "ingest", path, "--lake", work / "lake", *case.options)

    tenth = ingest(written(messages // 10))
    ours = ingest(path := written(messages))
    note = f"{path.stat().st_size / 1e6:,.0f} MB; a tenth: {tenth.seconds:.2f} s, {tenth.peak_mb:.0f} MB"
    yield Figure(f"{case.name}, {messages:,} synthetic messages", ours.seconds, ours.peak_mb, note)
    if case.peer:
        peer = process(peer_python("books"), PEERS / "replay.py", case.peer, path)
        yield Figure(
            "... order_book", peer.seconds, peer.peak_mb, f"{peer.seconds / ours.seconds:.1f} times ours"
        )


def bybit_lines(market: TickMarket, folder: Path) -> Iterator[list[bytes]]:
    (path,) = write_bybit(market, folder)
    with zipfile.ZipFile(path) as archive, archive.open(path.stem) as text:
        while lines := text.read(1 << 24) + text.readline():
            yield lines.splitlines()
    path.unlink()


def in_cryptofeeds_wrapper(market: TickMarket, folder: Path) -> list[Path]:
    with created(path := folder / "BYBIT.jsonl.gz") as file:
        for lines in bybit_lines(market, folder):
            for line in lines:
                at, frame = line.partition(b'"ts":')[2][:13], line.replace(b'"', b'\\"')
                file.write(
                    b'{"t":"recv","conn":"ws.1","ts":%b.%b789,"data":"%b"}\n' % (at[:10], at[10:], frame)
                )
    return [path]


def arrays_in_a_tar(market: TickMarket, folder: Path) -> list[Path]:
    path, member = folder / "arrays.tar.gz", folder / "array.json"
    with created(path) as file, tarfile.open(fileobj=file, mode="w") as tar:
        for number, lines in enumerate(bybit_lines(market, folder)):
            member.write_bytes(b"[%b]" % b",".join(lines))
            tar.add(member, f"{number}.json")
    member.unlink()
    return [path]


def recording(venue: str) -> Callable[[TickMarket, Path], list[Path]]:
    return partial(write_recording, venue=venue)


BYBIT = ("--venue", "bybit-linear")
CASES = (
    Case("OKX archive, a day", OKX_DAY, 4_319_000, partial(write_okx, speed=5), "okx_archive"),
    Case(
        "Bybit in cryptofeed's wrapper", TickMarket(), 400_000, in_cryptofeeds_wrapper, "wrapped_bybit", BYBIT
    ),
    Case("Bybit as JSON arrays in a tar", TickMarket(), 150_000, arrays_in_a_tar, None, BYBIT),
    Case("OKX with checksums", replace(OKX_DAY, changes=30), 250_000, recording("okx"), "okx"),
    Case("Kraken v1", TickMarket(depth=25, changes=8), 500_000, recording("kraken-v1"), "kraken_v1"),
    Case("Kraken v2", TickMarket(depth=25, changes=8), 300_000, recording("kraken-v2")),
    Case("Coinbase", COINBASE, 200_000, recording("coinbase"), "coinbase"),
    Case("Hyperliquid", TickMarket(), 170_000, recording("hyperliquid")),
)
