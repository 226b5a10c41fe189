"""Which steps of the 100 ms clock become rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from depthstore.times import MILLISECOND

STEP = 100 * MILLISECOND
_STRETCH_STEPS = 300
_STRIDE = 5
_MOST_STEPS = 500_000
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Reach(NamedTuple):
    """How far a row's inputs go back from its time, and how far its labels or centred smoother go ahead."""

    back: int
    ahead: int

    @property
    def embargo(self) -> int:
        return self.back + self.ahead


def usable_spans(unbroken: np.ndarray, reach: Reach) -> np.ndarray:
    """[span, (first step, step after the last)]: the times whose whole reach lies in one of the unbroken spans."""
    steps = -(-(unbroken + np.array([reach.back, -reach.ahead])) // STEP)
    return np.asarray(steps[steps[:, 1] > steps[:, 0]])


def steps_in(spans: np.ndarray) -> int:
    return int((spans[:, 1] - spans[:, 0]).sum())


def sample_days(days: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """At most `rows` times from each day's usable spans. Days get equal shares, and long ones what short ones leave."""
    stride, times = min(_STRIDE, _MOST_STEPS / rows), []
    for place, spans in enumerate(sorted(days, key=steps_in)):
        times.append(_sample_day(spans, rows // (len(days) - place), max(stride, 1)))
        rows -= len(times[-1])
    return np.sort(np.concatenate(times))


def covering_times(times: np.ndarray, reach: Reach) -> np.ndarray:
    """Each step within reach of one of the times, which are on the grid and in order."""
    first, last = (times - reach.back) // STEP, (times + reach.ahead) // STEP
    starts = np.maximum(first, np.append(first[:1], last[:-1] + 1))
    counts = last + 1 - starts
    return np.asarray((np.repeat(last + 1 - np.cumsum(counts), counts) + np.arange(counts.sum())) * STEP)


def _sample_day(spans: np.ndarray, rows: int, stride: float) -> np.ndarray:
    """A long day's rows come in stretches of 30 s, so that they share the books that their smoothers read."""
    total, stretches = steps_in(spans), int(np.ceil(rows * stride / _STRETCH_STEPS))
    if total <= stretches * _STRETCH_STEPS:
        places = _spread(total, rows)
    else:
        # Each stretch lies elsewhere in its part of the day, and elsewhere each day, so that no hour is passed over.
        numbers, part = np.arange(stretches), total // stretches
        shift = (numbers + spans[0, 0] % 1_009) * _GOLDEN_RATIO % 1 * (part - _STRETCH_STEPS)
        stretch, offset = np.divmod(_spread(stretches * _STRETCH_STEPS, rows), _STRETCH_STEPS)
        places = (numbers * total // stretches + shift.astype(np.int64))[stretch] + offset
    ends = np.cumsum(spans[:, 1] - spans[:, 0])
    span = np.searchsorted(ends, places, "right")
    return np.asarray((spans[span, 1] - ends[span] + places) * STEP)


def _spread(total: int, count: int) -> np.ndarray:
    count = min(count, total)
    return np.arange(count, dtype=np.int64) * total // count
