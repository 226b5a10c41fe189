"""100,000 requests on 2 million rows of 20 features, against DuckDB, Polars and Feast on the same rows."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from benchmarks.harness import PEERS, Figure, median_seconds, peer_python, process
from depthstore import FeatureStore
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake
from depthstore.orchestration.build import build
from depthstore.times import SECOND, midnight

VENUE, SYMBOL = "bybit-linear", "SYNTHETICBTC"
NAMES = [f"f{k}" for k in range(20)]
FEAST_SECONDS = 75.0
MODULE = """
import polars as pl
from depthstore import feature_view

@feature_view(version=1, inputs={"books": ["bid_size_1", "ask_size_1"]})
def wide(books):
    ratio = pl.col("bid_size_1") / pl.col("ask_size_1")
    return books.select("ts", "available_at", **{f"f{k}": (ratio + k).log() for k in range(20)})
"""


def run(work: Path, quick: bool) -> Iterator[Figure]:
    rows, asked = (40_000, 2_000) if quick else (2_000_000, 100_000)
    random, start = np.random.default_rng(0), midnight(date(2025, 1, 1))
    lake = _lake(work, start + SECOND * np.arange(rows), random)
    files = lake.uris(lake.files("features.wide_v1").values())
    times = pl.Series(start + SECOND + random.choice(SECOND * (rows - 1), asked, replace=False))
    requests = pl.select(venue=pl.lit(VENUE), symbol=pl.lit(SYMBOL), ts=times.cast(pl.Datetime("us", "UTC")))

    def ours() -> pl.DataFrame:
        return FeatureStore(lake.address).get_features(requests, ["wide"])

    def our_sql() -> pl.DataFrame:
        calls = ", ".join(f"feature('wide:{name}', venue, symbol, ts) as {name}" for name in NAMES)
        return FeatureStore(lake.address).sql(f"select *, {calls} from requests", requests=requests)

    def duckdb_asof() -> pl.DataFrame:
        with duckdb.connect() as connection:
            connection.register("requests", requests.to_arrow())
            join = "from requests r asof left join read_parquet($files) f on r.ts >= f.available_at"
            return connection.sql(f"select r.*, {', '.join(NAMES)} {join}", params={"files": files}).pl()

    def polars_asof() -> pl.DataFrame:
        features = pl.scan_parquet(files).select("available_at", *NAMES).set_sorted("available_at")
        joined = requests.lazy().sort("ts").join_asof(features, left_on="ts", right_on="available_at")
        return joined.collect()

    expected, seconds = ours().sort("ts").select(NAMES), median_seconds(ours)
    what = f"{asked:,} requests on {rows:,} synthetic rows of 20 features"
    yield Figure(f"`get_features`, {what}", seconds, note="a new FeatureStore each time")
    others = {
        "`feature()` in our SQL": our_sql,
        "DuckDB `ASOF JOIN`": duckdb_asof,
        "Polars `join_asof`": polars_asof,
    }
    for name, join in others.items():
        assert_frame_equal(join().sort("ts").select(NAMES), expected)
        theirs = median_seconds(join, 3)
        yield Figure(f"The same with {name}", theirs, note=f"{theirs / seconds:.1f} times as long")
    if not quick:
        lake.scan("features.wide_v1").select("symbol", "available_at", *NAMES).sink_parquet(
            work / "rows.parquet"
        )
        requests.write_parquet(work / "requests.parquet")
        cost = process(peer_python("feast"), PEERS / "feast_join.py", work, FEAST_SECONDS, *NAMES, cwd=work)
        theirs, note = FEAST_SECONDS, "stopped unfinished, so over "
        if (work / "answer.parquet").exists():
            assert_frame_equal(
                pl.read_parquet(work / "answer.parquet").sort("event_timestamp").select(NAMES), expected
            )
            theirs, note = float(cost.output.split()[-1]), ""
        yield Figure(
            "The same with Feast on DuckDB",
            theirs,
            cost.peak_mb,
            f"{note}{theirs / seconds:.0f} times as long",
        )


def _lake(work: Path, times: np.ndarray, random: np.random.Generator) -> Lake:
    sizes = {f"{side}_size_1": random.uniform(0.1, 10, len(times)) for side in ("bid", "ask")}
    bid = 65_000.0 + np.cumsum(random.integers(-1, 2, len(times)))
    pl.DataFrame({"timestamp": times, "bid_price_1": bid, "ask_price_1": bid + 1, **sizes}).write_parquet(
        work / "books.parquet"
    )
    folder = Path(Lake.create(work / "lake").address)
    (folder / "views.py").write_text(MODULE)
    (folder / "depthstore.toml").write_text('[features]\nmodules = ["views.py"]\n')
    lake = Lake(folder)
    assert not ingest(lake, [work / "books.parquet"], venue=VENUE, symbol=SYMBOL).failed
    assert not (problems := build(lake, select=["wide"]).problems), problems
    return Lake(folder)
