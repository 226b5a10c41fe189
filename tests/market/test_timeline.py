"""Against plain loops over every microsecond or row."""

import statistics
from itertools import pairwise

import numpy as np
import pytest

from depthstore.market.timeline import NEVER, Timeline, between, max_ages
from depthstore.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND

each_seed = pytest.mark.parametrize("seed", range(8))


def random_spans(seed):
    """As many as the seed, in any order, which may touch or overlap. Also the times in them."""
    random = np.random.default_rng(seed)
    starts = random.integers(5, 50, seed)
    spans = np.column_stack([starts, starts + random.integers(1, 9, seed)])
    return spans, {t for start, end in spans for t in range(start, end)}


@each_seed
def test_windows_are_whole_where_each_of_their_times_is(seed):
    spans, whole = random_spans(seed)
    timeline, windows = Timeline(spans), [(a, b) for b in range(65) for a in range(b)]
    starts, ends = np.array(windows).T
    assert timeline.unbroken(starts, ends).tolist() == [whole >= {*range(*each)} for each in windows]
    assert timeline.covered(starts, ends).tolist() == [len(whole & {*range(*each)}) for each in windows]
    assert timeline.stretch(np.arange(65)).tolist() == [
        sum(each <= t and each - 1 not in whole for each in whole) - 1 if t in whole else -1
        for t in range(65)
    ]
    assert [*zip(*timeline.windows(np.arange(0, 70, 4), 4), strict=True)] == [
        (end, whole >= {*range(end - 4, end)}) for end in range(0, 70, 4) if whole & {*range(end - 5, end)}
    ]
    assert {t for span in between(spans, 10, 45) for t in range(*span)} == {*range(10, 45)} - whole


@each_seed
def test_the_last_row_is_good_until_data_is_lost(seed):
    spans, whole = random_spans(seed)
    rows = np.sort(np.random.default_rng(seed).integers(0, 60, 25))

    def plain(t):
        last = max((i for i, at in enumerate(rows) if at <= t), default=-1)
        return last if last >= 0 and whole >= {*range(rows[last], t + 1)} else -1

    assert Timeline(spans).last_good(rows, np.arange(65)).tolist() == [plain(t) for t in range(65)]


@each_seed
def test_a_rows_age_limit_goes_by_the_steps_before_it(seed):
    random = np.random.default_rng(seed)
    paces = random.choice([SECOND, 20 * SECOND, HOUR, DAY], 5).repeat(12)
    feed = DAY + np.cumsum(paces * random.integers(0, 4, len(paces)))

    def plain(t):
        steps = [b - a for a, b in pairwise(sorted({each for each in feed if each <= t}))][-15:]
        pace = statistics.median_low(steps or [0])
        return min(max(2 * (pace if len(steps) >= 5 else min(pace, MINUTE)), 5 * SECOND), DAY)

    times = random.permutation(np.concatenate([feed - 1, feed]))
    assert max_ages(feed, times).tolist() == [plain(t) for t in times]


@pytest.mark.parametrize(
    ("is_stream", "asked", "expected"),
    [
        (True, 400, (4, 400, 401)),
        (True, 401, (5, 500, 501)),
        # The stream skipped 1,000 to 1,400 as nothing changed, which the book of 1,500 shows.
        (True, 950, (9, 950, 1_501)),
        (True, 1_400, (9, 1_400, 1_501)),
        (True, 1_401, (10, 1_500, 1_501)),
        (False, 950, (10, 1_500, 1_501)),
        (True, 1_650, None),
        (True, 3_101, None),
    ],
)
def test_the_next_publication_by_hand(is_stream, asked, expected):
    """In ms. Each book arrives 1 ms after its stamp, and data is lost between those of 1,600 and 3,000."""
    ts = np.array([*range(0, 1_000, 100), 1_500, 1_600, 3_000, 3_100]) * MILLISECOND
    timeline = Timeline(np.array([[1, 1_601], [3_001, 8_101]]) * MILLISECOND)
    (row,), (start,), (shown_at,) = timeline.next_publication(
        ts, ts + MILLISECOND, np.full(len(ts), is_stream), np.array([asked * MILLISECOND])
    )
    assert (None if shown_at == NEVER else (row, start / MILLISECOND, shown_at / MILLISECOND)) == expected
