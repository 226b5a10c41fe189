"""Intervals for the mean of rows that are not independent.

Rows come in blocks, such as days or months. Those of one block may be related in any way, and the blocks must be
close to independent: choose them at least as long as whatever makes the values vary.
"""

from typing import NamedTuple

import numpy as np

FEWEST_BLOCKS = 3


class Interval(NamedTuple):
    """Both ends are None where there are too few blocks."""

    low: float | None
    high: float | None

    @property
    def above_zero(self) -> bool:
        return self.low is not None and self.low > 0


def block_interval(
    values: np.ndarray,
    blocks: np.ndarray,
    level: float,
    strata: np.ndarray | None = None,
    counts: np.ndarray | None = None,
) -> Interval:
    """Student's t interval for the mean of `values`. `blocks` names each row's block.

    It keeps its level down to three blocks, where a bootstrap cannot: no draw lies outside the blocks' own means.
    The variance and the degrees of freedom are Bell and McCaffrey's, which allow for blocks of unequal size.

    With `strata`, the statistic is the mean of the strata's means. Balanced accuracy is one: its strata are the labels.
    For a paired difference, pass each row's difference. With `counts`, each value is the mean of so many rows.
    """
    from scipy import special

    names, block = np.unique(blocks, return_inverse=True)
    if len(names) < FEWEST_BLOCKS:
        return Interval(None, None)
    stratum = np.zeros_like(block) if strata is None else np.unique(strata, return_inverse=True)[1]
    counts = np.ones(len(block)) if counts is None else counts
    sizes = np.bincount(stratum, counts)
    means = np.bincount(stratum, counts * values) / sizes
    weights = counts / (len(sizes) * sizes[stratum])
    shares, errors = np.bincount(block, weights), np.bincount(block, weights * (values - means[stratum]))
    # A large block pulls the mean toward itself, so its error looks smaller than it is.
    variance = (errors**2 / (1 - shares)).sum()
    pull = shares**2 / (1 - shares)
    freedom = 1 / ((shares**2).sum() + pull.sum() ** 2 - (pull**2).sum())
    reach = special.stdtrit(freedom, (1 + level) / 2) * np.sqrt(variance)
    return Interval(float(means.mean() - reach), float(means.mean() + reach))
