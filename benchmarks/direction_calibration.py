"""How often the direction study gives a verdict on markets whose truth is known, and how often its intervals cover."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.harness import Figure
from tests.models.direction.calibration import MARKETS, coverage, studied, verdicts

# Intervals within days claim nothing about other days. So in the case that gets them, the days are alike.
TWO_DAYS = {"days": 2, "days_before": 0, "variation": 0}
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
    for key in ("score", "test_set", "interval_basis", "market"):
        for (name,), rows in sorted(pl.concat(covered).partition_by(key, as_dict=True).items()):
            share = rows["holds"].sum() / rows.height
            yield Figure(f"95% intervals, {key} {name}", 0, note=f"{share:.1%} of {rows.height:,} cover")
