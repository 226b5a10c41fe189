"""`read_book` gives no book that is known to be wrong."""

import polars as pl
import pytest

from depthstore.book.query import read_book
from depthstore.ingest.pipeline import ingest
from depthstore.times import from_micros
from tests.deriving import judge
from tests.quality.days import DATE, VENUE, add, changed, minute_books, minute_trades, take, with_settings


def absent(lake, frame, depth=1):
    lake = lake.latest()
    times = [from_micros(each + 2_000) for each in frame["timestamp"]]
    rows = read_book(lake, VENUE, "A", times, depth=depth, wide=True)
    assert read_book(lake, VENUE, "A", times, depth=depth)["requested_at"].n_unique() == rows["ts"].count()
    return rows["bid_price_1"].is_null().arg_true().to_list()


@pytest.mark.parametrize("depth", [1, None])
def test_a_malformed_snapshot_is_absent_before_any_check_and_at_any_depth(lake, depth):
    frame = changed(changed(minute_books(rows=20), [3], bid_size_7=0.0), [5], ask_price_9=1.0)
    frame = changed(frame, [8], bid_price_1=pl.col("ask_price_1"))
    take(lake, add(lake, "books", "A", frame))
    assert absent(lake, frame, depth) == [3, 5, 8]


def test_a_held_back_day_has_no_books_until_it_is_corrected_or_accepted(lake):
    frame = minute_books(rows=20)
    take(lake, add(lake, "books", "A", changed(frame, [3], bid_size_2=0.0)))
    judge(lake)
    assert absent(lake, frame) == list(range(20))
    assert absent(with_settings(lake, f'[quality]\naccept = ["{VENUE} A {DATE}"]'), frame) == []
    lake = with_settings(lake, "")
    take(lake, add(lake, "books", "A", frame))
    assert absent(lake, frame) == []


def test_bad_trades_take_no_book_away(lake):
    frame = minute_books(rows=20)
    take(
        lake,
        add(lake, "books", "A", frame),
        add(lake, "trades", "A", changed(minute_trades(), [1], size=0.0)),
    )
    judge(lake)
    assert lake.latest().scan("held_back").collect().height == 1
    assert absent(lake, frame) == []


def test_real_diffs_that_were_saved_as_snapshots_give_no_book(lake, real):
    path = real / "snapshots" / "diffs_saved_as_snapshots.csv.gz"
    assert not ingest(lake, [path], venue="binance-spot", symbol="BTCUSDT").failed
    judge(lake)
    lake = lake.latest()
    times = lake.scan("books").collect()["available_at"].to_list()
    assert times
    assert read_book(lake, "binance-spot", "BTCUSDT", times, depth=3).is_empty()
