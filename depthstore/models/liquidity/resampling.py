"""Bootstrap intervals, and the test of a gain against its shuffle null."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from depthstore.models.liquidity.settings import LiquiditySettings

ROUNDING = 1e-12
"""Gains closer than this are equal: a shuffle that changes nothing must not lose by a rounding error."""


class NullTest(NamedTuple):
    """How a gain compares with the gains of its shuffles."""

    p95: float
    p_value: float
    clears: bool


def interval(gains: np.ndarray, clusters: np.ndarray, settings: LiquiditySettings) -> tuple[float, float]:
    """The percentile interval of the mean gain, when whole clusters are drawn with replacement."""
    _, cluster = np.unique(clusters, return_inverse=True)
    totals = np.column_stack([np.bincount(cluster, gains), np.bincount(cluster)])
    drawn = _times_drawn(len(totals), settings.draws, settings.seed) @ totals
    low, high = np.quantile(
        drawn[:, 0] / drawn[:, 1], [(1 - settings.interval) / 2, (1 + settings.interval) / 2]
    )
    return float(low), float(high)


def against(gain: float, shuffled: np.ndarray) -> NullTest:
    p95 = float(np.quantile(shuffled, 0.95))
    reached = int((shuffled >= gain - ROUNDING).sum())
    return NullTest(p95, (1 + reached) / (1 + len(shuffled)), gain > p95 + ROUNDING)


@lru_cache(maxsize=4)
def _times_drawn(clusters: int, draws: int, seed: int) -> np.ndarray:
    """How often each draw takes each cluster. Cached, since all layers of a cell use the same draws."""
    rng = np.random.default_rng(seed)
    return np.array(
        [np.bincount(rng.integers(clusters, size=clusters), minlength=clusters) for _ in range(draws)], float
    )
