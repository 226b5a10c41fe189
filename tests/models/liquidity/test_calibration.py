"""A small version of the benchmark `liquidity_calibration`."""

from dataclasses import replace
from datetime import date

import polars as pl

from tests.models.liquidity.trials import ECHO, NOISE, PLANTED, WANDERING, Trial, covered

SHORT = replace(NOISE, start=date(2024, 1, 20), days=36, releases_a_month=700, trades_a_minute=1)
"""One fold."""


def test_drift_and_a_daily_cycle_pass_the_articles_gate_and_are_not_robust():
    cells = pl.concat(Trial(replace(SHORT, **WANDERING), seed).cells for seed in range(3))
    assert cells.filter(pl.col("model").is_in(["state", "tree"]))["admitted"].mean() > 0.5
    assert cells["robust"].mean() <= 0.1


def test_trades_that_echo_the_book_add_nothing_to_it():
    cells = Trial(replace(SHORT, **ECHO), 0).cells
    assert cells.filter(model="state")["robust"].all()
    assert cells.filter(model="tree_flow")["joint_gain"].mean() < 0.01


def test_planted_effects_are_found():
    market = replace(SHORT, start=date(2024, 1, 1), days=60, trades_a_minute=2, **PLANTED)
    assert Trial(market, 0).cells["robust"].mean() >= 0.8


def test_noise_earns_no_verdict_and_the_intervals_cover():
    trials = [
        Trial(replace(SHORT, start=date(2024, 1, 10), days=92, releases_a_month=200), seed)
        for seed in range(4)
    ]
    assert pl.concat(trial.cells for trial in trials)["robust"].mean() <= 0.1
    # The true gains come from only three other seeds here, and their error counts against the intervals.
    shares = covered(trials).drop("model").mean().row(0)
    assert all(0.7 <= share < 1 for share in shares), shares
