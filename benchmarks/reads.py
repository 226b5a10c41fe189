"""Reading a full synthetic Bybit day back: features at scattered times, and every level change to a file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from benchmarks.harness import DEPTHSTORE, Figure, median_seconds, process
from depthstore import FeatureStore
from depthstore.lake import Lake
from depthstore.simulate import TickMarket, write_bybit


def run(work: Path, quick: bool) -> Iterator[Figure]:
    market, address = TickMarket(seed=11, length="60s" if quick else "86390s"), work / "lake"
    process(*DEPTHSTORE, "ingest", *write_bybit(market, work), "--venue", "bybit-linear", "--lake", address)
    process(*DEPTHSTORE, "build", "--select", "book_shape", "--lake", address)
    yield from _scattered(Lake(address), market.symbol)
    output = work / "updates.parquet"
    cost = process(*DEPTHSTORE, "sql", "from book_updates", "--output", output, "--lake", address)
    rows = pl.scan_parquet(output).select(pl.len()).collect().item()
    yield Figure("`sql --output` of `book_updates` to Parquet", *cost[:2], f"{rows:,} rows")


def _scattered(lake: Lake, symbol: str) -> Iterator[Figure]:
    rows = pl.scan_parquet(lake.uris(lake.files("features.book_shape_v1").values()))
    names = [name for name, kind in rows.collect_schema().items() if kind == pl.Float64][:20]
    at = rows.select("available_at").collect().to_series().to_physical()
    times = pl.Series(np.random.default_rng(0).integers(at[0], at[-1], 100_000)).cast(
        pl.Datetime("us", "UTC")
    )
    requests = pl.select(venue=pl.lit("bybit-linear"), symbol=pl.lit(symbol), ts=times)

    def by_hand() -> pl.DataFrame:
        features = rows.select("available_at", *names).set_sorted("available_at")
        in_order = requests.lazy().with_row_index().sort("ts")
        return in_order.join_asof(features, left_on="ts", right_on="available_at").sort("index").collect()

    def ours() -> pl.DataFrame:
        return FeatureStore(lake.address).get_features(requests, [f"book_shape:{name}" for name in names])

    def our_sql() -> pl.DataFrame:
        calls = ", ".join(f"feature('book_shape:{name}', venue, symbol, ts) as {name}" for name in names)
        return FeatureStore(lake.address).sql(f"select *, {calls} from requests", requests=requests)

    theirs = median_seconds(by_hand, 9)
    yield Figure("100,000 unsorted requests for 20 features, answered in their order: Polars by hand", theirs)
    for name, read in {"`get_features`": ours, "`feature()` in our SQL": our_sql}.items():
        assert_frame_equal(read().select(names), by_hand().select(names))
        seconds = median_seconds(read, 9)
        yield Figure(f"... {name}", seconds, note=f"{seconds / theirs:.2f} times as long")
