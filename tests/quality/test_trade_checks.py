"""Sides and sizes: the faults of real archives, and the sound days that look like them."""

import numpy as np
import polars as pl
import pytest

from depthstore.lake import Lake
from depthstore.market.verdicts import Verdicts
from tests.deriving import judge
from tests.quality.days import add, changed, day, minute_trades, take, with_settings
from tests.quality.test_judge import BOOKS, failed

rng = np.random.default_rng(5)
BUYS = pl.Series(rng.random(1440) < 0.6)
ASKS, BIDS = (pl.Series(BOOKS[name]) for name in ("ask_price_1", "bid_price_1"))
HONEST = minute_trades().with_columns(
    side=pl.when(BUYS).then(pl.lit("buy")).otherwise(pl.lit("sell")), price=ASKS.zip_with(BUYS, BIDS)
)
INVERTED = HONEST.with_columns(pl.col("side").replace({"buy": "sell", "sell": "buy"}))
SELLS = HONEST.with_columns(side=pl.lit("sell"))
WITH_BOOKS = {
    "HONEST": HONEST,
    "INVERTED": INVERTED,
    "FEWINVERTED": INVERTED.head(20),
    "UNRELATED": HONEST.with_columns(pl.col("side").shuffle(seed=1)),
    "SELLSATBOTH": SELLS,
    "SELLSATBID": SELLS.filter(~BUYS),
}
ALONE = {
    "SELLS": SELLS,
    "THIN": SELLS.gather_every(10),
    "SWEEPS": SELLS.with_columns(pl.col("timestamp").gather(pl.int_range(1440) // 100 * 100)),
    "ONEBUY": changed(SELLS, [700], side=pl.lit("buy")),
    "NOSIDES": HONEST.with_columns(side=pl.lit(None, pl.String)),
    "TINY": changed(HONEST, range(100, 244), size=1e-12),
    "ALLTINY": HONEST.with_columns(size=1e-12),
    "ONETINY": changed(HONEST, [3], size=1e-12),
    "SATOSHIS": changed(HONEST, range(500), size=1e-8),
    "DUST": changed(HONEST.with_columns(size=1e7), range(144), size=1e-5),
}


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    lake = Lake.create(tmp_path_factory.mktemp("judged") / "lake")
    paths = [add(lake, f"books-{symbol}", symbol, BOOKS) for symbol in WITH_BOOKS]
    take(lake, *paths, *(add(lake, symbol, symbol, frame) for symbol, frame in (WITH_BOOKS | ALONE).items()))
    judge(lake)
    return lake.latest()


def test_only_wrong_sides_and_sizes_hold_a_day_back(judged):
    assert Verdicts.of(judged).held_back() == {
        day("INVERTED"): ("wrong_sides",),
        day("SELLSATBOTH"): ("one_sided_trades",),
        day("SELLS"): ("one_sided_trades",),
        day("TINY"): ("tiny_sizes",),
        day("ALLTINY"): ("tiny_sizes",),
    }


@pytest.mark.parametrize(
    ("symbol", "expected"),
    [
        ("HONEST", {}),
        ("SATOSHIS", {}),
        ("INVERTED", {"trades.wrong_sides": 1}),
        ("SELLS", {"trades.one_sided_trades": 1440}),
        ("TINY", {"trades.tiny_sizes": 0.1, "trades.dust_sizes": 0.1}),
        ("DUST", {"trades.dust_sizes": 0.1}),
    ],
)
def test_each_fault_fails_its_own_checks(judged, symbol, expected):
    assert failed(judged, day(symbol)) == pytest.approx(expected)


def test_a_bound_that_could_release_or_hold_a_day_makes_only_that_day_wait(judged):
    try:
        lake = with_settings(judged, "[quality]\nmax_one_sided_trades = 100\nmax_wrong_side_share = 1")
        assert Verdicts.of(lake).unjudged() == [day("INVERTED"), day("THIN")]
    finally:
        with_settings(judged, "")
