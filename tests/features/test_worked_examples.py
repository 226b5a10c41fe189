"""Views on books, trades and releases small enough to work out by hand."""

from datetime import timedelta

import polars as pl
import pytest

from depthstore import FeatureStore
from tests.feature_store.lakes import at, build_views, minute_lake, requests, take
from tests.streams import MIDNIGHT, NOON, bybit, write


def rows_of(lake, tmp_path, view, messages):
    take(lake, write(tmp_path / "stream.jsonl", messages))
    build_views(lake, view)
    return FeatureStore(lake.address).sql(
        f"from {'labels' if 'forward' in view else 'features'}.{view} order by ts, sequence"
    )


def snapshots(*books, depth=200):
    return [bybit("snapshot", 10 + i, NOON + 100 * i, *book, depth=depth) for i, book in enumerate(books)]


def test_book_state_has_the_articles_numbers(lake, tmp_path):
    bids = list(zip(range(103_700, 0, -10), [12, 8, 5, 3, 2], strict=False))
    asks = list(zip(range(103_710, 10**6, 10), [4, 6, 8, 10, 12], strict=False))
    moved = [
        [(price + by, size) for (price, size), by in zip(side, [1, 0.4, -0.2, 0, 0], strict=True)]
        for side in (bids, asks)
    ]
    books = (bids, asks), moved, ([(99_995, 800)], [(100_005, 200)]), ([], [(100_005, 200)])
    first, second, thin, one_sided = rows_of(lake, tmp_path, "book_state", snapshots(*books)).to_dicts()
    assert (first["mid"], first["imbalance_1"], first["imbalance_5"]) == (103_705, 0.5, pytest.approx(-1 / 7))
    assert first["weighted_mid_change"] is None and round(second["weighted_mid_change"], 3) == 0.618
    assert (thin["rel_spread"], thin["imbalance_20"], thin["depth_20"]) == (0.0001, 0.6, 1_000)
    assert (one_sided["mid"], one_sided["imbalance_1"], one_sided["depth_20"]) == (None, -1, 200)


def test_shallow_sources_and_crossed_books_are_null(lake, tmp_path):
    prices = {"timestamp": [NOON, NOON + 100], "bid_price_1": [99.0, 102], "ask_price_1": [101.0, 101]}
    pl.DataFrame(prices | {"bid_size_1": 3.0, "ask_size_1": 1.0}).write_csv(tmp_path / "top.csv")
    take(lake, tmp_path / "top.csv", symbol="ABCUSDT")
    build_views(lake, "book_state")
    rows = FeatureStore(lake.address).sql(
        "select mid, imbalance_1, imbalance_5, depth_20 from features.book_state"
    )
    assert rows.rows() == [(100, 0.5, None, None), (None,) * 4]


def test_depth_and_cost_are_null_beyond_the_visible_book(lake, tmp_path):
    book = [(9_999, 0.5), (9_995, 1)], [(10_001, 0.5), (10_004, 1)]
    row = rows_of(lake, tmp_path, "book_shape", snapshots(book)).row(0, named=True)
    assert [row[name] for name in ("bid_depth_1bp", "bid_depth_5bp", "ask_depth_5bp", "buy_cost_100k")] == [
        0.5,
        1.5,
        None,
        None,
    ]
    assert row["buy_cost_10k"] == pytest.approx(10_000 / (0.5 + 4_999.5 / 10_004) - 10_000)


def broken_stream(start):
    """The mid is 100 for 3 s, and then messages are lost. From a snapshot at 5 s it is 200."""
    messages = [bybit("snapshot", 5, start, [(99, 1)], [(101, 1)])]
    messages += [bybit("delta", 5 + i, start + 500 * i, [(99, 1 + i)]) for i in range(1, 7)]
    messages += [
        bybit("delta", 30, start + 3_500),
        bybit("snapshot", 40, start + 5_000, [(199, 50)], [(201, 1)]),
    ]
    return messages + [bybit("delta", 40 + i, start + 5_000 + 500 * i, [(199, 50 + i)]) for i in range(1, 7)]


def by_second(rows, name):
    return {row["ts"].second: row[name] for row in rows.to_dicts()}


def test_flow_and_labels_never_cross_a_gap(lake, tmp_path):
    flow = by_second(rows_of(lake, tmp_path, "book_flow", broken_stream(NOON)), "ofi_1")
    assert [flow.get(second, "no row") for second in range(1, 9)] == [
        None,
        2,
        2,
        None,
        "no row",
        None,
        2,
        2,
    ]
    # No book has arrived at 0 s or 5 s. The labels of 2 s and 7 s would end after their stretch's last book.
    labels = rows_of(lake, tmp_path, "forward_1s", broken_stream(NOON))
    assert by_second(labels, "return_1s") == {1: 0, 6: 0}
    assert labels["label_start_at"].to_list() == [at("01-31T12:00:01.498"), at("01-31T12:00:06.498")]


def test_smoothers_restart_after_a_gap_and_at_midnight(lake, tmp_path):
    messages = [*broken_stream(MIDNIGHT - 8_000), bybit("delta", 47, MIDNIGHT + 3_000)]
    rows = rows_of(lake, tmp_path, "smoothed_mid", messages)
    assert set(rows["mid_kalman"].drop_nulls()) == {100, 200}
    warm = pl.col("mid_savgol_edge").is_not_null()
    starts = rows.filter(warm & ~warm.shift())["ts"].to_list()
    assert starts == [at("01-31T23:59:54.1"), at("01-31T23:59:59.1"), at("02-01T00:00:02")]


def test_no_trades_is_zero_and_no_trade_data_is_null(lake, tmp_path):
    """The first six trades set a pace at which the 198 s before the last are no loss."""
    trades = {
        "timestamp": [NOON + 1_000 * second for second in (*range(-110, 0, 20), 1, 2, 200)],
        "side": ["buy"] * 7 + ["sell", "buy"],
        "price": [100.0] * 7 + [104, 101],
        "size": [1.0] * 6 + [3, 1, 1],
    }
    pl.DataFrame(trades).write_csv(tmp_path / "trades.csv")
    take(lake, tmp_path / "trades.csv", symbol="ABCUSDT")
    build_views(lake, "trade_flow")
    asked = requests(*(f"01-31T{each}" for each in ("11:30", "11:59", "12:00:59", "12:01", "12:02", "12:30")))
    rows = (
        FeatureStore(lake.address)
        .get_features(asked, ["trade_flow"])
        .select("volume", "signed_volume", "vwap")
    )
    assert rows.rows() == [(None,) * 3, (None,) * 3, (3, 3, 100), (4, 2, 101), (0, 0, None), (None,) * 3]


def test_the_release_clock_is_exact_and_knows_no_schedule_too_early(tmp_path):
    lake, release = minute_lake(tmp_path), at("01-31T13:30:20")
    lines = [
        "time,currency,event,impact",
        "2025-01-29T09:00:00Z,JPY,A,low",
        "2025-01-31T13:30:20Z,EUR,B,high",
    ]
    (tmp_path / "calendar.csv").write_text("\n".join(lines))
    take(lake, tmp_path / "calendar.csv", venue=None)
    build_views(lake, "release_clock")
    asked = requests(
        *(release + timedelta(seconds=each) for each in (-86_401, -86_399, -0.25, 0, 12.5, 2 * 86_400))
    )
    rows = FeatureStore(lake.address).get_features(asked, ["release_clock"])
    assert rows["seconds_to_release"].to_list() == [None, 86_399, 0.25, None, None, None]
    assert rows["seconds_since_high_release"].to_list() == [None, None, None, 0, 12.5, None]
