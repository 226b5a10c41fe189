"""How often the liquidity study's verdicts are right on simulated markets, and how often its intervals cover.

It counts, and times nothing. The context and `surviving_share` were chosen on seeds from 1000, which it does not use.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from benchmarks.harness import Figure
from depthstore.models.liquidity.scores import HEADLINE
from tests.models.liquidity.trials import CYCLE, DRIFT, ECHO, NOISE, PLANTED, WANDERING, Trial, covered

MARKETS = {
    "Pure noise": {},
    "Price drift": DRIFT,
    "A daily cycle": CYCLE,
    "Wandering depth": WANDERING,
    "A trade echo": ECHO,
    "Planted effects": PLANTED,
    "Planted effects and wandering depth": PLANTED | WANDERING | {"spread_ticks": NOISE.spread_ticks},
}


def run(work: Path, quick: bool) -> Iterator[Figure]:
    coverages = []
    for number, (name, effects) in enumerate(MARKETS.items()):
        market = replace(NOISE, **effects)
        trials = [Trial(market, 100 * number + seed) for seed in range(2 if quick else 20)]
        cells = pl.concat(trial.cells for trial in trials)
        for model, baseline in HEADLINE:
            step = cells.filter(model=model)
            note = (
                f"of {len(step)} cells, {step['robust'].sum()} robust and {step['admitted'].sum()} admitted; "
                f"mean gain {step['joint_gain'].mean():.3f}"
            )
            yield Figure(f"{name}: {model} over {baseline}", 0, note=note)
        # Where a level drifts, other seeds are other markets, and there is no one true gain.
        if not market.price_drift:
            coverages.append(covered(trials))
            yield _coverage(name, coverages[-1])
    yield _coverage("All without drift", pl.concat(coverages))


def _coverage(name: str, cells: pl.DataFrame) -> Figure:
    shares = ", ".join(f"{each.name} {each.mean():.1%}" for each in cells.drop("model"))
    return Figure(f"{name}: coverage of the 90% intervals", 0, note=f"of {len(cells)} cells, {shares}")
