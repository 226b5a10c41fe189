import numpy as np
import pytest

from depthstore.models.direction.labels import classify, fit_epsilon


def test_epsilon_evens_the_classes():
    moves = np.random.default_rng(1).normal(size=3000)
    assert np.bincount(classify(moves, fit_epsilon(moves)) + 1) == pytest.approx([1000] * 3, abs=40)


@pytest.mark.parametrize(("counts", "epsilon"), [([1, 1, 90, 1, 1], 0), ([30, 15, 5, 15, 30], 0.1)])
def test_epsilon_comes_as_near_as_ties_allow(counts, epsilon):
    assert fit_epsilon(np.repeat([-0.2, -0.1, 0, 0.1, 0.2], counts)) == epsilon
