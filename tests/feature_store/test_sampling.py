from fractions import Fraction

import numpy as np
import polars as pl
import pytest

from depthstore import DepthstoreError, FeatureStore
from depthstore.labels import Return
from depthstore.lake import Lake
from depthstore.sampling import EveryTrade, VolumeBars
from depthstore.times import DAY, SECOND, from_micros
from tests.feature_store.lakes import build_views, take
from tests.feature_store.markets import FIRST, HOLE, LAST, LATENCY, MIDNIGHT, ONE, VENUE, stamps

SAMPLERS = ["700ms", EveryTrade(), VolumeBars(1), VolumeBars(450, unit="turnover")]


def sampled(store, every, **options):
    data = store.training_set(
        ["book_state:mid"], [Return("1s")], every=every, instruments=ONE, keep_unlabelled=True, **options
    )
    return stamps(data.frame)


def test_a_grid_covers_the_time_that_has_data(market):
    times = set(sampled(market.store, "1s"))
    recorded = {*range(FIRST + SECOND, HOLE[0], SECOND), *range(HOLE[1] + SECOND, LAST, SECOND)}
    # A silence is taken to be real for 5 s, or for the trades' longer patience.
    silent = {edge + second * SECOND for edge in (FIRST - 10 * SECOND, HOLE[0], LAST) for second in range(11)}
    assert recorded <= times <= recorded | silent and min(times) >= FIRST
    start = MIDNIGHT - SECOND - 3
    between = sampled(market.store, "700ms", start=from_micros(start), end=from_micros(start + 2_100_000))
    assert between == [start, start + 700_000, start + 1_400_000]


def test_trades_are_sampled_when_they_became_known(market):
    expected = sorted({time + LATENCY for time in market.trades["timestamp"]})
    assert sampled(market.store, EveryTrade()) == expected and len(expected) < market.trades.height


@pytest.mark.parametrize("bars", SAMPLERS[2:], ids=str)
def test_volume_bars_equal_a_plain_count(market, bars):
    expected, run, total = set(), None, 0
    for time, price, size in market.trades.select(pl.col("timestamp") + LATENCY, "price", "size").rows():
        if run != (run := (time // DAY, time > HOLE[1])):
            total = 0
        total += Fraction(str(size)) * (Fraction(str(price)) if bars.unit == "turnover" else 1)
        if total >= bars.size:
            expected.add(time)
            total %= bars.size
    assert sampled(market.store, bars) == sorted(expected) and len(expected) > 50
    later = MIDNIGHT + 30 * SECOND
    assert sampled(market.store, bars, start=from_micros(later)) == sorted(t for t in expected if t >= later)


@pytest.mark.parametrize(
    ("parting", "later_rows"), [(MIDNIGHT - 20 * SECOND, 30), (MIDNIGHT - LATENCY - 1, 0)]
)
def test_the_same_past_gives_the_same_times(market, tmp_path, parting, later_rows):
    for name, rows in (("books", market.books), ("trades", market.trades)):
        past, future = rows.filter(pl.col("timestamp") <= parting), rows.filter(pl.col("timestamp") > parting)
        future = future.head(later_rows).with_columns(
            pl.col("timestamp") + 600 * SECOND, pl.col("^size$") * 1_000
        )
        pl.concat([past, future]).write_parquet(tmp_path / f"{name}.parquet")
    now = parting + LATENCY + 1
    lake = take(Lake.create(tmp_path / "lake"), *tmp_path.glob("*.parquet"), venue=VENUE)
    build_views(lake, "book_state")
    for every in ["1s", *SAMPLERS]:
        one, other = (np.array(sampled(store, every)) for store in (market.store, FeatureStore(lake.address)))
        assert one[one <= now].tolist() == other[other <= now].tolist() != []
        assert one.tolist() != other.tolist()


def test_what_cannot_be_sampled_is_refused(market, built_once):
    with pytest.raises(DepthstoreError, match=r"EveryTrade\(\) needs trades"):
        FeatureStore(built_once.address).training_set(["book_state"], [Return("1m")], every=EveryTrade())
    with pytest.raises(DepthstoreError, match="holds at most 200,000,000"):
        sampled(market.store, "1us")
    with pytest.raises(DepthstoreError, match="every must be above 0s"):
        sampled(market.store, "0s")
    with pytest.raises(DepthstoreError, match="size must be a number above 0; got 0"):
        VolumeBars(0)
