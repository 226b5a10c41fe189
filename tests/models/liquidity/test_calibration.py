"""A small version of the benchmark `liquidity_calibration`."""

from dataclasses import replace
from datetime import date
from functools import partial

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from depthstore.features.library import windows
from depthstore.models.liquidity.settings import LiquiditySettings
from tests.models.liquidity import conftest
from tests.models.liquidity.trials import ECHO, HOLDS, NOISE, PLANTED, SYMBOL, WANDERING, Trial, intervals

SHORT = replace(NOISE, start=date(2024, 1, 20), days=36, releases_a_month=700, trades_a_minute=1)
"""One fold."""


def whole_cells(*trials):
    return pl.concat(trial.cells for trial in trials).filter(regime="all")


def test_a_trial_gives_the_scores_that_a_lake_does(planted):
    cell = ["panel", "regime", "model", "baseline"]
    found = Trial(conftest.PLANTED, 0, LiquiditySettings.of(planted)).cells.sort(cell)
    stored = planted.scan("liquidity_scores").filter(symbol=SYMBOL, horizon="5m").collect()
    stored = stored.join(found, on=cell, how="semi").sort(cell)
    gate = [*cell, "n", "admitted", "joint_gain", "ci_low", "ci_high"]
    assert len(found) == 32
    assert_frame_equal(found.select(gate), stored.select(gate))
    # A lake nulls its very first summary, which moves the first day's context a little.
    ours, theirs = (each.filter(regime="all")["context_gain"].to_numpy() for each in (found, stored))
    assert ours == pytest.approx(theirs, abs=0.01)


def test_drift_and_a_daily_cycle_pass_the_articles_gate_and_are_not_robust():
    cells = whole_cells(*(Trial(replace(SHORT, **WANDERING), seed) for seed in range(3)))
    assert cells.filter(pl.col("model").is_in(["state", "tree"]))["admitted"].mean() >= 0.5
    assert cells["robust"].mean() <= 0.1


def test_trades_that_echo_the_book_gain_only_if_they_are_fresher_than_it(monkeypatch):
    market, view = replace(SHORT, **ECHO), windows.window_summaries
    cells = whole_cells(Trial(market, 1))
    assert cells.filter(model="state")["robust"].all() and not cells.filter(model="tree_flow")["robust"].any()

    fresher = replace(view, function=partial(view.function, flow_ends_with_books=False))
    monkeypatch.setattr(windows, "window_summaries", fresher)
    assert whole_cells(Trial(market, 1)).filter(model="tree_flow")["admitted"].all()


def test_planted_effects_are_found():
    market = replace(
        SHORT, start=date(2024, 1, 1), days=60, releases_a_month=1200, trades_a_minute=2, **PLANTED
    )
    assert whole_cells(Trial(market, 0))["robust"].mean() >= 0.8


def test_noise_earns_no_verdict_and_the_intervals_cover():
    market = replace(SHORT, start=date(2024, 1, 10), days=92, releases_a_month=200)
    trials = [Trial(market, seed) for seed in range(4)]
    assert whole_cells(*trials)["robust"].mean() <= 0.1
    found, cell = intervals(trials), ["panel", "regime", "model"]
    ends = pl.col("^.*ci_(low|high)$")
    stated, judged = trials[0].cells.sort(cell), found.filter(own=True, seed=0).sort(cell)
    assert_frame_equal(judged.select(ends), stated.select(ends), check_column_order=False)
    # The true gains come from only three other seeds here, and their error counts against the intervals.
    shares = found.select(**HOLDS).mean().row(0)
    assert all(0.7 <= share < 1 for share in shares), shares
