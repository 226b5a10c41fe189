"""Live features on synthetic Bybit top-200 feeds with their trades: a read's delay, 20 feeds, and a whole day."""

import heapq
import json
import resource
import sys
import time
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Figure, process
from depthstore import FeatureStore
from depthstore.feature_store.live.session import Live
from depthstore.lake import Lake
from depthstore.simulate import TickMarket, write_bybit
from depthstore.times import from_micros

FEATURES = ["book_state", "book_flow", "bars_1s", "trade_flow_1s"]
VENUE, MARKET = "bybit-linear", TickMarket()
Lines = Iterator[tuple[int, bytes]]
"""Each with its time in milliseconds."""


def run(work: Path, quick: bool) -> Iterator[Figure]:
    Lake.create(work / "lake")
    write(replace(MARKET, length="1h" if quick else "1d"), work)
    # In a process of its own, so that its peak memory is not the simulator's.
    cost = process(sys.executable, "-m", "benchmarks.live", work, cwd=Path(__file__).parents[1])
    probes = json.loads(cost.output)
    every = np.concatenate([each["seconds"] for each in probes])
    yield Figure(
        "A read of four views after a new message, median", np.median(every), note=f"{len(every):,} reads"
    )
    yield Figure("The same, 99th percentile", np.quantile(every, 0.99))
    for each in probes[:: max(len(probes) // 3, 1)][:3] + probes[1:][-1:]:
        yield Figure(
            f"The median {each['hours']:.1f} hours into the day", np.median(each["seconds"]), each["peak_mb"]
        )
    yield Figure("The whole replay, with a read each minute", cost.seconds, cost.peak_mb)
    seconds = 3 if quick else 10
    for step, name in ((1_000, "every second"), (100, "every 100 ms")):
        used = twenty_feeds(work / f"twenty-{step}", seconds, step)
        yield Figure(
            f"CPU for {seconds} s of 20 feeds, all read {name}",
            used,
            note=f"{used / seconds:.0%} of one core",
        )


def write(market: TickMarket, folder: Path) -> None:
    write_bybit(market, folder / market.symbol)
    frame = (
        '{{"topic":"publicTrade.SYMBOL","type":"snapshot","ts":{},"data":[{{"T":{},"s":"SYMBOL","S":"{}","v":"{}",'
        '"p":"{}","i":"{}"}}]}}'
    )
    ms, side = pl.col("ts") // 1_000, pl.col("side").str.to_titlecase()
    lines = market.true_trades().select(
        pl.format(
            frame.replace("SYMBOL", market.symbol),
            ms,
            ms,
            side,
            "size",
            "price",
            pl.col("trade_id").cast(pl.String).str.zfill(36),
        )
    )
    lines.write_csv(folder / market.symbol / "trades.jsonl", include_header=False, quote_style="never")


def lines_of(folder: Path) -> Lines:
    def timed(line: bytes) -> tuple[int, bytes]:
        start = line.index(b'"ts":') + 5
        return int(line[start : start + 13]), line

    with (
        zipfile.ZipFile(min(folder.glob("*.zip"))) as archive,
        (folder / "trades.jsonl").open("rb") as trades,
    ):
        yield from heapq.merge(map(timed, archive.open(archive.namelist()[0])), map(timed, trades))


def read(live: Live, symbols: list[str], ms: int) -> pl.DataFrame:
    """A frame is available a millisecond after it is published."""
    requests = {
        "venue": [VENUE] * len(symbols),
        "symbol": symbols,
        "ts": [from_micros((ms + 1) * 1_000)] * len(symbols),
    }
    return live.get_features(pl.DataFrame(requests))


def replay_day(work: Path) -> list[dict[str, object]]:
    """A read each minute. Every three hours, from minute 20 on, a read after each of 300 messages is timed."""
    probes, lines = [], lines_of(work / MARKET.symbol)
    with FeatureStore(work / "lake").live(FEATURES, venue=VENUE) as live:
        for minute, (_, own) in enumerate(groupby(lines, lambda each: each[0] // 60_000)):
            seconds = []
            for ms, line in islice(own, 300 if minute % 180 == 20 else 0):
                started = time.perf_counter()
                live.feed(line)
                served = read(live, [MARKET.symbol], ms)
                seconds.append(time.perf_counter() - started)
            for ms, line in own:  # noqa: B007
                live.feed(line)
            read(live, [MARKET.symbol], ms)
            if seconds:
                assert None not in served.select("mid", "ofi_1", "close", "volume").row(0)
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (
                    20 if sys.platform == "darwin" else 10
                )
                probes.append({"hours": minute / 60, "seconds": seconds, "peak_mb": peak})
    return probes


def twenty_feeds(work: Path, seconds: int, step: int) -> float:
    """The CPU seconds of all threads, after 2 s in which the kernels load."""
    markets = [replace(MARKET, symbol=f"SYNTHETIC{n}", seed=n, length=f"{seconds + 2}s") for n in range(20)]
    for market in markets:
        write(market, work)
    lines, symbols = (
        sorted(line for each in markets for line in lines_of(work / each.symbol)),
        [each.symbol for each in markets],
    )
    with FeatureStore(Lake.create(work / "lake").address).live(FEATURES, venue=VENUE) as live:
        for tick, own in groupby(lines, lambda each: each[0] // step):
            if tick * step <= lines[0][0] + 2_000:
                started = time.process_time()
            for _, line in own:
                live.feed(line)
            read(live, symbols, (tick + 1) * step - 1)
    return time.process_time() - started


if __name__ == "__main__":
    print(json.dumps(replay_day(Path(sys.argv[1]))))
