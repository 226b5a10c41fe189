"""How often the intervals of an event study hold the truth, and how often a planted effect is found."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Figure
from depthstore import FeatureStore
from tests.feature_store.event_study.markets import SERIES, coverage, designs, event_lake, study_of

EFFECT = 2.0
"""About 1.4 standard deviations of one value."""


def run(work: Path, quick: bool) -> Iterator[Figure]:
    days, markets = (112, 1) if quick else (364, 6)
    times = {f"SEED{seed}USDT": designs(days, seed) for seed in range(markets)}
    planted = {symbol: np.concatenate(list(own.values())) for symbol, own in times.items()}
    store = FeatureStore(event_lake(work, days, planted, EFFECT).address)
    for design, events in times["SEED0USDT"].items():
        for level in (0.95, 0.9):
            studies = (study_of(store, symbol, own[design], level=level) for symbol, own in times.items())
            results = [coverage(study, EFFECT) for study in studies]
            shares = (f"{kind} {np.mean([each[kind] for each in results]):.1%}" for kind in results[0])
            what = f"{level:.0%} intervals, {len(events)} events ({design}), {markets * len(SERIES)} synthetic seeds"
            yield Figure(what, 0, note=", ".join(shares))
