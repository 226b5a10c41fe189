"""A user's model and an event study, on minute books and on a dense stream."""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.harness import DEPTHSTORE, Figure, median_seconds, process
from depthstore import FeatureStore
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Lake
from depthstore.simulate import MinuteMarket, TickMarket, write_bybit, write_calendar, write_crypto_lake_books
from tests.deriving import derive, give_verdicts
from tests.minute_lake import with_settings

ROOT = Path(__file__).parents[1]
SMALL = MinuteMarket(symbols=("SYNTHETICBTC",), months=2, trades_a_minute=0.1, persistence=0.9)
_MODEL = """
from lightgbm import LGBMRegressor
from depthstore import model
from depthstore.labels import Return

@model(version=1, features=["book_state"], label=Return("{horizon}", unit="bps"), every="{every}", train="90d")
def edge():
    return LGBMRegressor(verbose=-1)
"""


def run(work: Path, quick: bool) -> Iterator[Figure]:
    for market in [SMALL] if quick else [SMALL, replace(SMALL, months=12)]:
        lake, size = (
            _minute_lake(work / str(market.months), market),
            f"{market.months} months of minute books",
        )
        yield _model(lake, size, "1m", "1m")
        store = FeatureStore(lake.address)
        yield _study(store, size, None, ["book_state:rel_spread"], importance="high", every="1m")
        yield _study(store, size, None, ["book_state"], every="10s")
    cost = process(
        *DEPTHSTORE,
        "events",
        "--feature",
        "book_state:rel_spread",
        "--plot",
        work / "a.png",
        "--lake",
        lake.address,
    )
    yield Figure(
        f"`depthstore events` on all releases, with a plot, {size}",
        cost.seconds,
        cost.peak_mb,
        "whole process",
    )

    hours = 0.1 if quick else 12
    start = datetime(2025, 2, 1, tzinfo=UTC) - timedelta(hours=hours)
    ticks = TickMarket(
        start=start.isoformat(), length=f"{2 * hours}h", depth=20, changes=4, imbalance_signal=0.6
    )
    lake, size = Lake.create(work / "ticks"), f"{2 * hours:g} hours of 100 ms books"
    ingest(lake, write_bybit(ticks, work), venue="bybit-linear")
    yield _model(give_verdicts(lake), size, "500ms", "100ms")
    times = [start + timedelta(hours=2 * hours * n / 1_000) for n in range(1_000)]
    yield _study(
        FeatureStore(lake.address),
        size,
        times,
        ["book_state:rel_spread"],
        window=("-30s", "30s"),
        every="100ms",
    )


def _minute_lake(work: Path, market: MinuteMarket) -> Lake:
    lake = Lake.create(work / "lake")
    ingest(lake, [*write_crypto_lake_books(market, work), *write_calendar(market, work)])
    return give_verdicts(lake)


def _model(lake: Lake, size: str, horizon: str, every: str) -> Figure:
    derive(lake, "book_state")
    Path(lake.address, "models.py").write_text(_MODEL.format(horizon=horizon, every=every))
    lake = with_settings(lake, '[features]\nmodules = ["models.py"]\n')
    cost = process(sys.executable, "-m", __name__, lake.address, cwd=ROOT)
    folds = (
        FeatureStore(lake.address)
        .sql("select count(*), sum(rows), sum(fit_seconds) from edge_folds_v1")
        .row(0)
    )
    note = f"one process; {folds[0]} folds on {folds[1]:,} rows; LightGBM's fits took {folds[2]:.1f} s; {cost.output}"
    return Figure(
        f"Fit, predict and score every {every}, {size} (synthetic)", cost.seconds, cost.peak_mb, note
    )


def _study(store: FeatureStore, size: str, events: object, features: list[str], **options: object) -> Figure:
    study = store.event_study(events, features, **options)
    seconds = median_seconds(lambda: store.event_study(events, features, **options), 1)
    return Figure(f"Event study, {size} (synthetic)", seconds, note=repr(study).splitlines()[0])


if __name__ == "__main__":
    steps = []
    for name in ("edge_folds", "edge", "model_predictions", "model_scores"):
        started = time.perf_counter()
        derive(Lake(sys.argv[1]), name)
        steps.append(f"{name} {time.perf_counter() - started:.1f} s")
    print(", ".join(steps), end="")
