import numpy as np
import pytest
from scipy import stats

from depthstore.models.evaluation.intervals import block_interval


def test_equal_blocks_give_students_interval_of_their_means():
    values = np.random.default_rng(0).normal(size=(4, 50))
    expected = stats.ttest_1samp(values.mean(axis=1), 0).confidence_interval(0.9)
    assert block_interval(values.ravel(), np.repeat(list("abcd"), 50), 0.9) == pytest.approx(tuple(expected))


def test_the_means_and_counts_of_blocks_stand_for_their_rows():
    counts = np.array([3, 50, 20, 7])
    blocks, values = np.repeat(np.arange(4), counts), np.random.default_rng(0).normal(size=80)
    found = block_interval(np.bincount(blocks, values) / counts, np.arange(4), 0.9, counts=counts)
    assert found == pytest.approx(block_interval(values, blocks, 0.9))


def test_two_blocks_give_no_interval():
    found = block_interval(np.ones(10), np.arange(10) % 2, 0.9)
    assert found == (None, None)
    assert not found.above_zero


@pytest.mark.parametrize("sizes", [[60] * 3, [20, 60, 60], [10, 40, 40, 40, 15], [30] * 20])
@pytest.mark.parametrize("between_blocks", [0.0, 1.0])
def test_it_covers_at_its_level(sizes, between_blocks):
    rng, blocks = np.random.default_rng(1), np.repeat(np.arange(len(sizes)), sizes)
    covered = []
    for _ in range(600):
        values = rng.normal(0, between_blocks, len(sizes))[blocks] + rng.exponential(size=len(blocks))
        low, high = block_interval(values, blocks, 0.9)
        covered.append(low <= 1 <= high)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.04)


def test_it_covers_a_mean_over_strata():
    rng, blocks, recalls = np.random.default_rng(2), np.repeat(np.arange(5), 200), np.array([0.3, 0.9, 0.6])
    covered = []
    for _ in range(600):
        labels = rng.choice(3, len(blocks), p=[0.1, 0.8, 0.1])
        right = rng.random(len(blocks)) < recalls[labels] + rng.normal(0, 0.03, 5)[blocks]
        low, high = block_interval(right, blocks, 0.95, strata=labels)
        covered.append(low <= recalls.mean() <= high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)
