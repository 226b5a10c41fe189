import numpy as np
import pytest
from scipy.signal import savgol_filter

from depthstore.features.smoothers import LAG, kalman, savgol_edge, savgol_lagged, savgol_weights

WALK = 100 + np.cumsum(np.random.default_rng(0).normal(size=80))


def test_the_worked_weights():
    ahead = savgol_weights()[LAG:]
    assert np.round([ahead[0], ahead[1], ahead[1:6].sum(), ahead[10]], 4).tolist() == [
        0.1076,
        0.1059,
        0.4479,
        -0.0559,
    ]


def test_the_worked_kalman_step():
    assert kalman(np.array([103_700, 103_706]), 0.25, 1, first_variance=0.25)[1] == pytest.approx(
        103_702, abs=1e-9
    )


def test_the_centred_smoother_is_the_lagged_one_dated_too_early():
    np.testing.assert_allclose(savgol_lagged(WALK)[2 * LAG :], savgol_filter(WALK, 21, 3)[LAG:-LAG])


def test_the_edge_is_the_cubic_at_its_newest_point():
    fitted = [np.polyfit(np.arange(-20, 1), WALK[end - 21 : end], 3)[-1] for end in range(21, 81)]
    np.testing.assert_allclose(savgol_edge(WALK), [np.nan] * 20 + fitted)


@pytest.mark.parametrize(
    "smooth", [savgol_lagged, savgol_edge, lambda x, restart=None: kalman(x, 0.25, 1, restart)]
)
def test_nothing_carries_over_a_restart_or_between_columns(smooth):
    both = smooth(np.column_stack([WALK, -WALK]), np.arange(80) == 35)
    np.testing.assert_allclose(both[:, 1], -np.append(smooth(WALK[:35]), smooth(WALK[35:])))
