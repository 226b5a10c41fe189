"""Scores of held-out predictions, with intervals that allow for overlapping rows."""

from functools import lru_cache

import numpy as np
from scipy import special

from depthstore.models.direction.labels import NAMES
from depthstore.times import SECOND

DRAWS = 1_000
LEVEL = 0.95
FEWEST_BLOCKS, MOST_BLOCKS = 5, 100
SHORTEST_BLOCK = 3 * SECOND
HORIZONS_A_BLOCK = 3
Interval = tuple[float, float] | tuple[None, None]


def standard_error(accuracy: float, n: int) -> float:
    """The binomial standard error that the article uses. It assumes independent rows."""
    return float(np.sqrt(accuracy * (1 - accuracy) / n))


@lru_cache(maxsize=16)
def _draws(blocks: int, seed: int) -> np.ndarray:
    """[draw, block]: how often each block is drawn."""
    return np.random.default_rng(seed).multinomial(blocks, np.full(blocks, 1 / blocks), DRAWS).astype(float)


class BlockBootstrap:
    """Draws whole blocks of consecutive rows. Every statistic gets the same draws, so differences are paired."""

    def __init__(self, times: np.ndarray, horizon: int, seed: int) -> None:
        length = max(SHORTEST_BLOCK, HORIZONS_A_BLOCK * horizon)
        occupied, shortest = np.unique((times - times[0]) // length, return_inverse=True)
        self.blocks = min(len(occupied), MOST_BLOCKS)
        self._block = shortest * self.blocks // len(occupied)
        self._draws = _draws(self.blocks, seed)

    def means(self, values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """The mean over `rows` in each draw, and NaN in a draw that has none of them."""
        block, values = (self._block, values) if rows is None else (self._block[rows], values[rows])
        sums, counts = (self._draws @ np.bincount(block, each, self.blocks) for each in (values, None))
        return sums / np.where(counts > 0, counts, np.nan)

    def interval(self, draws: np.ndarray, rows: np.ndarray | None = None) -> Interval:
        """Percentiles, widened as Student's t widens the normal: plain ones are too narrow on few blocks."""
        draws = draws[~np.isnan(draws)]
        blocks = self.blocks if rows is None else np.count_nonzero(np.bincount(self._block[rows]))
        if blocks < FEWEST_BLOCKS:
            return None, None
        tail = special.ndtr(np.sqrt(blocks / (blocks - 1)) * special.stdtrit(blocks - 1, (1 - LEVEL) / 2))
        low, high = np.quantile(draws, [tail, 1 - tail])
        return float(low), float(high)


def row_losses(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Natural-log loss. `probabilities` are [row, (down, flat, up)]."""
    return -np.log(np.maximum(probabilities[np.arange(len(labels)), labels + 1], 1e-15))


def calls(probabilities: np.ndarray) -> np.ndarray:
    return probabilities.argmax(axis=1) - 1


def classification_scores(
    labels: np.ndarray, probabilities: np.ndarray, bootstrap: BlockBootstrap
) -> dict[str, float | None]:
    """F1 is given for, and balanced accuracy taken over, the classes that occur."""
    called = calls(probabilities)
    right = called == labels
    members = {label: rows for label in NAMES if (rows := labels == label).any()}
    scores: dict[str, float | None] = {
        "accuracy": right.mean(),
        "majority_rate": max(rows.mean() for rows in members.values()),
        "standard_error": standard_error(right.mean(), len(right)),
        "balanced_accuracy": float(np.mean([right[rows].mean() for rows in members.values()])),
        "log_loss": row_losses(labels, probabilities).mean(),
    }
    for label, rows in members.items():
        scores[f"f1_{NAMES[label]}"] = 2 * right[rows].sum() / (rows.sum() + (called == label).sum())
    scores["ci_low"], scores["ci_high"] = bootstrap.interval(bootstrap.means(right))
    recalls = np.mean([bootstrap.means(right, rows) for rows in members.values()], axis=0)
    scores["balanced_ci_low"], scores["balanced_ci_high"] = bootstrap.interval(recalls)
    return scores


def paired_scores(
    labels: np.ndarray, probabilities: np.ndarray, baseline: np.ndarray, bootstrap: BlockBootstrap
) -> dict[str, float | None]:
    """Gains over the baseline's probabilities for the same rows. Above zero is better."""
    gains = {
        "accuracy_gain": (calls(probabilities) == labels).astype(float) - (calls(baseline) == labels),
        "log_loss_gain": row_losses(labels, baseline) - row_losses(labels, probabilities),
    }
    scores: dict[str, float | None] = {name: gain.mean() for name, gain in gains.items()}
    for name, gain in gains.items():
        scores[f"{name}_low"], scores[f"{name}_high"] = bootstrap.interval(bootstrap.means(gain))
    return scores


def lean(probabilities: np.ndarray) -> np.ndarray:
    """P(up) - P(down). Its sign is the signal and its size the confidence."""
    return probabilities[:, -1] - probabilities[:, 0]


def decile_cuts(probabilities: np.ndarray) -> np.ndarray:
    return np.quantile(np.abs(lean(probabilities)), np.arange(1, 10) / 10)


def deciles(probabilities: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """From 1, the least confident, to 10."""
    return np.asarray(np.searchsorted(cuts, np.abs(lean(probabilities)), "left") + 1, np.int8)
