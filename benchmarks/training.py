"""Training sets of a full Bybit day: each label, each sampler, and the memory that a history takes."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure, process
from depthstore import FeatureStore
from depthstore.labels import Markout, PassiveFill, PassiveMarkout, Return, TripleBarrier
from depthstore.sampling import EveryTrade, VolumeBars

ROOT = Path(__file__).parents[1]
MODULE = """
import polars as pl
from depthstore import feature_view

@feature_view(version=1, inputs={"books": ["bid_size_1", "ask_size_1"]})
def wide(books):
    ratio = pl.col("bid_size_1") / pl.col("ask_size_1")
    return books.select("ts", "available_at", **{f"f{k}": (ratio + k).log() for k in range(40)})
"""
LABELS = {
    'Return("1s")': Return("1s"),
    'Return("1s", start="last_book")': Return("1s", start="last_book"),
    'Markout("500ms", latency="5ms", fee_bps=2)': Markout("500ms", latency="5ms", fee_bps=2),
    'TripleBarrier("30m", profit_bps=20, loss_bps=20)': TripleBarrier("30m", profit_bps=20, loss_bps=20),
    'PassiveFill("10s")': PassiveFill("10s"),
    'PassiveMarkout("1s", patience="10s")': PassiveMarkout("1s", patience="10s"),
}
ONE_FEATURE = {"features": ["wide:f0"], "labels": [Return("1s")]}
MILLION_ROWS = {"features": ["wide"], "labels": [Return("1s")], "every": "86ms"}
JOBS = {
    **{
        f"`{text}` every 100 ms": ONE_FEATURE | {"labels": [each], "every": "100ms"}
        for text, each in LABELS.items()
    },
    '`every="1s"`': ONE_FEATURE | {"every": "1s"},
    "`every=EveryTrade()`": ONE_FEATURE | {"every": EveryTrade()},
    "`every=VolumeBars(5)`": ONE_FEATURE | {"every": VolumeBars(5)},
    "`history=1`, 40 features": MILLION_ROWS | {"history": 1},
    "`history=100`, 40 features": MILLION_ROWS | {"history": 100},
    "`history=100` by `iter_training_set`": MILLION_ROWS | {"history": 100, "batch_rows": 100_000},
}


def run(work: Path, quick: bool) -> Iterator[Figure]:
    lake, peaks = _bybit_day(work, quick), {}
    for name, job in JOBS.items():
        cost = process(sys.executable, "-m", __name__, lake, name, cwd=ROOT)
        seconds, rows = cost.output.split()
        note, peaks[job.get("history")] = f"{int(rows):,} rows of a synthetic Bybit day", cost.peak_mb
        if job.get("history") == 100:
            note += f"; {cost.peak_mb / peaks[1]:.2f} times the memory of `history=1`"
        yield Figure(name, float(seconds), cost.peak_mb, note)


def _bybit_day(work: Path, quick: bool) -> str:
    # Imported here, so that they do not count in the memory of the jobs.
    from depthstore.ingest.pipeline import ingest
    from depthstore.lake import Lake
    from depthstore.simulate import TickMarket, write_bybit, write_bybit_trades
    from tests.deriving import derive, judge

    market, folder = TickMarket(length="40m" if quick else "1d"), Path(Lake.create(work / "lake").address)
    (folder / "wide.py").write_text(MODULE)
    (folder / "depthstore.toml").write_text('[features]\nmodules = ["wide.py"]\n')
    lake, files = Lake(folder), write_bybit(market, work) + write_bybit_trades(market, work)
    assert not ingest(lake, files, venue="bybit-linear").failed
    judge(lake)
    derive(lake, "trade_gaps", "wide")
    return lake.address


if __name__ == "__main__":
    store, options, started = FeatureStore(sys.argv[1]), JOBS[sys.argv[2]], time.perf_counter()
    sets = store.iter_training_set(**options) if "batch_rows" in options else [store.training_set(**options)]
    count = sum(len(each.X) for each in sets)
    print(time.perf_counter() - started, count)
