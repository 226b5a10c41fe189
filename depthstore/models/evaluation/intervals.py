"""Intervals for a model's mean gain. `block_interval` is defined lower down, since event studies use it too."""

import math
from functools import lru_cache

import numpy as np

from depthstore.intervals import FEWEST_BLOCKS, Interval, block_interval

__all__ = [
    "FEWEST_BLOCKS",
    "Interval",
    "block_interval",
    "bootstrap_interval",
    "unseen_rows_interval",
    "widest",
]


def widest(*intervals: Interval) -> Interval:
    """The interval that holds all of these. It has no ends if one of them has none."""
    lows, highs = zip(*intervals, strict=True)
    return Interval(None, None) if None in lows else Interval(min(lows), max(highs))


def unseen_rows_interval(share: float, rows: int, level: float) -> Interval:
    """The least interval of a share of rows: it allows for a kind of row too rare to have been seen.

    Two models that never disagreed in `rows` rows show no variation, yet at 95% may disagree in 3 of so many.
    """
    reach = -math.log(1 - level) / rows
    return Interval(share - reach, share + reach)


def bootstrap_interval(
    values: np.ndarray, blocks: np.ndarray, level: float, draws: int, seed: int
) -> Interval:
    """The percentile interval of the mean, when whole blocks are drawn with replacement.

    It is too narrow on fewer than about thirty blocks. Prefer `block_interval`, unless a protocol asks for this.
    """
    _, block = np.unique(blocks, return_inverse=True)
    totals = np.column_stack([np.bincount(block, values), np.bincount(block)])
    drawn = _times_drawn(len(totals), draws, seed) @ totals
    low, high = np.quantile(drawn[:, 0] / drawn[:, 1], [(1 - level) / 2, (1 + level) / 2])
    return Interval(float(low), float(high))


@lru_cache(maxsize=4)
def _times_drawn(blocks: int, draws: int, seed: int) -> np.ndarray:
    """How often each draw takes each block. Cached, since models that are compared use the same draws."""
    rng = np.random.default_rng(seed)
    return np.array(
        [np.bincount(rng.integers(blocks, size=blocks), minlength=blocks) for _ in range(draws)], float
    )
