"""The Kalman recursion, apart from the other smoothers so that only its callers import Numba."""

import numpy as np

from depthstore.book.compiled import cached


@cached(nogil=True)
def recursion(
    values: np.ndarray, restart: np.ndarray, process: float, noise: float, first: float
) -> np.ndarray:
    estimates = np.empty_like(values)
    variances = np.zeros(values.shape[1])
    for i in range(values.shape[0]):
        for k in range(values.shape[1]):
            if i == 0 or restart[i] or np.isnan(estimates[i - 1, k]):
                estimates[i, k], variances[k] = values[i, k], first
            else:
                prior = variances[k] + process
                gain = prior / (prior + noise)
                estimates[i, k] = estimates[i - 1, k] + gain * (values[i, k] - estimates[i - 1, k])
                variances[k] = (1 - gain) * prior
    return estimates
