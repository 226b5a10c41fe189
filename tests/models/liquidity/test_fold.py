from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from threadpoolctl import threadpool_limits

from depthstore.features.events.columns import CONTEXT
from depthstore.models.liquidity.fold import LiquidityFold
from depthstore.models.liquidity.layers import BOOK, FLOW, ladder
from depthstore.models.liquidity.nulls import Null, Shuffler
from depthstore.models.liquidity.releases import release_columns
from depthstore.models.liquidity.settings import FitSettings
from depthstore.models.liquidity.state import POST_COLUMNS
from depthstore.times import Month, instant
from tests.models.liquidity.reference import refit

MARCH, SETTINGS = Month(2024, 3), FitSettings()
LAYERS = ladder(SETTINGS)
OTHERS = ("last_mid", *CONTEXT, *release_columns(SETTINGS))


def windows(extra=()):
    """One every three hours from January to April, and a twin of every fifth."""
    times = [instant("2024-01-01") + timedelta(hours=3 * n) for n in range(960)] + [
        instant(at) for at in extra
    ]
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"window_at": times}
        | {name: rng.random(len(times)) for name in (*BOOK, *FLOW, *OTHERS, *POST_COLUMNS)}
    )
    return (
        pl.concat([frame, frame[:960:5]])
        .sort("window_at")
        .with_row_index("window_id")
        .with_columns(
            kind=pl.lit("event"), cluster_at="window_at", closed_at=pl.col("window_at") + timedelta(minutes=5)
        )
    )


def test_windows_that_cross_into_the_test_month_are_purged():
    fold = LiquidityFold(
        windows(["2024-02-29 23:55", "2024-02-29 23:56", "2024-03-31 23:54", "2024-03-31 23:58"]),
        MARCH,
        SETTINGS,
    )
    assert fold.train["window_at"].max() == instant("2024-02-29 23:55")
    assert (fold.test["window_at"].min(), fold.test["window_at"].max()) == (
        instant("2024-03-01"),
        instant("2024-03-31 23:54"),
    )
    assert fold.summary()["purged_windows"][0] == 1


def test_nothing_is_fitted_on_the_test_month_or_later():
    later = pl.col("window_at") >= instant("2024-03-01")
    altered = windows().with_columns(
        pl.when(later).then(pl.col(pl.Float64) * 3).otherwise(pl.col(pl.Float64))
    )
    one, other = LiquidityFold(windows(), MARCH, SETTINGS), LiquidityFold(altered, MARCH, SETTINGS)
    assert not one.test.equals(other.test)
    assert one.cuts[0] == other.cuts[0] == np.quantile(windows().filter(~later)["spread_5m"], 2 / 3)
    for layer in LAYERS.values():
        np.testing.assert_equal(one.fit(layer), other.fit(layer))


def test_the_recent_marginal_counts_last_month_alone():
    fold = LiquidityFold(windows(), MARCH, SETTINGS)
    february = fold.train.filter(pl.col("window_at").dt.month() == 2)["label"]
    assert fold.fit(LAYERS["recent_marginal"])["counts"][0].tolist() == np.bincount(february).tolist()


def test_the_best_descriptor_is_chosen_in_training():
    """Depth decides the label until March, and spread from then on."""
    severity = (
        pl.when(pl.col("window_at") < instant("2024-03-01"))
        .then(1 - pl.col("depth_5m"))
        .otherwise("spread_5m")
    )
    fold = LiquidityFold(
        windows().with_columns(post_spread=severity, post_depth=1 - severity), MARCH, SETTINGS
    )
    best, depth = (
        fold.predictions(LAYERS[name], fold.fit(LAYERS[name])) for name in ("best_descriptor", "depth")
    )
    assert best.drop("model").equals(depth.drop("model"))


def test_ties_can_flag_every_window():
    fold = LiquidityFold(windows().with_columns(spread_5m=0.1, post_spread=0.1), MARCH, SETTINGS)
    assert fold.cut_rows()["test_share"].to_list() == pytest.approx([1, 1 / 3, 1 / 3], abs=0.08)
    assert fold.shares().filter(state="calm")["n"].sum() == 0


def test_without_trades_only_the_flow_models_are_missing():
    fold = LiquidityFold(windows().with_columns(pl.col(FLOW) * None), MARCH, SETTINGS)
    assert LAYERS.keys() - {layer.name for layer in fold.layers} == {
        "tree_flow",
        "flow_only",
        "context+tree_flow",
        "context+flow_only",
    }
    assert "0 windows with trade data" in fold.summary()["missing"][0]


@pytest.mark.parametrize("blocks, kept", [("month", 1), ("state", 2), ("hour", 3)])
def test_a_shuffle_permutes_within_blocks_and_keeps_twins_alike(blocks, kept):
    rows = LiquidityFold(windows(), MARCH, SETTINGS).train
    shuffler = Shuffler(rows, blocks, [0])
    donors, at = shuffler.donors(0), rows["window_at"]
    same = [(key == key[donors]).all() for key in (at.dt.month(), rows["pre_state"], at.dt.hour())]
    assert same == [True] * kept + [False] * (3 - kept)
    assert at[donors].sort().equals(at) and (at[donors] != at).mean() > 0.7
    assert pl.DataFrame({"at": at, "donor": donors}).n_unique() == at.n_unique()
    assert not np.array_equal(donors, shuffler.donors(1))


def test_a_null_equals_a_plain_refit_by_scikit_learn():
    fold, layer = LiquidityFold(windows(), MARCH, SETTINGS), LAYERS["tree_flow"]
    null = Null(fold, layer, "state", "X")
    assert [layer.inputs[i] for i in null.added] == list(FLOW)
    with threadpool_limits(1):
        expected = refit(
            layer.matrix(null.windows), fold.train["label"].to_numpy(), null.added, null.shuffler.donors(3)
        )
    assert null.probabilities(3) == pytest.approx(expected, abs=1e-9)
