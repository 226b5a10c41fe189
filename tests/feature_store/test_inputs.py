from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from depthstore import FeatureStore
from depthstore.feature_store.build import inputs
from depthstore.lake import Lake
from tests.feature_store.lakes import SYMBOL, at, build_views, minute_file, requests, take
from tests.streams import MIDNIGHT, NOON, diff, rest, write


def test_a_day_in_pieces_is_the_whole_day_and_reads_span_its_row_groups(tmp_path, monkeypatch):
    steps, names, tables = np.arange(50_000), ("book_state", "bars_1s", "forward_10s"), []
    prices = {
        "timestamp": MIDNIGHT + 100 * (steps - 10_000),
        "bid_price_1": steps + 9.0,
        "ask_price_1": steps + 11.0,
    }
    pl.DataFrame(prices | {"bid_size_1": 1.0, "ask_size_1": 2.0}).write_parquet(tmp_path / "top.parquet")
    for rows in (10**6, 12_000):
        monkeypatch.setattr(inputs, "_PIECE_ROWS", rows)
        lake = Lake.create(tmp_path / str(rows))
        take(lake, tmp_path / "top.parquet", symbol=SYMBOL)
        assert set(build_views(lake, *names, audit=True).values()) == {None}
        store = FeatureStore(lake.address)
        tables.append(
            [
                store.sql(f"from {'labels' if '10s' in name else 'features'}.{name} order by ts")
                for name in names
            ]
        )
    for whole, pieces in zip(*tables, strict=True):
        assert_frame_equal(whole, pieces, check_exact=True)
    chosen = np.random.default_rng(0).choice(steps, 300).tolist()
    asked = requests(
        *(at("02-01T00:00:00.001") + timedelta(milliseconds=100 * (each - 10_000)) for each in chosen)
    )
    assert store.get_features(asked, ["book_state"])["mid"].to_list() == [each + 10 for each in chosen]


def test_a_busy_day_gives_the_same_smoothed_mids_from_fewer_books(tmp_path, monkeypatch):
    random, tables = np.random.default_rng(0), []
    # Times are whole milliseconds, so some books become available exactly on the grid.
    books = {"timestamp": MIDNIGHT + random.integers(1, 30, 70_000).cumsum(), "bid_size_1": 1.0}
    prices = {"bid_price_1": random.uniform(90, 99, 70_000), "ask_price_1": 101.0, "ask_size_1": 2.0}
    pl.DataFrame(books | prices).write_parquet(tmp_path / "top.parquet")
    for rows in (10**6, 1_000):
        monkeypatch.setattr(inputs, "_TOO_LONG_TO_COPY", rows)
        lake = take(Lake.create(tmp_path / str(rows)), tmp_path / "top.parquet", symbol=SYMBOL)
        build_views(lake, "smoothed_mid")
        tables.append(FeatureStore(lake.address).sql("from features.smoothed_mid order by ts"))
    assert tables[0].height > 10_000
    assert_frame_equal(*tables, check_exact=True)


@pytest.mark.parametrize("minutes", [1, 5, 60])
def test_slow_sources_with_holes_pass_the_audit(lake, minutes):
    files = [minute_file(lake, at(f"01-{day}T00:00").date()) for day in (30, 31)]
    for file in files:
        pl.read_parquet(file).filter(pl.int_range(1440) % 400 < 300).gather_every(minutes).write_parquet(file)
    take(lake, *files)
    names = "book_state", "volatility", "bars_1m", "forward_1m", "forward_5m"
    assert set(build_views(lake, *names, audit=True).values()) == {None}
    assert (
        FeatureStore(lake.address).get_features(requests("01-31T02:59"), ["book_state"])["mid"][0] > 310_000
    )


@pytest.mark.parametrize(("same_file", "volume"), [(True, None), (False, 0)])
def test_a_gap_voids_only_the_trades_that_were_recorded_with_the_books(lake, tmp_path, same_file, volume):
    """A futures trade id is skipped, which alone proves no loss."""

    def trade(number, ms):
        data = {
            "e": "trade",
            "E": ms,
            "T": ms,
            "s": SYMBOL,
            "t": number,
            "p": "100",
            "q": "1",
            "m": True,
            "X": "MARKET",
        }
        return ms + 5, {"stream": "abcusdt@trade", "data": data}

    books = [
        rest(10, NOON, [(99, 1)], [(101, 1)], futures=True),
        diff(10, 11, NOON + 1_100, pu=9),
        diff(20, 21, NOON + 2_500, pu=19),
    ]
    trades = [trade(1, NOON - 500), trade(2, NOON + 50), trade(3, NOON + 1_200), trade(5, NOON + 6_000)]
    files = [sorted(books + trades, key=lambda each: each[0])] if same_file else [books, trades]
    take(lake, *(write(tmp_path / f"{i}.jsonl", each) for i, each in enumerate(files)), venue="binance-usdm")
    build_views(lake, "trade_flow_1s")
    asked = requests("01-31T12:00:01", "01-31T12:00:04").with_columns(venue=pl.lit("binance-usdm"))
    assert FeatureStore(lake.address).get_features(asked, ["trade_flow_1s"])["volume"].to_list() == [
        1,
        volume,
    ]
