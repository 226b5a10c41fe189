"""The direction study on a synthetic Bybit market: a million rows at five levels, and the default grid."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import DEPTHSTORE, Cost, Figure, process
from depthstore.feature_store.read.features import FeatureReader
from depthstore.lake import Lake
from depthstore.models.direction.dataset import read_dataset
from depthstore.models.direction.settings import DirectionSettings
from depthstore.simulate import TickMarket, write_bybit

# The article's run: a million rows that are split 80/20, and a last day.
MILLION = """
rows_a_month = 1_200_000
inputs = ["book"]
smoothers = ["savgol_edge"]
tasks = ["binary"]
horizons_ms = [1000]
depths = [5]
histories = [1, 10]
"""


def run(work: Path, quick: bool) -> Iterator[Figure]:
    start, length = ("2025-01-28T23:55:00Z", "8m") if quick else ("2025-01-28T20:00:00Z", "34h")
    # The mid moves within a second in about three rows of four, as in the article.
    market = TickMarket(start=start, length=length, imbalance_signal=0.3)
    folder = work / "lake"
    files = write_bybit(market, work / "files")
    process(*DEPTHSTORE, "ingest", *files, "--venue", "bybit-linear", "--lake", folder)
    process(*DEPTHSTORE, "build", "--select", "held_back", "--lake", folder)

    cost = _build(folder, MILLION)
    lake = Lake(folder)
    rows = lake.scan("direction_samples").collect()["n"][:3].sum()
    yield Figure(
        f"direction: {rows:,} rows, four arms in each fold, whole build",
        cost.seconds,
        cost.peak_mb,
        "under 4 GB",
    )
    for fit in lake.scan("direction_models").collect().to_dicts():
        yield Figure(
            f"direction: train {fit['model']}, 5 levels, T = {fit['history']}",
            fit["train_seconds"],
            note=f"{fit['train_down'] + fit['train_up']:,} rows with a move; one-row forward pass "
            f"{fit['forward_latency_us']:.0f} us; the article: 71 to 553 s on a laptop",
        )

    cost = _build(folder, "rounds = 5" if quick else "")
    yield Figure(f"direction: default grid on {length} of books, whole build", cost.seconds, cost.peak_mb)

    # The rows of a month are capped, so more days add reading and a fit each week.
    lake = Lake(folder)
    day, stored = max(lake.files("books").items(), key=lambda item: item[1].rows)
    share = DirectionSettings(rows_a_month=DirectionSettings().rows_a_month // 30)
    for _ in range(2):
        started = time.perf_counter()
        read_dataset(FeatureReader(lake), [], [day], share, [])
        seconds = time.perf_counter() - started
    yield Figure(
        f"direction: read a thirtieth of a month's rows from {stored.rows:,} books",
        seconds,
        note="a month reads its own days and those of the month before",
    )


def _build(folder: Path, settings: str) -> Cost:
    (folder / "depthstore.toml").write_text(f"[direction]\n{settings}")
    return process(*DEPTHSTORE, "build", "--select", "direction_scores", "--lake", folder)
