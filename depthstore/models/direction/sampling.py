"""Which instants of the 100 ms grid become rows, and which rows train and test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from depthstore.times import MILLISECOND

STEP = 100 * MILLISECOND
SLOWEST_FEED = 250 * MILLISECOND
TRAIN_SHARE = 0.8
PARTS = TRAIN, TEST, LAST_DAY = ("train", "test", "last_day")
_STRETCH_STEPS = 2_000
_STRIDE = 5
_MOST_STEPS = 500_000


class Reach(NamedTuple):
    """How far a row's inputs go back from its time, and how far its label or centred smoother goes ahead."""

    back: int
    ahead: int

    @property
    def embargo(self) -> int:
        return self.back + self.ahead


class Books(NamedTuple):
    """Columns of an instrument-day's books, with times in microseconds and NaN for a missing quote."""

    ts: np.ndarray
    """Never decreasing, as `ordered_stamps` gives them."""
    available_at: np.ndarray
    after_gap: np.ndarray
    """Whether the timeline is broken between the book before and this one."""
    bid: np.ndarray
    ask: np.ndarray

    @property
    def too_slow(self) -> bool:
        """Goes by the short intervals, so that a quiet market on a fast feed passes."""
        intervals = np.diff(self.available_at)
        intervals = intervals[intervals > 0]
        return not len(intervals) or bool(np.quantile(intervals, 0.1) > SLOWEST_FEED)


def ordered_stamps(ts: np.ndarray) -> np.ndarray:
    """Stamps in which a search finds the last row stamped by a time, even where the exchange's step back."""
    return np.minimum.accumulate(ts[::-1])[::-1].copy()


def usable_spans(books: Books, reach: Reach) -> np.ndarray:
    """[span, (first step, step after the last)]: the times whose whole reach lies in one unbroken run of books.

    A run must go on past the reach, since only the next message shows that none was lost.
    """
    quoted = (books.bid > 0) & (books.ask > books.bid)
    breaks = np.flatnonzero(books.after_gap[1:] | ~quoted[1:] | ~quoted[:-1]) + 1
    first, last = np.append(0, breaks), np.append(breaks, len(quoted)) - 1
    start = -(-(books.available_at[first] + reach.back) // STEP)
    stop = -(-(books.ts[last] - reach.ahead) // STEP)
    return np.column_stack([start, stop])[stop > start]


def steps_in(spans: np.ndarray) -> int:
    return int((spans[:, 1] - spans[:, 0]).sum())


def sample_times(spans: np.ndarray, rows: int) -> np.ndarray:
    """At most `rows` times, spread evenly over the spans.

    From long spans they come in stretches of 200 s, because a deep book is replayed up to each time read.
    """
    total = steps_in(spans)
    read = max(rows, min(_STRIDE * rows, _MOST_STEPS))
    stretches = -(-read // _STRETCH_STEPS)
    if total <= stretches * _STRETCH_STEPS:
        places = _spread(total, rows)
    else:
        starts = (np.arange(stretches) + 0.5) * total / stretches - _STRETCH_STEPS / 2
        stretch, offset = np.divmod(_spread(stretches * _STRETCH_STEPS, rows), _STRETCH_STEPS)
        places = np.floor(starts).astype(np.int64)[stretch] + offset
    ends = np.cumsum(spans[:, 1] - spans[:, 0])
    span = np.searchsorted(ends, places, "right")
    return np.asarray((spans[span, 1] - ends[span] + places) * STEP)


def split_times(days: Sequence[np.ndarray], rows: int, embargo: int) -> dict[str, np.ndarray]:
    """The times of each part, from each day's usable spans.

    The last of several days gets as many rows as the first test, however many days come before it.
    """
    last_day = sample_times(days[-1], rows // 6) if len(days) > 1 else np.empty(0, np.int64)
    earlier = sample_times(np.concatenate(days[:-1] or days), rows - len(last_day))
    train = earlier[: max(1, int(TRAIN_SHARE * len(earlier)))]
    clear = train[-1] + embargo
    return {TRAIN: train, TEST: earlier[earlier > clear], LAST_DAY: last_day[last_day > clear]}


def covering_times(times: np.ndarray, reach: Reach) -> np.ndarray:
    """Each step within reach of one of the times, which are on the grid and in order."""
    first, last = (times - reach.back) // STEP, (times + reach.ahead) // STEP
    starts = np.maximum(first, np.append(first[:1], last[:-1] + 1))
    counts = last + 1 - starts
    return np.asarray((np.repeat(last + 1 - np.cumsum(counts), counts) + np.arange(counts.sum())) * STEP)


def _spread(total: int, count: int) -> np.ndarray:
    count = min(count, total)
    return np.arange(count, dtype=np.int64) * total // count
