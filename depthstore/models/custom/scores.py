"""Each model's gain over its baseline, with an interval from blocks of days."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from depthstore.feature_store.build.folds import label_definition
from depthstore.feature_store.read.features import FeatureReader
from depthstore.feature_store.registry.model_tables import MODEL_PREDICTIONS
from depthstore.intervals import block_interval
from depthstore.lake import Key, Lake
from depthstore.times import DAY

LEVEL = 0.95
_ENOUGH_WEEKS = 8
_LABELS_A_BLOCK = 10
"""A block is at least so many horizons long, so that few labels reach into the next."""


def scores(lake: Lake) -> Iterator[dict[str, Any]]:
    """The rows of `model_scores`. Only one day's predictions are in memory at a time."""
    reader = FeatureReader(lake)
    files = lake.files(MODEL_PREDICTIONS.name)
    for (venue, symbol, name, version), keys in groupby(files, lambda key: key[:4]):
        parts = [_day(lake, key) for key in keys if files[key].rows]
        if not parts or (days := pl.concat(parts).filter(pl.col("n") > 0)).is_empty():
            continue
        model = reader.versions.get(f"{name}@{version}")
        horizon = label_definition(reader.plan, model).horizon or 0
        classifies = len(reader.resolve(str(model))) > 1
        about = {"model": name, "version": version, "venue": venue, "symbol": symbol}
        months = days.with_columns(month=pl.col("date").dt.strftime("%Y-%m")).partition_by(
            "month", as_dict=True
        )
        for (month,), own in [((None,), days), *months.items()]:
            yield about | {"month": month} | _score(own, horizon, classifies)


def _day(lake: Lake, key: Key) -> pl.DataFrame:
    rows = lake.scan(MODEL_PREDICTIONS, [key]).drop_nulls("label")
    return rows.select(
        pl.col("loss", "baseline_loss").mean(),
        date=pl.lit(key[-1]),
        n=pl.len(),
        accuracy=(pl.col("prediction") == pl.col("label")).mean(),
        baseline_accuracy=(pl.col("baseline") == pl.col("label")).mean(),
    ).collect()


def _score(days: pl.DataFrame, horizon: int, classifies: bool) -> dict[str, Any]:
    counts, numbers = days["n"].to_numpy().astype(int), days["date"].to_physical().to_numpy()
    names = ["loss", "baseline_loss", *(["accuracy", "baseline_accuracy"] if classifies else [])]
    means = {name: float(np.average(days[name].to_numpy(), weights=counts)) for name in names}
    # Volatile days come in runs, so weeks are the safer blocks once there are enough of them.
    length = max(7 if len(days) >= 7 * _ENOUGH_WEEKS else 1, -(-_LABELS_A_BLOCK * horizon // DAY))
    blocks, gains = (numbers - numbers[0]) // length, (days["baseline_loss"] - days["loss"]).to_numpy()
    interval, gain = (
        block_interval(gains, blocks, LEVEL, counts=counts),
        means["baseline_loss"] - means["loss"],
    )
    return means | {
        "metric": "brier" if classifies else "squared_error",
        "n": int(counts.sum()),
        "blocks": len(np.unique(blocks)),
        "block_days": length,
        "gain": gain,
        "gain_low": interval.low,
        "gain_high": interval.high,
        "skill": gain / means["baseline_loss"] if means["baseline_loss"] else None,
        "beats_baseline": None if interval.low is None else interval.above_zero,
    }
