"""From a model's probabilities, [row, (down, flat, up)], to its calls and its confidence."""

from collections.abc import Mapping

import numpy as np

from depthstore.models.direction.labels import NAMES


def three_columns(probabilities: np.ndarray) -> np.ndarray:
    """Convert a model's own columns to all three in float32, as stored. In the binary task, flat is zero."""
    three = probabilities if probabilities.shape[1] == 3 else np.insert(probabilities, 1, 0, axis=1)
    return three.astype(np.float32)


def calls(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(probabilities.argmax(axis=1) - 1, np.int8)


def balanced_calls(probabilities: np.ndarray, counts: Mapping[int, int]) -> np.ndarray:
    """The calls if the classes were even, which a loss weighted by inverse frequency would give.

    `counts` are the training rows of each class.
    """
    return calls(probabilities / [counts.get(label, 1) for label in NAMES])


def lean(probabilities: np.ndarray) -> np.ndarray:
    """P(up) - P(down). Its sign is the signal and its size the confidence."""
    return probabilities[:, -1] - probabilities[:, 0]


def decile_cuts(probabilities: np.ndarray) -> np.ndarray:
    return np.quantile(np.abs(lean(probabilities)), np.arange(1, 10) / 10)


def deciles(probabilities: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """From 1, the least confident, to 10."""
    return np.asarray(np.searchsorted(cuts, np.abs(lean(probabilities)), "left") + 1, np.int8)
