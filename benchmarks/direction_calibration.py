"""How often the direction study gives a verdict on markets whose truth is known, and how often its intervals cover.

The intervals were chosen on seeds below 10,000, which it does not use.
"""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.harness import Figure
from tests.models.coverage import share
from tests.models.direction.calibration import MARKETS, coverage, studied, verdicts

# Intervals within days claim nothing about other days. So in the case that gets them, the days are alike. Its seeds
# are cheap and its intervals depend much on the first models, so it is run several times.
TWO_DAYS = {"days": 1, "days_before": 1, "variation": 0}
CASES = [*((market, market, {}) for market in MARKETS), *[("two like days", "planted", TWO_DAYS)] * 4]


def run(work: Path, quick: bool) -> Iterator[Figure]:
    covered = []
    for number, (name, market, shape) in enumerate(CASES):
        first = 10_000 + 100 * number
        lake = studied(work / str(number), market, range(first, first + (3 if quick else 20)), **shape)
        scores = lake.scan("direction_scores").filter(sample="all").collect()
        for (model,), own in sorted(scores.partition_by("model", as_dict=True).items()):
            found = verdicts(own)
            if cells := found.pop("cells"):
                shares = "; ".join(f"{key} {each:.1%}" for key, each in found.items() if each is not None)
                yield Figure(f"{name}: {model}", 0, note=f"of {cells} cells: {shares}")
        deciles = coverage(lake.scan("direction_markouts").collect(), market, "decile")
        intervals = [coverage(scores, market), deciles.with_columns(pl.col("score") + " by decile")]
        covered += [each.with_columns(market=pl.lit(name)) for each in intervals]
    for (score,), rows in pl.concat(covered).partition_by("score", as_dict=True).items():
        for column in ("market", "interval_basis"):
            parts = rows.partition_by(column, as_dict=True).items()
            shares = "; ".join(f"{name} {share(own, pl.col('holds'), 'symbol')}" for (name,), own in parts)
            yield Figure(f"95% intervals of {score} that cover, by {column}", 0, note=shares)
