"""Multinomial and ordered logits for three classes, by Newton's method.

Both give a row two linear predictors, and differ only in how those become probabilities and in whether they
share their slopes. scikit-learn has no ordered logit, and the nulls need thousands of fits without the GIL.
"""

from collections.abc import Callable

import numpy as np

_MAX_STEPS = 100
Derivatives = tuple[np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray]]
"""The gradient of each row's loss in its two predictors, and the Hessian's entries 00, 01 and 11."""


def multinomial(predictors: np.ndarray) -> np.ndarray:
    """The predictors are the log-odds of mixed and of stressed against calm. Classes run down the first axis."""
    scores = np.vstack([np.zeros(predictors.shape[1]), predictors])
    odds = np.exp(scores - scores.max(axis=0))
    return odds / odds.sum(axis=0)


def ordered(predictors: np.ndarray) -> np.ndarray:
    """The predictors are the log-odds of calm, and of calm or mixed."""
    odds = np.exp(np.clip(predictors, -300, 300))
    below, above = odds / (1 + odds), 1 / (1 + odds)
    return np.array([below[0], below[1] * above[0] * (1 - odds[0] / odds[1]), above[1]])


def fit_multinomial(inputs: np.ndarray, labels: np.ndarray, l2: float) -> np.ndarray:
    """An intercept and slopes for each predictor. The penalty is scikit-learn's, with `C = 1 / l2`."""
    slopes = np.diag([0.0, *[l2] * inputs.shape[1]])
    # The squared norm of three coefficient vectors that sum to zero, given their differences from the first.
    penalty = np.kron(np.array([[2, -1], [-1, 2]]) / 3, slopes)
    return _newton(inputs, labels, multinomial, _multinomial_derivatives, np.eye(len(penalty)), penalty)


def fit_ordered(inputs: np.ndarray, labels: np.ndarray, l2: float) -> np.ndarray:
    """Proportional odds: two intercepts and one set of slopes."""
    width = inputs.shape[1]
    tying = np.eye(width + 2)[[0, *range(2, width + 2), 1, *range(2, width + 2)]]
    return _newton(inputs, labels, ordered, _ordered_derivatives, tying, np.diag([0.0, 0.0, *[l2] * width]))


def _multinomial_derivatives(p: np.ndarray, seen: np.ndarray) -> Derivatives:
    return p[1:] - seen[1:], (p[1] * (1 - p[1]), -p[1] * p[2], p[2] * (1 - p[2]))


def _ordered_derivatives(p: np.ndarray, seen: np.ndarray) -> Derivatives:
    density = np.array([p[0] * (1 - p[0]), p[2] * (1 - p[2])])
    low, high = gradient = density * (seen[1:] - seen[:2]) / (p * seen).sum(axis=0)
    return gradient, (low * (low + 1 - 2 * p[0]), low * high, high * (high + 2 * p[2] - 1))


def _newton(
    inputs: np.ndarray,
    labels: np.ndarray,
    link: Callable[[np.ndarray], np.ndarray],
    derivatives: Callable[[np.ndarray, np.ndarray], Derivatives],
    tying: np.ndarray,
    penalty: np.ndarray,
) -> np.ndarray:
    """`tying` maps the free parameters to the coefficients of both predictors."""
    # One more row of each class at the origin keeps the optimum finite when a class never occurred.
    design = np.zeros((inputs.shape[1] + 1, len(labels) + 3))
    design[0], design[1:, :-3] = 1.0, inputs.T
    seen = (np.append(labels, [0, 1, 2]) == np.arange(3)[:, None]).astype(float)

    def evaluate(free: np.ndarray) -> tuple[float, np.ndarray]:
        p = link((tying @ free).reshape(2, -1) @ design)
        likely = (p * seen).sum(axis=0)
        return (free @ penalty @ free / 2 - np.log(likely).sum() if likely.min() > 0 else np.inf), p

    counts, start = seen.sum(axis=1), np.zeros((2, len(design)))
    below = np.cumsum(counts)[:2]
    start[:, 0] = np.log(below / (counts.sum() - below) if link is ordered else counts[1:] / counts[0])
    free = tying.T @ start.ravel()
    loss, p = evaluate(free)
    for _ in range(_MAX_STEPS):
        by_row, weights = derivatives(p, seen)
        first, cross, second = ((design * each) @ design.T for each in weights)
        gradient = tying.T @ (by_row @ design.T).ravel() + penalty @ free
        hessian = tying.T @ np.block([[first, cross], [cross, second]]) @ tying + penalty
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < 1e-5:
            return (tying @ (free - step)).reshape(2, -1)
        while (trial := evaluate(free - step))[0] > loss:
            step /= 2
        free, (loss, p) = free - step, trial
    return (tying @ free).reshape(2, -1)
