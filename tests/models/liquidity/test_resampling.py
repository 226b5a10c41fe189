import numpy as np
import pytest

from depthstore.models.liquidity.resampling import against, interval
from depthstore.models.liquidity.settings import LiquiditySettings


def test_the_interval_is_that_of_the_events_however_many_rows_each_has():
    gains, settings = np.random.default_rng(0).normal(size=400), LiquiditySettings(draws=4000)
    half = 1.645 * gains.std() / 20
    found = interval(np.repeat(gains, 5), np.repeat(np.arange(400), 5), settings)
    assert found == pytest.approx((gains.mean() - half, gains.mean() + half), abs=0.006)


def test_sixty_four_shuffles_give_no_p_value_under_one_in_sixty_five():
    shuffled = np.arange(64.0)
    assert against(100, shuffled) == (pytest.approx(59.85), 1 / 65, True)
    assert against(59, shuffled)[1:] == (6 / 65, False)


def test_too_few_shuffles_give_no_verdict():
    assert [against(100, np.arange(float(count))).clears for count in (18, 19)] == [None, True]


def test_a_shuffle_that_changes_nothing_is_not_beaten():
    assert against(0.1 + 0.2, np.full(64, 0.3))[1:] == (1, False)
