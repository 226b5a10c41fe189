"""The liquidity state: how many of spread, depth and imbalance are severe, up to two."""

import numpy as np
import polars as pl

STATES = ("calm", "mixed", "stressed")
DESCRIPTORS = ("spread", "depth", "imbalance")
PRE_COLUMNS = ("spread_5m", "depth_5m", "abs_imbalance_5m")
POST_COLUMNS = ("post_spread", "post_depth", "post_abs_imbalance")
ORIENTATION = np.array([1.0, -1.0, 1.0])
"""Depth is negated, so that larger is less liquid in all three."""


def oriented(windows: pl.DataFrame, columns: tuple[str, ...] = PRE_COLUMNS) -> np.ndarray:
    return windows.select(columns).to_numpy() * ORIENTATION


def fit_cuts(training: np.ndarray, quantile: float) -> np.ndarray:
    return np.quantile(training, quantile, axis=0)


def flags(descriptors: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    return descriptors >= cuts


def states(descriptors: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Each row's state, as an index into `STATES`."""
    return np.minimum(flags(descriptors, cuts).sum(axis=1), len(STATES) - 1)


def state_names(numbers: np.ndarray) -> pl.Series:
    return pl.Series(STATES).gather(numbers)
