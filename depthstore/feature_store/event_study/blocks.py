"""Grouping events into the blocks that an interval takes to be independent."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from depthstore.times import DAY

_MONDAY = 4 * DAY
_RULES = (
    (28 * DAY, 84 * DAY, 10),
    (7 * DAY, 91 * DAY, 5),
    (DAY, 91 * DAY, 5),
    (DAY, 56 * DAY, 5),
    (DAY, 28 * DAY, 5),
    (1, 28 * DAY, 0),
)
"""From the safest on: the unit of time that links two windows, the longest that a block lasts, and the fewest blocks
with which the rule is taken."""


def blocks_of(
    times: np.ndarray, owners: np.ndarray, windows: np.ndarray, reach: tuple[int, int]
) -> np.ndarray:
    """A block for each event at `times`. Its value is made from the `windows` that `owners` gives to it.

    Events share a block if any of their windows are in the same unit of time, which is as long as leaves enough
    blocks. Shared controls could chain all events together, so a block's length is limited.
    """
    for unit, longest, fewest in _RULES:
        starts, ends = ((windows + edge - _MONDAY) // unit for edge in reach)
        linked = _linked(len(times), owners, _runs(starts, ends))
        pairs = np.column_stack([linked, (times - _MONDAY) // longest])
        names, blocks = np.unique(pairs, axis=0, return_inverse=True)
        if len(names) >= fewest:
            break
    return blocks


def _runs(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Number the runs of spans that overlap. A later start never has an earlier end."""
    order, runs = np.lexsort([ends, starts]), np.zeros(len(starts), np.int64)
    runs[order[1:]] = np.cumsum(starts[order[1:]] > ends[order[:-1]])
    return runs


def _linked(count: int, owners: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Number the groups of events that are joined, directly or through others, by a run."""
    size = count + len(runs)
    graph = coo_array((np.ones(len(runs)), (owners, count + runs)), shape=(size, size))
    return connected_components(graph, directed=False)[1][:count]
