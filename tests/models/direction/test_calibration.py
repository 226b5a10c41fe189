"""A small version of `python -m benchmarks direction_calibration`, and the walk forward that it rests on."""

from datetime import date

import polars as pl
import pytest

from depthstore.report.blocks import Chart, Text
from depthstore.report.sections import direction
from tests.models.direction.calibration import NULL_MARKETS, coverage, studied, verdicts
from tests.models.direction.markets import table

SMALL = {"days": 6, "days_before": 2, "refit_days": 3, "inputs": ["features"]}


@pytest.fixture(scope="module")
def lakes(tmp_path_factory):
    markets = (*NULL_MARKETS, "planted, not linear")
    return {each: studied(tmp_path_factory.mktemp("market"), each, [500], **SMALL) for each in markets}


def walked(lake):
    return table(lake, "scores").filter(sample="all", test_set="walk_forward")


def test_markets_with_nothing_to_trade_earn_no_verdict_and_their_intervals_hold_zero(lakes):
    scores = pl.concat(table(lakes[each], "scores") for each in NULL_MARKETS).filter(sample="all")
    found = verdicts(scores)
    assert found["cells"] == 32 and max(found["robust"], found["beats_logistic"]) <= 0.1
    assert coverage(scores, "noise").filter(score="edge_bps")["holds"].mean() >= 0.9


def test_trees_do_not_beat_logistic_regression_on_noise(lakes):
    trees = table(lakes["noise"], "scores").filter(model="lightgbm", sample="all")
    assert trees.height == 8 and trees["log_loss_gain_low"].max() <= 0


def test_the_null_markets_would_fool_a_plainer_verdict(lakes):
    assert (walked(lakes["drift"])["markout_gross_bps"] > 0).all()
    assert (walked(lakes["trade echo"]).filter(task="binary")["ci_low"] > 0.5).all()


def test_a_planted_effect_is_found_by_the_model_that_can_see_it(lakes):
    trees = walked(lakes["planted, not linear"]).filter(model="lightgbm")
    assert trees["robust"].to_list() == trees["beats_logistic"].to_list() == [True, True]


def test_probabilities_are_at_the_real_base_rates(lakes):
    rows = table(lakes["noise"], "predictions").filter(task="ternary", test_set="walk_forward")
    flat = (rows["label"] == 0).mean()
    assert flat > 0.5 and rows["p_flat"].mean() == pytest.approx(flat, abs=0.07)


def test_each_day_is_scored_by_a_model_from_before_it(lakes):
    lake, arm = lakes["noise"], {"model": "logistic", "task": "binary"}
    rows = table(lake, "predictions").filter(**arm).with_columns(day=pl.col("ts").dt.date())
    trained = rows.join(table(lake, "folds").filter(**arm).select("fold", "trained_until"), "fold")
    assert trained.height == rows.height and (trained["trained_until"] < trained["ts"]).all()
    folds = rows.unique(["test_set", "day", "fold"]).sort("day")
    assert folds.filter(test_set="later_month")["fold"].to_list() == ["2025-02-01"] * 6
    assert folds.filter(test_set="walk_forward")["fold"].to_list()[:4] == [*["2025-02-01"] * 3, "2025-02-04"]
    assert folds.filter(test_set="walk_forward")["fold"][-1] == "2025-02"
    right = (pl.col("label") == pl.when(pl.col("p_up") > pl.col("p_down")).then(1).otherwise(-1)).mean()
    expected = rows.filter(test_set="walk_forward").group_by("day").agg(right).sort("day")
    days = table(lake, "day_scores").filter(**arm, test_set="walk_forward")
    assert days["day"].to_list() == [date(2025, 2, each) for each in range(1, 7)]
    assert days["accuracy"].to_list() == pytest.approx(expected["label"].to_list())


def test_the_report_leads_with_the_verdicts_and_draws_each_day(lakes):
    blocks = list(direction.blocks(lakes["planted, not linear"]))
    assert any("arms are robust over 6 days" in each.text for each in blocks if isinstance(each, Text))
    assert any(each.caption.startswith("Day by day") for each in blocks if isinstance(each, Chart))
