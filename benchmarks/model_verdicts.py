"""How often a model beats its baseline on noise and on a planted effect, and how often its interval holds the truth."""

from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from benchmarks.harness import Figure
from depthstore import FeatureStore, load_model
from depthstore.lake import Lake
from tests.feature_store.lakes import VENUE
from tests.models.custom.markets import EDGE, books, build, with_books, with_models

DATES = [date(2025, 1, 27) + timedelta(days=n) for n in range(15)]
LEAN_VARIANCE = 2 * 9**2 / 12
"""Of the difference of two sizes that are uniform from 1 to 10."""


def run(work: Path, quick: bool) -> Iterator[Figure]:
    seeds = range(2 if quick else 40)
    for name, effect in (("pure noise", 0.0), ("a planted effect", 0.15)):
        lake = with_models(Lake.create(work / name / "lake"), EDGE)
        for seed in seeds:
            lake = with_books(lake, books(DATES, seed + 1_000 * bool(effect), effect, f"SEED{seed}USDT"))
        build(lake)
        scores, held = FeatureStore(lake.address).sql("from model_scores where month is null"), []
        for row in scores.iter_rows(named=True):
            truth = _expected_gain(lake, row["symbol"], effect)
            held.append(row["gain_low"] <= truth <= row["gain_high"])
        note = (
            f"beats the baseline {scores['beats_baseline'].sum()} times; the 95% interval holds {sum(held)}"
        )
        yield Figure(f"Ridge on {name}, 10 test days, {len(seeds)} synthetic seeds", 0, note=note)


def _expected_gain(lake: Lake, symbol: str, effect: float) -> float:
    """That of the fitted fold on endless data, where the label is `effect` times the feature, plus noise."""
    fold = load_model(lake, "edge", VENUE, symbol)
    slope, intercept = fold.estimator.coef_[0], fold.estimator.intercept_
    baseline = effect**2 * LEAN_VARIANCE + np.square(fold.details["baseline"][0])
    return float(baseline - (effect - slope) ** 2 * LEAN_VARIANCE - intercept**2)
