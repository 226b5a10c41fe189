"""Grouping events into the blocks that an interval takes to be independent."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from depthstore.times import DAY

_ENOUGH = 6
_MONDAY = 4 * DAY
_QUARTER = 91 * DAY


def blocks_of(
    times: np.ndarray, owners: np.ndarray, windows: np.ndarray, reach: tuple[int, int]
) -> np.ndarray:
    """A block for each event at `times`. Its value is made from the `windows` that `owners` gives to it.

    Events share a block if any of their windows are in the same week. Where that leaves too few blocks, it is the
    same day, and then an overlap. Shared controls could chain all events together, so a block ends with the quarter.
    """
    for unit in (7 * DAY, DAY, 1):
        starts, ends = ((windows + edge - _MONDAY) // unit for edge in reach)
        linked = _linked(len(times), owners, _runs(starts, ends))
        pairs = np.column_stack([linked, (times - times.min()) // _QUARTER])
        names, blocks = np.unique(pairs, axis=0, return_inverse=True)
        if len(names) >= _ENOUGH:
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
