"""What is known of a feed at a time: its last good row, whether a span is unbroken, and its next publication.

Every rule here goes by the past alone. Later evidence may show that data was lost, and so shorten a span.
"""

import numpy as np

from depthstore.times import DAY, MINUTE, SECOND

SHORTEST_MAX_AGE = 5 * SECOND
NEVER = np.iinfo(np.int64).max
NO_SPANS = np.empty((0, 2), np.int64)
LONGEST_QUIET = 10 * MINUTE
"""How far back `next_publication` looks."""
PACE_STEPS, FEWEST_STEPS = 15, 5


def default_max_age(cadence: int) -> int:
    return max(2 * cadence, SHORTEST_MAX_AGE)


def max_ages(feed: np.ndarray, times: np.ndarray) -> np.ndarray:
    """How long a row of each time stays good: twice the median of the feed's last 15 steps, and at least 5 s."""
    rows, back = np.unique(np.searchsorted(feed := _distinct(feed), times, "right") - 1, return_inverse=True)
    steps, known = _trailing_steps(feed, rows, np.zeros_like(rows))
    median = np.where(known > 0, steps[np.arange(len(rows)), (known - 1) // 2], 0)
    # A few rows that are hours apart are what is left of a day, and not an hourly source.
    return np.asarray(
        (2 * np.where(known < FEWEST_STEPS, median.clip(max=MINUTE), median)).clip(SHORTEST_MAX_AGE, DAY)[
            back
        ]
    )


def paced_ages(feed: np.ndarray, rows: np.ndarray, within: int) -> np.ndarray:
    """Twice the median of the last 15 steps up to each of these rows, of those no older than `within`; else 0."""
    distinct, times = _distinct(feed), feed[rows]
    places = np.searchsorted(distinct, times), np.searchsorted(distinct, times - within)
    steps, known = _trailing_steps(distinct, *places)
    return np.asarray(2 * np.where(known > 0, steps[np.arange(len(rows)), (known - 1) // 2], 0))


def in_gap(gaps: np.ndarray, times: np.ndarray, available_at: np.ndarray) -> np.ndarray:
    """Whether data was lost between each row and the time at which it is read. `gaps` has starts and ends."""
    gaps = gaps[np.argsort(gaps[:, 0])]
    latest_end = np.append(-NEVER, np.maximum.accumulate(gaps[:, 1]))
    return np.asarray(latest_end[np.searchsorted(gaps[:, 0], times)] > available_at)


def merged(spans: np.ndarray) -> np.ndarray:
    """Rows of start and end, in order, with those that touch or overlap made one."""
    if not len(spans):
        return spans
    spans = spans[np.argsort(spans[:, 0])]
    ends = np.maximum.accumulate(spans[:, 1])
    apart = spans[1:, 0] > ends[:-1]
    return np.column_stack([spans[np.append(True, apart), 0], ends[np.append(apart, True)]])


def between(gaps: np.ndarray, start: int, end: int) -> np.ndarray:
    """The spans from `start` to `end` that no gap touches."""
    edges = np.concatenate([[start], merged(gaps[gaps[:, 0] < gaps[:, 1]]).ravel(), [end]])
    spans = edges.clip(start, end).reshape(-1, 2)
    return np.asarray(spans[spans[:, 0] < spans[:, 1]])


class Timeline:
    """The half-open spans in which a feed is whole. Inside one, a silence is real. Outside, nothing is known."""

    def __init__(self, spans: np.ndarray) -> None:
        self.spans = merged(spans)
        self._starts, self._ends = self.spans[:, 0], np.append(self.spans[:, 1], -NEVER)

    @property
    def under_way_at(self) -> int:
        """The start of the first span that is more than a lone row, whose pace was not known yet."""
        return int(self._starts[self.spans[:, 1] - self._starts > SHORTEST_MAX_AGE + 1].min(initial=NEVER))

    def stretch(self, times: np.ndarray) -> np.ndarray:
        """The number of the span that holds each time, or -1."""
        found = np.searchsorted(self._starts, times, "right") - 1
        return np.where(times < self._ends[found], found, -1)

    def unbroken(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Whether each half-open window lost no data."""
        return np.asarray(ends <= self._ends[np.searchsorted(self._starts, starts, "right") - 1])

    def covered(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The microseconds of each window in which the feed was whole."""
        before = np.append(0, np.cumsum(self.spans[:, 1] - self._starts))

        def until(times: np.ndarray) -> np.ndarray:
            begun = np.searchsorted(self._starts, times, "right")
            return np.asarray(before[begun] - (np.maximum(self._ends[begun - 1], times) - times))

        return np.asarray(until(ends) - until(starts))

    def windows(self, ends: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Those of these windows that touch the feed, and whether each is whole.

        The first window after a span counts too, so that a null row follows the last whole one.
        """
        ends = ends[self.covered(ends - width - 1, ends) > 0]
        return ends, self.unbroken(ends - width, ends)

    def last_good(self, available_at: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The last row that was available at each time, or -1 if data has been lost since."""
        rows = np.searchsorted(available_at, times, "right") - 1
        good = self.unbroken(np.append(available_at, -NEVER)[rows], times + 1)
        return np.where(good, rows, -1)

    def next_publication(
        self, ts: np.ndarray, available_at: np.ndarray, is_stream: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The feed's first publication at or after each time: its row, its time, and when it was shown to be whole.

        `ts` never falls. A stream skips a publication when nothing has changed. That one counts, and is the row before.
        The last is `NEVER` where the feed ends or breaks first.
        """
        following = np.searchsorted(ts, times).clip(max=len(ts) - 1)
        wait, step = ts[following] - times, ts[following] - ts[following - 1]
        quiet = is_stream[following] & (following > 0) & (wait > 0) & (step - wait <= LONGEST_QUIET)
        last, since = following[quiet] - 1, times[quiet] - LONGEST_QUIET
        interval = np.maximum(_interval(ts, last, since), _interval(available_at, last, since))
        quiet[quiet] = (wait[quiet] >= interval) & (step[quiet] >= 1.5 * interval)
        rows = np.where(quiet, following - 1, np.searchsorted(ts, ts[following], "right") - 1)
        shown_at = available_at[np.maximum(rows, following)]
        whole = (wait >= 0) & self.unbroken(np.minimum(times, available_at[rows]), shown_at)
        return rows, np.where(quiet, times, ts[following]), np.where(whole, shown_at, NEVER)


def _interval(times: np.ndarray, rows: np.ndarray, since: np.ndarray) -> np.ndarray:
    """A stream's interval between publications: the lower quartile of its last steps, as the long ones skipped some."""
    feed = _distinct(times)
    steps, known = _trailing_steps(feed, np.searchsorted(feed, times[rows]), np.searchsorted(feed, since))
    return np.asarray(steps[np.arange(len(rows)), known // 4])


def _trailing_steps(feed: np.ndarray, rows: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last steps from row `first` up to each row, shortest first and padded with `NEVER`, and their count."""
    places = rows[:, None] - np.arange(PACE_STEPS)
    known = places > first[:, None]
    steps = np.full(places.shape, NEVER)
    steps[known] = feed[places[known]] - feed[places[known] - 1]
    return np.sort(steps, axis=1), known.sum(axis=1)


def _distinct(times: np.ndarray) -> np.ndarray:
    rises = times[1:] > times[:-1]
    return times if rises.all() else times[np.append(True, rises)]
