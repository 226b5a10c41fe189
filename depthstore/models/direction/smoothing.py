"""The five smoothers, each as fixed weights over the 100 ms grid.

The Kalman recursion starts five seconds before each value that it gives. A row then depends on a bounded past,
which the embargo can cover, and is the same in training and in serving.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from depthstore.features.smoothers import LAG, kalman, savgol_weights
from depthstore.models.direction.settings import LEAKY

KALMAN_WINDOW = 50
_RATIOS = np.geomspace(0.1, 1_000, 17)
"""Values of Q / R. At the smallest, the start of the window keeps a weight of about 1e-7."""


class Variances(NamedTuple):
    q: float
    r: float


class Kernel(NamedTuple):
    weights: np.ndarray
    """Oldest first."""
    ahead: int = 0
    """How many of the weights apply to steps after the one being smoothed."""

    def smooth(self, values: np.ndarray) -> np.ndarray:
        """Along the first axis. Only a step whose whole window lies in one stretch of the grid is meaningful."""
        if len(self.weights) == 1:
            return values
        origin = (len(self.weights) - 1) // 2 - self.ahead
        return ndimage.correlate1d(values, self.weights, axis=0, origin=origin)


def kernel(smoother: str, variances: Variances | None = None) -> Kernel:
    if smoother == "kalman":
        assert variances is not None
        return Kernel(kalman(np.eye(KALMAN_WINDOW), *variances)[-1])
    return {
        "raw": Kernel(np.ones(1)),
        "savgol_lagged": Kernel(savgol_weights(0)),
        "savgol_edge": Kernel(savgol_weights(LAG)),
        LEAKY: Kernel(savgol_weights(0), ahead=LAG),
    }[smoother]


def fit_variances(windows: np.ndarray) -> Variances:
    """Maximum-likelihood Q and R for rows of `KALMAN_WINDOW` values and the one that followed them."""
    past = windows[:, :-1] - windows[:, -1:]
    fits = [(kernel("kalman", Variances(ratio, 1.0)).weights, ratio) for ratio in _RATIOS]
    surprise, gain, ratio = min(
        (np.mean((past @ weights) ** 2), weights[-1], ratio) for weights, ratio in fits
    )
    noise = max((1 - gain) * surprise, 1e-18)
    return Variances(float(ratio * noise), float(noise))
