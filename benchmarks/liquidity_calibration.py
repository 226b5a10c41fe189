"""How often the liquidity study's verdicts are right on simulated markets, and how often its intervals cover.

It counts, and times nothing. The context, `surviving_share` and the planted sizes were chosen on other seeds than
the two sets that it uses, one for the verdicts and one for the intervals.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from benchmarks.harness import Figure
from depthstore.models.liquidity.scores import ALL, HEADLINE
from tests.models.coverage import share
from tests.models.liquidity.trials import (
    CYCLE,
    DRIFT,
    ECHO,
    HOLDS,
    NOISE,
    PLANTED,
    WANDERING,
    Trial,
    intervals,
)

MARKETS = {
    "Pure noise": {},
    "Price drift": DRIFT,
    "A daily cycle": CYCLE,
    "Wandering depth": WANDERING,
    "A trade echo": ECHO,
    "Planted effects": PLANTED,
}
_WHOLE = pl.col("regime") == ALL


def run(work: Path, quick: bool) -> Iterator[Figure]:
    coverages = []
    for number, (name, effects) in enumerate(MARKETS.items()):
        market = replace(NOISE, **effects)
        seeds = range(100 * number, 100 * number + (4 if quick else 20))
        cells = pl.concat(Trial(market, seed).cells for seed in seeds)
        for model, baseline in HEADLINE:
            yield _verdicts(f"{name}: {model} over {baseline}", cells.filter(model=model))
        trials = [Trial(market, 10_000 + seed) for seed in seeds]
        found = intervals(trials, drifting=bool(market.price_drift))
        coverages.append(found)
        yield _coverage(name, found.filter(_WHOLE))
        yield _coverage(f"{name}, own windows alone", found.filter(_WHOLE, own=True))
    pooled = pl.concat(coverages)
    for model, _ in HEADLINE:
        yield _coverage(f"All markets, {model}", pooled.filter(_WHOLE, model=model))
    yield _coverage("All markets, own windows alone", pooled.filter(_WHOLE, own=True))
    yield _coverage("All markets, cells of one earlier state", pooled.filter(~_WHOLE))


def _verdicts(name: str, cells: pl.DataFrame) -> Figure:
    whole, parts = cells.filter(_WHOLE), cells.filter(~_WHOLE)
    note = (
        f"of {len(whole)} cells, {whole['robust'].sum()} robust and {whole['admitted'].sum()} admitted; "
        f"mean gain {whole['joint_gain'].mean():.3f}; "
        f"of {len(parts)} cells of one earlier state, {parts['robust'].sum()} robust"
    )
    return Figure(name, 0, note=note)


def _coverage(name: str, cells: pl.DataFrame) -> Figure:
    related = ["seed"] if cells["own"].all() else ["seed", "sample"]
    shares = ", ".join(f"{each} {share(cells, holds, *related)}" for each, holds in HOLDS.items())
    return Figure(f"{name}: coverage of the 90% intervals", 0, note=f"of {len(cells):,} cells, {shares}")
