"""Losses for each row. `probabilities` are [row, class], and `labels` are classes numbered from zero."""

import numpy as np

LEAST_PROBABILITY = 1e-15
"""Smaller probabilities are raised to this, so that one row cannot make a mean log-loss infinite."""


def log_loss(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Minus the natural log of the probability of what happened."""
    return -np.log(np.maximum(probabilities[np.arange(len(labels)), labels], LEAST_PROBABILITY))


def brier(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The squared distance from the one-hot label, summed over the classes."""
    return ((probabilities - np.eye(probabilities.shape[1])[labels]) ** 2).sum(axis=1)


def joint(log_part: np.ndarray, brier_part: np.ndarray) -> np.ndarray:
    """The mean of a log-loss and a Brier score, or of the gains in them."""
    return (log_part + brier_part) / 2


def joint_loss(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return joint(log_loss(probabilities, labels), brier(probabilities, labels))


def squared_error(predictions: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The loss of a model that predicts a number."""
    return (predictions - values) ** 2
