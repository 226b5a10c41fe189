from datetime import date, datetime

import polars as pl
import pytest

from depthstore.errors import DepthstoreError
from depthstore.lake import Day
from depthstore.market.schemas import books_table
from depthstore.models.liquidity import forecast
from depthstore.models.liquidity.fold import PROBABILITIES
from depthstore.times import instant
from tests.deriving import derive, give_verdicts
from tests.minute_lake import VENUE, WINDOW_VIEWS, put

ETH, NOON = "SYNTHETICETH", instant("2024-03-04 12:00:17")


@pytest.mark.parametrize(
    "model", ["marginal", "volatility", "state", "ordered_logit", "tree_flow", "tree_release"]
)
def test_at_a_windows_time_it_gives_the_held_out_prediction(planted, model):
    stored = (
        planted.scan("liquidity_predictions").filter(symbol=ETH, horizon="1m", model=model).collect()[::-97]
    )
    found = forecast(planted.address, VENUE, ETH, stored["window_at"], horizon="1m", model=model)
    assert (
        found.select("ts", "fold", "state").rows() == stored.select("window_at", "fold", "pre_state").rows()
    )
    assert found.select(PROBABILITIES).to_numpy() == pytest.approx(
        stored.select(PROBABILITIES).to_numpy(), abs=1e-12
    )


def test_where_there_is_no_answer_it_says_why(planted):
    found = forecast(planted, VENUE, ETH, ["2024-01-25", NOON, "2024-06-01", NOON])
    assert found["missing"].to_list() == [
        "no fold was trained before this time",
        None,
        "few books before",
        None,
    ]
    assert found["p_calm"].is_null().to_list() == [True, False, True, False]
    assert forecast(planted, VENUE, ETH, []).schema == found.schema


def double_the_bids(lake, day, since):
    key, sizes = Day(VENUE, ETH, day), pl.col("^bid_size.*$")
    rows = (
        lake.latest()
        .scan("books", [key])
        .with_columns(pl.when(pl.col("ts") >= since).then(sizes * 2).otherwise(sizes))
    )
    put(lake, books_table(20), key, rows.collect())


def test_it_sees_no_future_and_refuses_a_stale_fold(copied):
    before = forecast(copied, VENUE, ETH, NOON)
    double_the_bids(copied, NOON.date(), NOON)
    with pytest.raises(DepthstoreError, match="quality checks"):
        forecast(copied, VENUE, ETH, NOON)
    derive(give_verdicts(copied), *WINDOW_VIEWS)
    assert forecast(copied, VENUE, ETH, NOON).equals(before)
    double_the_bids(copied, date(2024, 2, 5), instant("2024-02-05"))
    with pytest.raises(DepthstoreError, match=r"fold 2024-03 .* stale"):
        forecast(copied, VENUE, ETH, NOON)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"symbol": "X"}, "no books of"),
        ({"horizon": "2m"}, "1m, 5m"),
        ({"model": "x"}, "tree_flow"),
        ({"at": datetime(2024, 3, 1)}, "time zone"),
    ],
)
def test_bad_requests(planted, changes, message):
    with pytest.raises(DepthstoreError, match=message):
        forecast(planted, **{"venue": VENUE, "symbol": ETH, "at": NOON} | changes)
