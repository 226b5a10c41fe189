"""How often the direction study gives a verdict on markets whose truth is known, and how often its intervals cover."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.harness import Figure
from tests.models.direction.calibration import MARKETS, coverage, studied, verdicts

# Intervals within days claim nothing about other days. So in the case that gets them, the days are alike.
TWO_DAYS = {"days": 1, "days_before": 1, "variation": 0}
CASES = [*((market, market, {}) for market in MARKETS), ("planted, two like days", "planted", TWO_DAYS)]


def run(work: Path, quick: bool) -> Iterator[Figure]:
    seeds, covered = range(1_000, 1_003 if quick else 1_020), []
    for number, (name, market, shape) in enumerate(CASES):
        lake = studied(work / str(number), market, seeds, **shape)
        scores = lake.scan("direction_scores").filter(sample="all").collect()
        for (model,), own in sorted(scores.partition_by("model", as_dict=True).items()):
            found = verdicts(own)
            if cells := found.pop("cells"):
                shares = "; ".join(f"{key} {share:.1%}" for key, share in found.items() if share is not None)
                yield Figure(f"{name}: {model}", 0, note=f"of {cells} cells: {shares}")
        deciles = coverage(lake.scan("direction_markouts").collect(), market, "decile")
        intervals = [coverage(scores, market), deciles.with_columns(pl.col("score") + " by decile")]
        covered += [each.with_columns(market=pl.lit(name)) for each in intervals]
    everything = pl.concat(covered)
    for (score,), rows in sorted(everything.partition_by("score", as_dict=True).items()):
        by_basis = sorted(rows.partition_by("interval_basis", as_dict=True).items())
        shares = "; ".join(f"{basis} {_share(own)}" for (basis,), own in by_basis)
        yield Figure(f"95% intervals of {score} that cover", 0, note=f"all {_share(rows)}; {shares}")
    for (name,), rows in everything.partition_by("market", as_dict=True).items():
        yield Figure(f"95% intervals that cover: {name}", 0, note=_share(rows))


def _share(rows: pl.DataFrame) -> str:
    return f"{rows['holds'].sum() / rows.height:.1%} of {rows.height:,}"
