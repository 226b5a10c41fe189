import numpy as np
import pytest

from depthstore.models.direction.sampling import STEP, Reach, covering_times, sample_days, usable_spans
from depthstore.times import DAY, HOUR, SECOND

REACH = Reach(2 * SECOND, SECOND)
STEPS_A_DAY = DAY // STEP


def test_no_row_reaches_across_a_gap_that_opens_and_closes_between_two_steps():
    unbroken = np.array([[1_000, 15_031_000], [15_041_000, 29_991_000], [40 * SECOND, 42 * SECOND]])
    assert usable_spans(unbroken, REACH).tolist() == [[21, 141], [171, 290]]


@pytest.mark.parametrize("rows", [1000, 2500, 60_000, 10**6])
def test_sampled_times_are_distinct_usable_and_spread(rows):
    spans = np.array([[5, 900], [1000, 1001], [50_000, 400_000]])
    steps = sample_days([spans], rows) // STEP
    assert len(steps) == min(rows, 350_896)
    assert (np.diff(steps) > 0).all()
    assert np.isin(steps, np.concatenate([np.arange(*span) for span in spans])).all()
    assert steps.mean() == pytest.approx(225_000, rel=0.02)


def test_a_month_has_every_day_and_every_hour_alike():
    times = sample_days([np.array([[60, STEPS_A_DAY - 11]]) + day * STEPS_A_DAY for day in range(30)], 60_000)
    assert np.bincount(times // DAY).tolist() == [2_000] * 30
    assert np.bincount(times % DAY // HOUR) == pytest.approx([2_500] * 24, rel=0.15)
    assert len(np.unique(times // HOUR)) > 0.9 * 30 * 24


def test_a_short_day_leaves_its_share_to_the_others():
    days = [np.array([[0, steps]]) + day * STEPS_A_DAY for day, steps in enumerate([50_000, 1_000, 90_000])]
    assert np.bincount(sample_days(days, 9_000) // DAY).tolist() == [4_000, 1_000, 4_000]


def test_covering_times_are_the_union_of_the_reaches():
    steps = np.unique(np.random.default_rng(2).integers(0, 5000, 100))
    expected = sorted({each + offset for each in steps for offset in range(-20, 11)})
    assert (covering_times(steps * STEP, REACH) // STEP).tolist() == expected
