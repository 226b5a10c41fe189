"""A plain scikit-learn refit to hold the shuffle nulls to."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier


def refit(inputs: np.ndarray, labels: np.ndarray, added: list[int], donors: np.ndarray) -> np.ndarray:
    """One shuffle as scikit-learn does it. The rows beyond the labels are the test month's."""
    shuffled = inputs.copy()
    shuffled[:, added] = inputs[donors][:, added]
    tree = HistGradientBoostingClassifier(
        max_depth=3, max_iter=60, learning_rate=0.05, l2_regularization=1.0, early_stopping=False
    )
    return tree.fit(shuffled[: len(labels)], labels).predict_proba(shuffled[len(labels) :])
