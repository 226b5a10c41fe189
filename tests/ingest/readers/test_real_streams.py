import gzip
import json
import zipfile
from bisect import bisect_right

import polars as pl
import pytest

from depthstore.book.query import read_book
from depthstore.ingest.pipeline import ingest
from depthstore.market.schemas import level_columns
from tests.streams import PlainBook, load, plain_proven, plain_tops, query

TOUCH = level_columns(1)


@pytest.mark.parametrize(
    ("name", "diffs", "matches", "last", "trades"),
    [
        ("usdm_btcusdt", 9_017, 625, (63867.4, 0.002, 63867.5, 5.045), 10_701),
        ("usdm_ethusdt", 8_923, 834, (3418.62, 0.007, 3418.63, 12.271), 13_655),
        ("spot_btcusdt", 6_493, 1_072, (61602.01, 1.67177, 61602.02, 2.66795), 19_904),
    ],
)
def test_binance_recordings_match_the_exchanges_own_ticker(lake, real, name, diffs, matches, last, trades):
    paths = sorted((real / "binance").glob(f"{name}_*"))
    load(lake, *paths)
    books = query(lake, "from books order by date, sequence")
    messages = [
        json.loads(line.partition(b" ")[2])
        for path in paths
        for line in gzip.decompress(path.read_bytes()).splitlines()
    ]
    snapshot = next(each for each in messages if "lastUpdateId" in each)
    tickers = {
        each["data"]["u"]: tuple(float(each["data"][key]) for key in "bBaA")
        for each in messages
        if each.get("stream", "").endswith("bookTicker")
    }
    after = books.filter(pl.col("update_id") > snapshot["lastUpdateId"])
    shared = [row for row in after.select("update_id", *TOUCH).rows() if row[0] in tickers]
    assert (after.height, len(shared), after.select(TOUCH).row(-1)) == (diffs, matches, last)
    assert all(row[1:] == tickers[row[0]] for row in shared)
    assert (query(lake, "from gaps").height, query(lake, "from trades").height) == (0, trades)
    assert books["available_at"].is_sorted() and (books["available_at"] > books["ts"]).all()

    plain = PlainBook().apply(snapshot["bids"], snapshot["asks"])
    for each in (each["data"] for each in messages if "@depth" in each.get("stream", "")):
        if each["u"] > snapshot["lastUpdateId"]:
            plain.apply(each["b"], each["a"])
    depth = max(len(plain.bids), len(plain.asks))
    whole = read_book(lake.latest(), books["venue"][0], books["symbol"][0], books["available_at"][-1])
    assert tuple(
        x for row in whole.select("bid_price", "bid_size", "ask_price", "ask_size").rows() for x in row
    ) == plain.top(depth)
    assert books["proven_levels"].to_list() == plain_proven(
        [snapshot, *(m for m in messages if m is not snapshot)]
    )
    ids = sorted(tickers)
    for u, *touch in after.filter(pl.col("proven_levels") > 0).select("update_id", *TOUCH).rows():
        assert u < ids[0] or tuple(touch) == tickers[ids[bisect_right(ids, u) - 1]]
    if name.startswith("spot"):
        assert [(books["proven_levels"] < k).sum() for k in (1, 20)] == [2, 121]


@pytest.mark.parametrize(
    ("name", "depth", "count", "updates"),
    [
        ("bybit-linear/xrpusdt-ob500.data.zip", 500, 50, 3_966),
        ("bybit-linear/orderbook.200.BTCUSDT.jsonl", 200, 414, 7_180),
        ("bybit-spot/orderbook.200.BTCUSDT.jsonl", 200, 300, 1_747),
    ],
)
def test_bybit_files_match_a_dictionary_replay_at_every_message_and_level(
    lake, real, name, depth, count, updates
):
    path, venue = real / name, name.partition("/")[0]
    assert "--venue bybit-linear" in str(ingest(lake, [path]).failed[0])
    load(lake, path, venue=venue)
    text = next(zipfile.Path(path).iterdir()).read_text() if name.endswith(".zip") else path.read_text()
    messages = [json.loads(line) for line in text.splitlines()]
    books = query(lake, "from books order by sequence")
    assert (books.height, query(lake, "from book_updates").height) == (count, updates)
    assert books.select(level_columns(20)).rows() == plain_tops(messages, 20)
    whole = read_book(lake.latest(), venue, books["symbol"][0], books["available_at"], wide=True)
    expected = plain_tops(messages, depth)
    assert whole.select(level_columns(depth)).rows() == [expected[i] for i in whole["sequence"]]
    assert whole["sequence"].n_unique() == books["available_at"].n_unique()


@pytest.mark.parametrize(("venue", "count"), [("bybit-linear", 56), ("bybit-spot", 11)])
def test_bybit_trade_recordings(lake, real, venue, count):
    path = real / venue / "publicTrade.BTCUSDT.jsonl"
    load(lake, path, venue=venue)
    trades = [trade for line in path.read_text().splitlines() for trade in json.loads(line)["data"]]
    assert len(trades) == count
    assert query(lake, "select trade_id, side, price, size from trades").rows() == [
        (each["i"], each["S"].lower(), float(each["p"]), float(each["v"])) for each in trades
    ]
