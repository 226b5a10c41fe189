"""Choosing the blocks of a score's interval, so that it allows for the variation from day to day."""

from typing import NamedTuple

import numpy as np

from depthstore.models.direction.metrics import Mean
from depthstore.models.evaluation.intervals import FEWEST_BLOCKS, Interval, block_interval
from depthstore.times import DAY, SECOND

LEVEL = 0.95
DAYS, BORROWED, WITHIN_DAYS = "days", "walk_forward", "within_days"
MOST_DAY_BLOCKS = 10
"""So a month's blocks are three days long, as one day tends to be like the next."""
FEWEST_SHORT_BLOCKS, MOST_SHORT_BLOCKS = 5, 6
"""Few and long, since a model does well or badly for many minutes on end."""
SHORTEST_BLOCK = 3 * SECOND
HORIZONS_A_BLOCK = 3


class Estimate(NamedTuple):
    interval: Interval
    basis: str
    blocks: int


def estimate(mean: Mean, walk_forward: Mean | None, horizon: int) -> Estimate:
    """From the rows' own days if they have enough. If not, as wide as the same score's days in the walk forward show.

    Where that is too short as well, the blocks lie within days, and the interval speaks for those days alone.
    """
    if own := _by_days(mean):
        return own
    if walk_forward is not None and (longer := _by_days(walk_forward)):
        low, high = np.array(longer.interval, float) - walk_forward.score
        scale, score = np.sqrt(len(walk_forward.values) / len(mean.values)), mean.score
        return Estimate(Interval(score + low * scale, score + high * scale), BORROWED, longer.blocks)
    length = max(SHORTEST_BLOCK, HORIZONS_A_BLOCK * horizon)
    blocks, count = _joined((mean.times - mean.times[0]) // length, MOST_SHORT_BLOCKS)
    if count < FEWEST_SHORT_BLOCKS:
        return Estimate(Interval(None, None), WITHIN_DAYS, count)
    return Estimate(block_interval(mean.values, blocks, LEVEL, mean.strata), WITHIN_DAYS, count)


def _by_days(mean: Mean) -> Estimate | None:
    if mean.times[-1] // DAY - mean.times[0] // DAY + 1 < FEWEST_BLOCKS:
        return None
    blocks, count = _joined(mean.times // DAY, MOST_DAY_BLOCKS)
    if count < FEWEST_BLOCKS:
        return None
    return Estimate(block_interval(mean.values, blocks, LEVEL, mean.strata), DAYS, count)


def _joined(periods: np.ndarray, most: int) -> tuple[np.ndarray, int]:
    """Each row's block and the number of blocks, once neighbouring periods are joined into at most so many."""
    number = np.cumsum(np.diff(periods, prepend=periods[0]) > 0)
    count = min(int(number[-1]) + 1, most)
    return number * count // (number[-1] + 1), count
