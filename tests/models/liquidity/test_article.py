"""The article's worked examples of the state and the scores. Those of the windows are with the windows."""

import numpy as np
import polars as pl
import pytest

from depthstore.models.evaluation.losses import brier, joint, log_loss
from depthstore.models.liquidity import state


def test_the_thin_book_is_the_one_in_the_top_tercile():
    windows = pl.DataFrame({"spread_5m": 1.0, "depth_5m": [10.0, 100.0, 1000.0], "abs_imbalance_5m": 0.5})
    descriptors = state.oriented(windows)
    assert descriptors[:, 1].tolist() == [-10, -100, -1000]
    assert state.flags(descriptors, state.fit_cuts(descriptors, 2 / 3))[:, 1].tolist() == [True, False, False]


def test_the_count_is_capped_at_two():
    severe = np.array([[1, 0, 1], [1, 1, 1], [0, 1, 0], [0, 0, 0]])
    assert state.state_names(state.states(severe, np.ones(3))).to_list() == [
        "stressed",
        "stressed",
        "mixed",
        "calm",
    ]


def test_log_loss_is_natural():
    stressed = np.array([0.10, 0.25, 0.456])
    losses = log_loss(np.column_stack([1 - stressed, 0 * stressed, stressed]), np.full(3, 2))
    assert losses.round(3).tolist() == [2.303, 1.386, 0.785]
    assert round(losses[1] - losses[2], 3) == 0.601


def test_brier_is_summed_over_the_classes():
    rows = np.array([[0.21, 0.54, 0.25], [0.0, 0.544, 0.456]])
    assert brier(rows, np.full(2, 2)) == pytest.approx(
        [0.21**2 + 0.54**2 + 0.5625, 0.544**2 + 0.2959], abs=1e-4
    )


def test_the_joint_gain_is_the_mean_of_the_two():
    assert joint(np.array([0.061, 0.046]), np.array([0.028, 0.022])) == pytest.approx([0.0445, 0.034])
