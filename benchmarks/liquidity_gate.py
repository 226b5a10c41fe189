"""How often the liquidity study admits a layer when nothing is planted, and what price drift alone yields.

Each symbol of a simulated market has its own random stream, so each is one independent trial.
"""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.harness import Figure
from depthstore.simulate import MinuteMarket
from tests.models.liquidity.trials import NOTHING, trials


def run(work: Path, quick: bool) -> Iterator[Figure]:
    count, shuffles = (2, 4) if quick else (30, 20)
    cells = trials(work / "nothing", NOTHING, count, shuffles)
    everything = cells.with_columns(model=pl.lit("any layer"), baseline=pl.lit("its baseline"))
    for (model, baseline), part in pl.concat([cells, everything]).group_by(
        "model", "baseline", maintain_order=True
    ):
        note = f"{part['admitted'].sum()} of {len(part)} admitted; {(part['p_value'] <= 0.05).sum()} have p <= 0.05"
        yield Figure(f"Nothing planted, {count} seeds: {model} over {baseline}", 0, note=note)

    drifting = MinuteMarket(months=3 if quick else 12, price_drift=0.15, spread_ticks=0.1, trades_a_minute=0)
    cells = trials(work / "drift", drifting, 1 if quick else 4, shuffles)
    for model, baseline in (("state", "marginal"), ("state", "recent_marginal"), ("tree", "state")):
        part = cells.filter(model=model, baseline=baseline)
        low, high = part["joint_gain"].min(), part["joint_gain"].max()
        note = f"joint gain {low:.3f} to {high:.3f}; {part['admitted'].sum()} of {len(part)} cells admitted"
        yield Figure(f"Price drift alone, a one-tick spread: {model} over {baseline}", 0, note=note)
