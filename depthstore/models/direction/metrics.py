"""The scores of one model's held-out predictions."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from depthstore.models.direction import signals
from depthstore.models.direction.labels import NAMES
from depthstore.models.evaluation.losses import log_loss

DRIFT_ROWS = 200


class HeldOut(NamedTuple):
    """One model's predictions for test rows, in time order."""

    ts: np.ndarray
    complete: np.ndarray
    label: np.ndarray
    """NaN for an unchanged mid in the binary task."""
    balanced_call: np.ndarray
    decile: np.ndarray
    markout_bps: np.ndarray
    spread_bps: np.ndarray
    passive_markout_bps: np.ndarray
    """NaN where the order was not filled."""
    probabilities: np.ndarray
    baseline: np.ndarray
    """The baseline's probabilities for the same rows."""

    @classmethod
    def of(cls, rows: pl.DataFrame, baseline: pl.DataFrame) -> "HeldOut":
        rows = rows.with_columns(pl.col("ts").cast(pl.Int64), pl.col(pl.Float32).cast(pl.Float64))
        chances = (
            each.select("p_down", "p_flat", "p_up").to_numpy().astype(float) for each in (rows, baseline)
        )
        return cls._make([*(rows[name].to_numpy() for name in cls._fields[:-2]), *chances])

    def take(self, chosen: np.ndarray) -> "HeldOut":
        """The rows of a mask."""
        rows = np.flatnonzero(chosen)
        return HeldOut(*(column.take(rows, axis=0) for column in self))

    @property
    def labelled(self) -> "HeldOut":
        rows = self.take(~np.isnan(self.label))
        return rows._replace(label=rows.label.astype(int))


class Mean(NamedTuple):
    """A score that is the mean of a value for each row, and so can have an interval."""

    values: np.ndarray
    times: np.ndarray
    strata: np.ndarray | None = None
    """With these, it is the mean of each stratum's mean."""
    counts_rows: bool = False
    """Whether it is a share of the rows, or the difference of two shares."""

    @property
    def score(self) -> float:
        if self.strata is None:
            return float(self.values.mean())
        return float(np.mean([self.values[self.strata == each].mean() for each in np.unique(self.strata)]))


def standard_error(accuracy: float, n: int) -> float:
    """The binomial standard error that the article uses. It assumes independent rows."""
    return float(np.sqrt(accuracy * (1 - accuracy) / n))


def classification_means(labelled: HeldOut, paired: bool) -> dict[str, Mean]:
    """If `paired`, also the gains over the baseline. Above zero is better."""
    labels, times = labelled.label, labelled.ts
    right, losses = (
        signals.calls(labelled.probabilities) == labels,
        log_loss(labelled.probabilities, labels + 1),
    )
    means = {
        "accuracy": Mean(right * 1.0, times, counts_rows=True),
        "balanced_accuracy": Mean((labelled.balanced_call == labels) * 1.0, times, labels, counts_rows=True),
        "log_loss": Mean(losses, times),
    }
    if paired:
        gains = right * 1.0 - (signals.calls(labelled.baseline) == labels)
        means["accuracy_gain"] = Mean(gains, times, counts_rows=True)
        means["log_loss_gain"] = Mean(log_loss(labelled.baseline, labels + 1) - losses, times)
    return means


def class_scores(labelled: HeldOut) -> dict[str, Any]:
    """The majority's share, and F1 for each class that occurs."""
    called = labelled.balanced_call
    members = {label: rows for label in NAMES if (rows := labelled.label == label).any()}
    return {"majority_rate": max(rows.mean() for rows in members.values())} | {
        f"f1_{NAMES[label]}": 2 * (called[rows] == label).sum() / (rows.sum() + (called == label).sum())
        for label, rows in members.items()
    }


def markout_means(held: HeldOut) -> dict[str, Mean]:
    """Those that have rows."""
    filled = ~np.isnan(held.passive_markout_bps)
    means = {
        "markout_gross_bps": Mean(held.markout_bps, held.ts),
        "passive_markout_bps": Mean(held.passive_markout_bps[filled], held.ts[filled]),
    }
    return {name: mean for name, mean in means.items() if len(mean.values)}


def edge(held: HeldOut) -> Mean:
    """The gross markout, less that of holding the signal's average over the rows before, which earns any drift too.

    The average must be of earlier rows alone. A whole day's would know where the price went, and flatter a signal
    that follows the price level.
    """
    signal, rows = np.sign(signals.lean(held.probabilities)).astype(float), np.arange(len(held.ts))
    sums, first = np.append(0, np.cumsum(signal)), np.maximum(rows - DRIFT_ROWS, 0)
    average = (sums[rows + 1] - sums[first]) / (rows + 1 - first)
    return Mean(held.markout_bps * (1 - average * signal), held.ts)
