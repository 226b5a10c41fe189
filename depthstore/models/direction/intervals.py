"""Choosing the blocks of a score's interval, so that it allows for the variation from day to day."""

from typing import NamedTuple

import numpy as np

from depthstore.models.direction.metrics import Mean
from depthstore.models.evaluation.intervals import (
    FEWEST_BLOCKS,
    Interval,
    block_interval,
    unseen_rows_interval,
    widest,
)
from depthstore.times import DAY, SECOND

LEVEL = 0.95
DAYS, BORROWED, WITHIN_DAYS = "days", "walk_forward", "within_days"
MOST_DAY_BLOCKS = 10
"""So a month's blocks are three days long, as one day tends to be like the next."""
FEWEST_SHORT_BLOCKS, MOST_SHORT_BLOCKS = 5, 6
"""Few and long, since a model does well or badly for many minutes on end."""
LONGER_BLOCKS = 4
"""Short blocks can be alike or lopsided, and then cover too little. So the rows are also cut into this many."""
SHORTEST_BLOCK = 3 * SECOND
HORIZONS_A_BLOCK = 3


class Estimate(NamedTuple):
    interval: Interval
    basis: str
    blocks: int


def estimate(mean: Mean, walk_forward: Mean | None, horizon: int) -> Estimate:
    found = _from_blocks(mean, walk_forward, horizon)
    if not mean.counts_rows:
        return found
    least = unseen_rows_interval(mean.score, len(mean.values), LEVEL)
    return found._replace(interval=widest(found.interval, least))


def _from_blocks(mean: Mean, walk_forward: Mean | None, horizon: int) -> Estimate:
    """From the rows' own days if they have enough. If not, as wide as the same score's days in the walk forward show.

    Where that is too short as well, the blocks lie within days, and the interval speaks for those days alone.
    """
    if own := _by_days(mean):
        return own
    if walk_forward is not None and (longer := _by_days(walk_forward)):
        low, high = np.array(longer.interval, float) - walk_forward.score
        scale, score = np.sqrt(len(walk_forward.values) / len(mean.values)), mean.score
        return Estimate(Interval(score + low * scale, score + high * scale), BORROWED, longer.blocks)
    return _within_days(mean, max(SHORTEST_BLOCK, HORIZONS_A_BLOCK * horizon))


def _within_days(mean: Mean, shortest: int) -> Estimate:
    periods = _numbered((mean.times - mean.times[0]) // shortest)
    count = min(int(periods[-1]) + 1, MOST_SHORT_BLOCKS)
    if count < FEWEST_SHORT_BLOCKS:
        return Estimate(Interval(None, None), WITHIN_DAYS, count)
    found = (_in_blocks(mean, periods, each) for each in (count, LONGER_BLOCKS))
    return Estimate(widest(*found), WITHIN_DAYS, count)


def _by_days(mean: Mean) -> Estimate | None:
    if mean.times[-1] // DAY - mean.times[0] // DAY + 1 < FEWEST_BLOCKS:
        return None
    days = _numbered(mean.times // DAY)
    count = min(int(days[-1]) + 1, MOST_DAY_BLOCKS)
    return Estimate(_in_blocks(mean, days, count), DAYS, count) if count >= FEWEST_BLOCKS else None


def _numbered(periods: np.ndarray) -> np.ndarray:
    """Number the periods that have rows, from zero."""
    return np.cumsum(np.append(False, periods[1:] > periods[:-1]))


def _in_blocks(mean: Mean, periods: np.ndarray, count: int) -> Interval:
    """The interval once neighbouring periods are joined into so many blocks."""
    return block_interval(mean.values, periods * count // (periods[-1] + 1), LEVEL, mean.strata)
