import numpy as np
import pytest

from depthstore.models.direction.labels import Touch, classify, fit_epsilon, inverse_frequency
from depthstore.models.direction.sampling import Books, ordered_stamps


def touch(ts, bid, ask):
    return Touch(Books(ordered_stamps(np.array(ts)), None, None, np.array(bid), np.array(ask)))


def test_moves_and_markouts_equal_a_plain_search_even_where_stamps_step_back():
    rng = np.random.default_rng(0)
    ts = np.arange(400) * 100 + rng.integers(-80, 80, 400)
    bid = 1000 + rng.integers(-2, 3, 400).cumsum() * 0.5
    ask = bid + rng.integers(1, 3, 400) * 0.5
    times = np.arange(200, 38_000, 100)
    outcome = touch(ts, bid, ask).outcome(times, 500, 130)
    for time, move, markout, spread in zip(times, *outcome, strict=True):
        a, b, c, d = (np.flatnonzero(ts <= time + each)[-1] for each in (0, 500, 130, 630))
        mid = (bid + ask) / 2
        assert move == mid[b] - mid[a]
        assert markout == pytest.approx((mid[d] / mid[c] - 1) * 1e4)
        assert markout - spread == pytest.approx((bid[d] - ask[c]) / mid[c] * 1e4)


def test_a_spread_that_widens_about_the_same_mid_is_no_move():
    ticks = np.arange(19_000, 21_000)
    bid, ask = (np.column_stack(each).ravel() / 1e4 for each in ([ticks, ticks - 1], [ticks + 1, ticks + 2]))
    assert ((bid + ask)[::2] != (bid + ask)[1::2]).any()
    assert not touch(np.arange(len(bid)), bid, ask).outcome(np.arange(0, len(bid), 2), 1, 0).move.any()


def test_epsilon_evens_the_classes():
    moves = np.random.default_rng(1).normal(size=3000)
    assert np.bincount(classify(moves, fit_epsilon(moves)) + 1) == pytest.approx([1000] * 3, abs=40)


@pytest.mark.parametrize(("counts", "epsilon"), [([1, 1, 90, 1, 1], 0), ([30, 15, 5, 15, 30], 0.1)])
def test_epsilon_comes_as_near_as_ties_allow(counts, epsilon):
    assert fit_epsilon(np.repeat([-0.2, -0.1, 0, 0.1, 0.2], counts)) == epsilon


def test_each_class_weighs_the_same():
    codes = np.repeat([0, 1, 2], [10, 80, 30])
    assert np.bincount(codes, inverse_frequency(codes)) == pytest.approx([40, 40, 40])
