"""What every model implements and is given, and the tree settings that the boosters share."""

import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from depthstore.models.evaluation.storage import Arrays

Predictor = Callable[[np.ndarray], np.ndarray]
"""From standardised inputs, [row, snapshot, column], to [row, class] probabilities."""
LEARNING_RATE = 0.1
TREE_DEPTH = 4
BINS = 63
_PARALLEL_VALUES = 20_000_000


class TrainingData(NamedTuple):
    """Training rows, and how long to train. Rows are not weighted, so probabilities are at the real base rates."""

    inputs: np.ndarray
    """[row, snapshot, column], standardised."""
    codes: np.ndarray
    """Classes, numbered from zero."""
    rounds: int
    epochs: int
    seed: int

    @property
    def classes(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def threads(self) -> int:
        """One thread unless the fit is large: months are already fitted in parallel."""
        return (os.cpu_count() or 1) if self.inputs.size > _PARALLEL_VALUES else 1


class Learner(NamedTuple):
    fit: Callable[[TrainingData], Arrays]
    restore: Callable[[Arrays], Predictor]


def flat(inputs: np.ndarray) -> np.ndarray:
    return inputs.reshape(len(inputs), -1)


def by_class(chances: np.ndarray) -> np.ndarray:
    """Expand a binary booster's one probability a row into a column for each class."""
    return np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances
