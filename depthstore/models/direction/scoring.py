"""From stored predictions to scores and markouts."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from depthstore.lake import Lake
from depthstore.models.direction import metrics
from depthstore.models.direction.labels import CLASSES, NAMES
from depthstore.models.direction.settings import BASELINE, DirectionSettings
from depthstore.models.direction.tables import ARM, FIT, MARKOUTS, MODELS, PREDICTIONS, SCORES, Study
from depthstore.times import MILLISECOND

FEWEST_TEST_ROWS = 30
Row = dict[str, Any]


class HeldOut(NamedTuple):
    """One model's predictions for test rows."""

    ts: np.ndarray
    complete: np.ndarray
    label: np.ndarray
    """NaN for an unchanged mid in the binary task."""
    decile: np.ndarray
    markout_bps: np.ndarray
    spread_bps: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "HeldOut":
        rows = rows.with_columns(pl.col("ts").cast(pl.Int64), pl.col(pl.Float32).cast(pl.Float64))
        columns = (rows[name].to_numpy() for name in cls._fields[:-1])
        return cls._make([*columns, rows.select("p_down", "p_flat", "p_up").to_numpy()])

    def take(self, chosen: np.ndarray) -> "HeldOut":
        return HeldOut(*(column[chosen] for column in self))


def score_study(lake: Lake, study: Study, settings: DirectionSettings) -> dict[str, list[Row]]:
    fitted = lake.scan(MODELS, [study]).select(*ARM, *FIT, "entry_latency_ms").collect()
    arms = {
        tuple(row[name] for name in ARM): row | {"fee_bps": settings.fee_bps} for row in fitted.to_dicts()
    }
    file = lake.parquet(lake.files(PREDICTIONS.name)[study])
    rows: dict[str, list[Row]] = {SCORES.name: [], MARKOUTS.name: []}
    for group in range(file.num_row_groups):
        cell = pl.DataFrame(file.read_row_group(group))
        for (test_set,), tested in cell.partition_by("test_set", as_dict=True).items():
            models = tested.partition_by("model", as_dict=True)
            baseline = HeldOut.of(models[BASELINE,])
            for predictions in models.values():
                arm = arms[tuple(predictions[name][0] for name in ARM)] | {"test_set": test_set}
                held = HeldOut.of(predictions)
                rows[SCORES.name] += sample_scores(arm, held, baseline, settings.seed)
                rows[MARKOUTS.name] += decile_markouts(arm, held, settings.seed)
    return rows


def sample_scores(arm: Row, held: HeldOut, baseline: HeldOut, seed: int) -> Iterator[Row]:
    """Score one fitted model on all rows, and on those whose book has every level that it reads."""
    scores = _scores(arm, held, baseline, seed)
    yield arm | scores | {"sample": "all"}
    if not held.complete.all():
        scores = _scores(arm, held.take(held.complete), baseline.take(held.complete), seed)
    yield arm | scores | {"sample": "complete"}


def decile_markouts(arm: Row, held: HeldOut, seed: int) -> Iterator[Row]:
    bootstrap = metrics.BlockBootstrap(held.ts, arm["horizon_ms"] * MILLISECOND, seed)
    for decile in np.unique(held.decile):
        rows = held.decile == decile
        yield arm | {"decile": decile, "n": rows.sum()} | _markouts(held, arm["fee_bps"], bootstrap, rows)


def _scores(arm: Row, held: HeldOut, baseline: HeldOut, seed: int) -> Row:
    labelled = ~np.isnan(held.label)
    labels, horizon = held.label[labelled].astype(int), arm["horizon_ms"] * MILLISECOND
    counts = {f"n_{NAMES[label]}": np.count_nonzero(labels == label) for label in CLASSES[arm["task"]]}
    row: Row = counts | {"n": len(labels), "markout_n": len(held.ts)}
    if len(held.ts) >= FEWEST_TEST_ROWS:
        row |= _markouts(held, arm["fee_bps"], metrics.BlockBootstrap(held.ts, horizon, seed))
        row["unchanged_share"] = 1 - labelled.mean() if arm["task"] == "binary" else None
    if len(labels) < FEWEST_TEST_ROWS:
        return row | {
            "note": f"Too little data: {len(labels)} labelled rows, and a score needs {FEWEST_TEST_ROWS}."
        }
    if len(labels) in counts.values():
        return row | {"note": f"One class only: every labelled row is {NAMES[labels[0]]}."}
    bootstrap = metrics.BlockBootstrap(held.ts[labelled], horizon, seed)
    if bootstrap.blocks < metrics.FEWEST_BLOCKS:
        note = f"Too little data: the rows fill {bootstrap.blocks} blocks, and a score needs {metrics.FEWEST_BLOCKS}."
        return row | {"blocks": bootstrap.blocks, "note": note}
    probabilities = held.probabilities[labelled]
    row |= metrics.classification_scores(labels, probabilities, bootstrap) | {"blocks": bootstrap.blocks}
    if arm["model"] != BASELINE:
        row |= metrics.paired_scores(labels, probabilities, baseline.probabilities[labelled], bootstrap)
    return row


def _markouts(
    held: HeldOut, fee_bps: float, bootstrap: metrics.BlockBootstrap, rows: np.ndarray | None = None
) -> Row:
    """The position is opened and closed as a taker, so it pays two half spreads and two fees."""
    chosen = slice(None) if rows is None else rows
    gross, spread = held.markout_bps[chosen].mean(), held.spread_bps[chosen].mean()
    low, high = bootstrap.interval(bootstrap.means(held.markout_bps, rows), rows)
    return {
        "markout_gross_bps": gross,
        "markout_gross_bps_low": low,
        "markout_gross_bps_high": high,
        "markout_net_spread_bps": gross - spread,
        "markout_net_bps": gross - spread - 2 * fee_bps,
    }
