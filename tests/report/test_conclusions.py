"""A sentence claims no more than its interval shows, wherever the estimate lies."""

import polars as pl
import pytest

from depthstore.report import conclusions

CELL = {
    "model": "logistic",
    "task": "binary",
    "horizon_ms": 500,
    "n": 6_000,
    "accuracy": 0.61,
    "ci_low": 0.59,
    "ci_high": 0.63,
    "majority_rate": 0.51,
    "markout_gross_bps": 12.0,
    "markout_gross_bps_low": 11.0,
    "markout_gross_bps_high": 13.0,
    "markout_net_bps": 1.5,
    "fee_bps": 5.0,
    "interval_basis": "days",
}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {},
            "better than the base rate. Over 500 ms, logistic regression calls 61.0% of 6,000 held-out moves",
        ),
        ({"ci_low": 0.5}, "is not shown to call the next move better"),
        ({"majority_rate": 0.7}, "worse than the base rate"),
        ({}, "made money after fees"),
        ({"markout_gross_bps_low": 10.4}, "not shown to make or to lose money"),
        ({"markout_net_bps": -0.5}, "not shown to make or to lose money"),
        ({"markout_net_bps": -1.5}, "loses money after fees"),
        ({"interval_basis": "within_days"}, "only for the days scored"),
    ],
)
def test_direction(changes, words):
    assert words in " ".join(conclusions.direction(CELL | changes, None, pl.DataFrame()))


def test_liquidity_goes_by_robust_and_names_the_cases():
    rows = [
        ("state", "A", "1m", True, True),
        ("state", "A", "5m", True, True),
        ("state", "B", "1m", False, False),
        ("state", "B", "5m", True, True),
        ("tree_flow", "A", "1m", False, True),
    ]
    steps = pl.DataFrame(rows, ["model", "symbol", "horizon", "robust", "admitted"], orient="row")
    state, flow, caveat = conclusions.liquidity(steps, 0.9)
    assert state.endswith("for A at 1m and 5m, and for B at 5m. That is not shown for B at 1m.")
    assert flow.startswith("It is not shown that recent trades add") and "In 1 case a gain passes" in flow
    assert "5 tests" in caveat and "about 5%" in caveat
    (none,) = conclusions.liquidity(steps.with_columns(robust=None), 0.9)
    assert none.startswith("There is no verdict")


@pytest.mark.parametrize(
    ("low", "gain", "high", "words"),
    [
        (0.1, 0.2, 0.3, "it beats its baseline. Over 900 predictions, its squared error is 10.00% lower"),
        (-0.1, 0.2, 0.5, "is not shown to differ"),
        (-0.3, -0.2, -0.1, "does worse than its baseline"),
        (None, 0.2, None, "there is no verdict"),
    ],
)
def test_a_users_model(low, gain, high, words):
    about = {"venue": "v", "symbol": "S", "metric": "squared_error", "n": 900, "baseline_loss": 2.0}
    verdict = {"gain_low": low, "gain_high": high, "skill": gain / 2, "beats_baseline": low and low > 0}
    assert words in next(conclusions.model(pl.DataFrame([about | verdict])))
