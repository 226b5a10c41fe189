"""Every shuffle null of the liquidity study at the article's size. It is the longest benchmark by far."""

from collections.abc import Iterator
from pathlib import Path

from joblib import cpu_count

from benchmarks.harness import Figure
from benchmarks.liquidity import ARTICLE_SIZE, QUICK, seconds_of
from benchmarks.minute_lake import minute_lake
from depthstore.features.events.measures import update_measures
from depthstore.models.liquidity import study
from depthstore.models.liquidity.provenance import Plan, months_of


def run(work: Path, quick: bool) -> Iterator[Figure]:
    shuffles = 2 if quick else 64
    lake = minute_lake(work, QUICK if quick else ARTICLE_SIZE, f"[liquidity]\nshuffles = {shuffles}\n")
    update_measures(lake, lambda month: True)
    months = sorted(months_of(Plan(lake).folds))
    seconds = seconds_of(lambda: [study.update_nulls(lake, month) for month in months])
    yield Figure(
        f"All nulls of {len(months) - 1} folds, {shuffles} shuffles",
        seconds,
        note=f"{cpu_count()} cores, synthetic",
    )
