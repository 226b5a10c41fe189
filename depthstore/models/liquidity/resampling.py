"""Bootstrap intervals, and the test of a gain against its shuffle null."""

from typing import NamedTuple

import numpy as np

from depthstore.models.evaluation.intervals import Interval, bootstrap_interval
from depthstore.models.liquidity.settings import LiquiditySettings

FEWEST_SHUFFLES = 19
"""With fewer, even a gain above them all has a p-value over 0.05."""
ROUNDING = 1e-12
"""Gains closer than this are equal: a shuffle that changes nothing must not lose by a rounding error."""


class NullTest(NamedTuple):
    """How a gain compares with the gains of its shuffles."""

    p95: float
    p_value: float
    clears: bool | None
    """None if there are too few shuffles to tell."""


def interval(gains: np.ndarray, clusters: np.ndarray, settings: LiquiditySettings) -> Interval:
    """The percentile interval of the mean gain, when whole clusters are drawn with replacement."""
    return bootstrap_interval(gains, clusters, settings.interval, settings.draws, settings.seed)


def against(gain: float, shuffled: np.ndarray) -> NullTest:
    p95 = float(np.quantile(shuffled, 0.95))
    reached = int((shuffled >= gain - ROUNDING).sum())
    clears = gain > p95 + ROUNDING if len(shuffled) >= FEWEST_SHUFFLES else None
    return NullTest(p95, (1 + reached) / (1 + len(shuffled)), clears)
