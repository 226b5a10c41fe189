"""A spread's prices can be zero or negative."""

from depthstore.book.query import read_book
from depthstore.times import from_micros
from tests.deriving import judge
from tests.feature_store.lakes import build_views
from tests.ingest.readers.samples import T, lines, written
from tests.streams import load, query


def test_its_book_is_served_and_features_relative_to_its_mid_are_null(lake, tmp_path):
    header = "exchange,symbol,timestamp,local_timestamp,is_snapshot,side,price,amount"
    rows = (f"deribit,BTC-FS-28MAR25_PERP,{T},{T},true,{level}" for level in ("bid,-12.5,3", "ask,3,1"))
    load(lake, written(tmp_path, lines(header, *rows)))
    judge(lake)
    book = read_book(lake.latest(), "deribit", "BTC-FS-28MAR25_PERP", from_micros(T + 2_000))
    assert book.select("bid_price", "ask_price").rows() == [(-12.5, 3)]
    build_views(lake, "book_state", "book_shape")
    assert query(lake, "select mid, imbalance_1, rel_spread from features.book_state").rows() == [
        (-4.75, 0.5, None)
    ]
    assert query(lake, "select spread, bid_slope, ask_depth_1bp from features.book_shape").rows() == [
        (15.5, None, None)
    ]
