"""Each thing that users do, through each interface, at one and ten times the size. No code was tuned to this market."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import duckdb
import polars as pl

from benchmarks.harness import DEPTHSTORE, Figure, process
from depthstore import FeatureStore
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.labels import Markout
from depthstore.simulate import TickMarket, write_binance

MARKET = TickMarket(
    "SYNTHETICSOL",
    seed=91,
    start="2025-03-11T07:13:00Z",
    depth=80,
    changes=25,
    price=143.21,
    tick="0.01",
    lot="0.1",
)
WHERE = ("binance-usdm", MARKET.symbol)
VIEWS = ["book_state", "book_flow", "bars_1s", "trade_flow_1s"]
BACKFILL = """
import sys
import dagster as dg
from depthstore.orchestration import build_definitions
definitions, instance = build_definitions(sys.argv[1]), dg.DagsterInstance.local_temp(sys.argv[2])
instance.add_dynamic_partitions("months", ["2025-03"])
definitions.resolve_job_def("build").execute_in_process(instance=instance, partition_key="2025-03")
"""


def run(work: Path, quick: bool) -> Iterator[Figure]:
    minutes = 1 if quick else 30
    small, large = (dict(_timed(work / str(times), minutes * times)) for times in (1, 10))
    for what, (seconds, peak_mb) in large.items():
        note = f"{small[what][0]:.3g} s on a tenth, so {seconds / small[what][0]:.1f} times as long"
        yield Figure(what, seconds, peak_mb, note)


def _timed(work: Path, minutes: int) -> Iterator[tuple[str, tuple[float, float | None]]]:
    (path,) = write_binance(replace(MARKET, length=f"{minutes}m"), work / "files")
    lake, output = work / "lake", work / "output"

    def command(*arguments: object) -> tuple[float, float]:
        return process(*DEPTHSTORE, *arguments, "--lake", lake)[:2]

    yield "Command: `ingest`", command("ingest", path)
    shutil.copytree(lake, work / "for-dagster")
    yield "Command: `build`, with the studies", command("build")
    backfill = process(sys.executable, "-c", BACKFILL, work / "for-dagster", work)
    yield "Dagster: a backfill's run of the same", backfill[:2]
    for arguments in (["status"], ["check"], ["report"]):
        yield f"Command: `{arguments[0]}`", command(*arguments)
    yield "Command: `plot`", command("plot", *WHERE, "--output", output.with_suffix(".png"))
    yield "Command: `export`", command("export", *WHERE, "--format", "hftbacktest", "--output", output)
    query = "from features.book_state"
    yield "Command: `sql` of a view to CSV", command("sql", query, "--output", output.with_suffix(".csv"))

    store = FeatureStore(lake)
    asked = store.sql("select venue, symbol, available_at as ts from trades")
    middle = asked["ts"][asked.height // 2]
    yield "Command: `book`", command("book", *WHERE, "--at", middle.isoformat())
    with duckdb.connect(lake / "catalog.duckdb", read_only=True) as client:
        client.register("asked", asked)
        calls = {
            "Python: `get_features` of four views at each trade": lambda: store.get_features(asked, VIEWS),
            "SQL: `feature()` at each trade": lambda: store.sql(
                "select feature('book_state:mid', venue, symbol, ts) from asked", asked=asked
            ),
            "Another client: a view's macro at each trade": lambda: client.sql(
                "from features.book_state(asked)"
            ).to_arrow_table(),
            "Python: a training set every 100 ms": lambda: store.training_set(
                VIEWS, [Markout("1s")], every="100ms"
            ),
            "Python: `book` at each trade": lambda: store.book(*WHERE, asked["ts"], depth=20, wide=True),
            "Python: `event_study` of every 500th trade": lambda: store.event_study(
                asked["ts"][::500], ["book_state"], window=("-10s", "10s"), every="1s"
            ),
        }
        for what, call in calls.items():
            call()
            yield what, _seconds(call)
    (later,) = write_binance(
        replace(MARKET, start="2025-03-12T07:13:00Z", length=f"{minutes}m"), work / "live"
    )
    yield "Live: such a recording, with a read for each 64 kB", _seconds(lambda: _live(store, later))


def _live(store: FeatureStore, path: Path) -> None:
    with store.live(VIEWS) as live, SourceFile(path).open() as lines:
        while block := lines.readlines(1 << 16):
            live.feed(b"".join(block))
            live.get_features(pl.DataFrame({"venue": WHERE[0], "symbol": WHERE[1], "ts": [live.fed_until]}))


def _seconds(call: Callable[[], object]) -> tuple[float, None]:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started, None
