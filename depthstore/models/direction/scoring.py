"""From stored predictions to scores, verdicts, each day's score and markouts."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from depthstore.lake import Lake
from depthstore.models.direction import intervals, metrics
from depthstore.models.direction.labels import CLASSES, NAMES
from depthstore.models.direction.metrics import HeldOut, Mean
from depthstore.models.direction.settings import BASELINE, DirectionSettings
from depthstore.models.direction.tables import (
    ARM,
    DAY_SCORES,
    FOLDS,
    LATER_MONTH,
    MARKOUTS,
    PREDICTIONS,
    SCORED,
    SCORES,
    WALK_FORWARD,
    Study,
)
from depthstore.times import DAY, MILLISECOND, day_of

FEWEST_TEST_ROWS = 30
Row = dict[str, Any]
_BOUNDS = {"accuracy": "ci", "balanced_accuracy": "balanced_ci"}
"""The start of the names of an interval's columns, where that is not the score's own name."""


def score_study(lake: Lake, study: Study, settings: DirectionSettings) -> dict[str, list[Row]]:
    fees = {"fee_bps": settings.fee_bps, "maker_fee_bps": settings.maker_fee_bps}
    fitted = lake.scan(FOLDS, [study]).collect().to_dicts()
    folds = {tuple(row[name] for name in ("fold", *ARM)): row | fees for row in fitted}
    file = lake.parquet(lake.files(PREDICTIONS.name)[study])
    rows: dict[str, list[Row]] = {table.name: [] for table in SCORED}
    for group in range(file.num_row_groups):
        parts = (
            pl.DataFrame(file.read_row_group(group))
            .sort("ts")
            .partition_by("test_set", "model", as_dict=True)
        )
        held = {key: HeldOut.of(part, parts[key[0], BASELINE]) for key, part in parts.items()}
        for (test_set, model), part in parts.items():
            arm = folds[part.select("fold", *ARM).row(-1)] | {"test_set": test_set}
            own = held[test_set, model]
            longer = held.get((WALK_FORWARD, model), own)
            rows[SCORES.name] += sample_scores(arm, own, longer)
            rows[MARKOUTS.name] += decile_markouts(arm, own, longer)
            rows[DAY_SCORES.name] += day_scores(arm, own) if test_set in (WALK_FORWARD, LATER_MONTH) else ()
    return rows


def sample_scores(arm: Row, held: HeldOut, walk_forward: HeldOut) -> Iterator[Row]:
    """Score one arm on all rows, and on those whose books have every level that it reads."""
    scores = _scores(arm, held, walk_forward)
    yield arm | scores | {"sample": "all"}
    if not (held.complete.all() and walk_forward.complete.all()):
        scores = _scores(arm, held.take(held.complete), walk_forward.take(walk_forward.complete))
    yield arm | scores | {"sample": "complete"}


def decile_markouts(arm: Row, held: HeldOut, walk_forward: HeldOut) -> Iterator[Row]:
    for decile in np.unique(held.decile):
        own, longer = (each.take(each.decile == decile) for each in (held, walk_forward))
        means = metrics.markout_means(own)
        bounds = _bounds(arm, means, metrics.markout_means(longer))
        yield arm | {"decile": decile, "n": len(own.ts)} | _values(arm, own, means) | bounds


def day_scores(arm: Row, held: HeldOut) -> Iterator[Row]:
    days = held.ts // DAY
    for number in np.unique(days):
        day = held.take(days == number)
        row = arm | {"day": day_of(day.ts[0]), "hours": len(np.unique(day.ts * 24 // DAY))}
        yield row | _sample_values(arm, day, _means(arm, day))


def _scores(arm: Row, held: HeldOut, walk_forward: HeldOut) -> Row:
    means = _means(arm, held)
    row = _sample_values(arm, held, means) | {"days": len(np.unique(held.ts // DAY))}
    row |= _bounds(arm, means, means if held is walk_forward else _means(arm, walk_forward))
    if "accuracy" in means and row["ci_low"] is None:
        needed = intervals.FEWEST_SHORT_BLOCKS
        row |= dict.fromkeys(("accuracy", "balanced_accuracy"))
        row["note"] = f"Too little data: the rows fill {row['blocks']} blocks, and a score needs {needed}."
    return row | _verdicts(arm, row)


def _verdicts(arm: Row, row: Row) -> Row:
    """Only a walk over several days earns a verdict, and no arm that reads the future does."""
    walked = arm["test_set"] in (WALK_FORWARD, LATER_MONTH) and row.get("interval_basis") == intervals.DAYS
    if arm["leaky"] or not walked:
        return {}
    robust = row["edge_bps_low"] > 0
    gain = row.get("log_loss_gain_low")
    return {"robust": robust, "beats_logistic": None if gain is None else robust and gain > 0}


def _means(arm: Row, held: HeldOut) -> dict[str, Mean]:
    """Those of the scores that there are enough rows for."""
    if len(held.ts) < FEWEST_TEST_ROWS:
        return {}
    means, labelled = metrics.markout_means(held) | {"edge_bps": metrics.edge(held)}, held.labelled
    if not _shortfall(labelled.label):
        means |= metrics.classification_means(labelled, paired=arm["model"] != BASELINE)
    return means


def _shortfall(labels: np.ndarray) -> str | None:
    if len(labels) < FEWEST_TEST_ROWS:
        return f"Too little data: {len(labels)} labelled rows, and a score needs {FEWEST_TEST_ROWS}."
    return None if np.ptp(labels) else f"One class only: every labelled row is {NAMES[labels[0]]}."


def _sample_values(arm: Row, held: HeldOut, means: Mapping[str, Mean]) -> Row:
    labelled = held.labelled
    row: Row = {
        f"n_{NAMES[label]}": np.count_nonzero(labelled.label == label) for label in CLASSES[arm["task"]]
    }
    row |= {"n": len(labelled.ts), "markout_n": len(held.ts), "note": _shortfall(labelled.label)}
    if means:
        row |= _values(arm, held, means)
        row["unchanged_share"] = 1 - row["n"] / len(held.ts) if arm["task"] == "binary" else None
    if "accuracy" in means:
        row |= metrics.class_scores(labelled)
        row["standard_error"] = metrics.standard_error(row["accuracy"], row["n"])
    return row


def _values(arm: Row, held: HeldOut, means: Mapping[str, Mean]) -> Row:
    """A taker opens and closes, and so pays two half spreads and two fees. A maker's fill is marked to the mid."""
    row = {name: mean.score for name, mean in means.items()}
    row["markout_net_spread_bps"] = row["markout_gross_bps"] - held.spread_bps.mean()
    row["markout_net_bps"] = row["markout_net_spread_bps"] - 2 * arm["fee_bps"]
    row["passive_fill_rate"] = 1 - np.isnan(held.passive_markout_bps).mean()
    if "passive_markout_bps" in row:
        row["passive_net_bps"] = row["passive_markout_bps"] - arm["maker_fee_bps"]
    return row


def _bounds(arm: Row, means: Mapping[str, Mean], walk_forward: Mapping[str, Mean]) -> Row:
    """The ends of each interval. The basis and blocks are those of the accuracy, or else of the gross markout."""
    row: Row = {}
    for name, mean in means.items():
        if name != "log_loss":
            found = intervals.estimate(mean, walk_forward.get(name), arm["horizon_ms"] * MILLISECOND)
            start = _BOUNDS.get(name, name)
            row[f"{start}_low"], row[f"{start}_high"] = found.interval
            if name in ("markout_gross_bps", "accuracy"):
                row |= {"interval_basis": found.basis, "blocks": found.blocks}
    return row
