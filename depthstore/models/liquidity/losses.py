"""Log-loss and Brier score for each row."""

import numpy as np


def log_loss(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Minus the natural log of the probability of what happened."""
    return -np.log(probabilities[np.arange(len(labels)), labels])


def brier(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The squared distance from the one-hot label, summed over the classes."""
    return ((probabilities - np.eye(probabilities.shape[1])[labels]) ** 2).sum(axis=1)


def joint(log_part: np.ndarray, brier_part: np.ndarray) -> np.ndarray:
    """The mean of a log-loss and a Brier score, or of the gains in them."""
    return (log_part + brier_part) / 2
