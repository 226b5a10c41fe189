"""Causal smoothers over evenly spaced values: one series, or one in each column.

`restart` marks the rows that begin a new stretch, as after a gap. No smoother looks back past one, or past a NaN.
"""

from functools import cache

import numpy as np

WINDOW = 21
LAG = WINDOW // 2


@cache
def savgol_weights(offset: int = 0) -> np.ndarray:
    """Weights, oldest first, of a cubic fitted to 21 points and evaluated `offset` steps after their centre."""
    powers = np.arange(4)
    return np.asarray(float(offset) ** powers @ np.linalg.pinv(np.arange(-LAG, LAG + 1.0)[:, None] ** powers))


def savgol_lagged(values: np.ndarray, restart: np.ndarray | None = None) -> np.ndarray:
    """The fit to the last 21 values, at their centre. Dated ten steps earlier, it is the centred smoother."""
    return _trailing(values, savgol_weights(0), restart)


def savgol_edge(values: np.ndarray, restart: np.ndarray | None = None) -> np.ndarray:
    """The fit to the last 21 values, at the newest."""
    return _trailing(values, savgol_weights(LAG), restart)


def kalman(
    values: np.ndarray,
    process_variance: float,
    noise_variance: float,
    restart: np.ndarray | None = None,
    first_variance: float | None = None,
) -> np.ndarray:
    """The estimate of a random walk seen through noise.

    A stretch starts at its first value, with `first_variance` or else that of the noise.
    """
    from depthstore.features.kalman import recursion

    columns = _columns(values)
    first = noise_variance if first_variance is None else first_variance
    marks = np.zeros(len(columns), np.bool_) if restart is None else np.array(restart, np.bool_)
    if len(marks) != len(columns):
        raise ValueError(f"restart must have one mark for each of the {len(columns)} rows; got {len(marks)}.")
    variances = float(process_variance), float(noise_variance), float(first)
    return np.asarray(recursion(np.require(columns, requirements=["C", "W"]), marks, *variances)).reshape(
        values.shape
    )


def _columns(values: np.ndarray) -> np.ndarray:
    floats = np.asarray(values, np.float64)
    return floats[:, None] if floats.ndim == 1 else floats


def _trailing(values: np.ndarray, weights: np.ndarray, restart: np.ndarray | None) -> np.ndarray:
    columns = _columns(values)
    smooth = np.full(columns.shape, np.nan, order="F")
    for k in range(columns.shape[1] if len(columns) >= WINDOW else 0):
        smooth[WINDOW - 1 :, k] = np.correlate(columns[:, k], weights)
    if restart is not None:
        stretch = np.cumsum(restart)
        smooth[WINDOW - 1 :][stretch[WINDOW - 1 :] != stretch[: -(WINDOW - 1)]] = np.nan
    return smooth.reshape(values.shape)
