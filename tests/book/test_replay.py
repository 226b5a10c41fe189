import random

import polars as pl
import pytest

from depthstore.book import stretches
from depthstore.book.query import read_book
from depthstore.errors import DepthstoreError
from depthstore.market.schemas import level_columns
from depthstore.times import from_micros
from tests.streams import MIDNIGHT, NOON, bybit, gaps, load, plain_tops, query, random_bybit, write

OPENING = bybit("snapshot", 10, NOON, [(99, 1), (98, 2)], [(101, 3), (102, 4)])


@pytest.fixture
def replayed(lake, tmp_path):
    def run(*messages):
        load(lake, write(tmp_path / "day.data", messages), venue="bybit-linear")
        return query(lake, "from books order by available_at, sequence")

    return run


def at(ms):
    return from_micros(ms * 1000)


@pytest.mark.parametrize(
    ("seed", "most_messages", "most_levels"), [(0, 1, 10**6), (1, 7, 10**6), (2, 500, 300), (3, 500, 10**6)]
)
def test_books_equal_a_dictionary_replay_at_any_stretch_boundary(
    lake, replayed, monkeypatch, seed, most_messages, most_levels
):
    monkeypatch.setattr(stretches, "MOST_MESSAGES", most_messages)
    monkeypatch.setattr(stretches, "MOST_LEVELS", most_levels)
    messages = random_bybit(seed, 60 if most_messages == 1 else 300)
    assert replayed(*messages).select(level_columns(20)).rows() == plain_tops(messages, 20)
    order = random.Random(seed).choices(range(len(messages)), k=80)
    times, expected = [at(messages[i]["ts"] + 1) for i in order], plain_tops(messages, 150)
    deep = read_book(lake.latest(), "bybit-linear", "ABCUSDT", times, depth=150, wide=True)
    assert deep.select(level_columns(150)).rows() == [expected[i] for i in order]
    assert query(lake, "select sequence, side, price, size from book_updates").rows() == [
        (i, side, float(price), float(size))
        for i, each in enumerate(messages)
        for side in ("bid", "ask")
        for price, size in each["data"][side[0]]
    ]


def test_a_long_day_of_thin_books_equals_a_dictionary_replay(replayed, monkeypatch):
    """Such a day is written with our own pages, and here many of its levels are null."""
    monkeypatch.setattr(stretches, "MOST_MESSAGES", 1_500)
    messages = [bybit("snapshot", 1, NOON, [(50, 1)], [(101, 1)])]
    rng = random.Random(4)
    for i in range(1, 4_500):
        bids, asks = ([(low + rng.randrange(30), rng.choice([0, i % 700 / 8]))] for low in (60, 102))
        messages.append(bybit("delta", 1 + i, NOON + 7 * i, bids, asks))
    books = replayed(*messages)
    assert 0 < books["bid_size_18"].null_count() < books.height
    assert books.select(level_columns(20)).rows() == plain_tops(messages, 20)
    assert books.select("sequence", "update_id", "available_at", "source_depth", "received_at").rows() == [
        (i, 1 + i, at(each["ts"] + 1), 200, None) for i, each in enumerate(messages)
    ]


def test_there_is_no_book_from_a_break_to_the_next_snapshot(lake, replayed):
    books = replayed(
        OPENING,
        bybit("delta", 11, NOON + 100, [(99, 5)]),
        bybit("delta", 13, NOON + 300, [(99, 6)]),
        bybit("delta", 14, NOON + 400, [(99, 7)]),
        bybit("snapshot", 15, NOON + 500, [(97, 1)], [(101, 3)]),
        bybit("delta", 17, NOON + 700, [(97, 2)]),
    )
    assert books.select("update_id", "sequence", "after_gap", "bid_price_1", "bid_levels").rows() == [
        (10, 0, True, 99, 2),
        (11, 1, False, 99, 2),
        (15, 4, True, 97, 1),
    ]
    assert gaps(lake) == [
        (100, 300, 500, "sequence_break"),
        (500, 700, MIDNIGHT - NOON - 1, "sequence_break"),
    ]
    assert query(lake, "select distinct update_id from book_updates").height == 6
    times = [at(NOON + ms) for ms in (0, 1, 101, 102, 301, 500, 501, 502, 701)]
    seen = read_book(lake.latest(), "bybit-linear", "ABCUSDT", times, wide=True)
    assert seen["update_id"].to_list() == [None, 10, 11, None, None, None, 15, None, None]


def test_a_snapshot_on_a_live_book_is_compared_with_it(lake, replayed):
    replayed(
        OPENING,
        bybit("delta", 11, NOON + 100, [(99, 5)]),
        bybit("snapshot", 11, NOON + 100, [(99, 5), (98, 2)], [(101, 3), (102, 4)]),
        bybit("delta", 12, NOON + 200),
        bybit("snapshot", 12, NOON + 300, [(99, 6), (97, 2)], [(101, 3), (102, 4)]),
        bybit("snapshot", 20, NOON + 900, [(99, 6), (97, 2)], []),
    )
    checks = query(lake, "select update_id, same_update_id, differing_levels from snapshot_checks")
    assert checks.rows() == [(11, True, 0), (12, True, 3), (20, False, 2)]
    assert gaps(lake) == [(300, 900, 900, "missed_messages")]


def test_back_to_back_snapshots_and_an_empty_side(replayed):
    books = replayed(
        OPENING, bybit("snapshot", 11, NOON + 1, [(98, 7)]), bybit("delta", 12, NOON + 2, [], [(103, 1)])
    )
    assert books.select("bid_levels", "ask_levels", "bid_price_1", "bid_price_2", "ask_price_1").rows()[
        1:
    ] == [
        (1, 0, 98, None, None),
        (1, 1, 98, None, 103),
    ]


def test_a_restart_is_no_gap(lake, replayed):
    books = replayed(
        OPENING,
        bybit("snapshot", 1, NOON + 100, [(95, 1)], [(96, 1)]),
        bybit("delta", 2, NOON + 200, [(95, 2)]),
    )
    assert books.select("update_id", "bid_size_1", "ask_levels").rows() == [(10, 1, 2), (1, 1, 1), (2, 2, 1)]
    assert gaps(lake) == []


def test_ids_that_start_again_with_no_snapshot_are_a_break(lake, replayed):
    assert replayed(OPENING, bybit("delta", 2, NOON + 100, [(99, 2)])).height == 1
    assert [gap[3] for gap in gaps(lake)] == ["sequence_break"]


def test_repeated_messages_count_once(lake, replayed):
    first, second = bybit("delta", 11, NOON + 100, [(99, 5)]), bybit("delta", 12, NOON + 200, [(99, 6)])
    books = replayed(OPENING, OPENING, first, first, second, OPENING, first, bybit("delta", 13, NOON + 300))
    assert books.select("sequence", "bid_size_1").rows() == [(0, 1), (1, 5), (2, 6), (3, 6)]
    assert (query(lake, "from book_updates").height, gaps(lake)) == (6, [])


def test_equal_and_backward_exchange_times_keep_the_order_of_arrival(lake, replayed):
    books = replayed(
        OPENING,
        bybit("delta", 11, NOON + 100, [(99, 5)]),
        bybit("delta", 12, NOON + 100, [(99, 6)]),
        bybit("delta", 13, NOON + 40, [(99, 7)]),
    )
    assert (books["available_at"].dt.epoch("ms") - NOON).to_list() == [1, 101, 101, 101]
    assert (books["ts"].dt.epoch("ms") - NOON).to_list() == [-2, 98, 98, 38]
    assert read_book(lake.latest(), "bybit-linear", "ABCUSDT", at(NOON + 101))["bid_size"].to_list() == [7, 2]


@pytest.mark.parametrize("most_messages", [1, 100])
def test_a_missed_delete_leaves_no_book_until_the_level_is_heard_of(
    lake, replayed, monkeypatch, most_messages
):
    monkeypatch.setattr(stretches, "MOST_MESSAGES", most_messages)
    books = replayed(
        OPENING,
        bybit("delta", 11, NOON + 100, [], [(98.5, 1)]),
        # No longer crossed, but the bid at 99 that traded away is still in the book.
        bybit("delta", 12, NOON + 200, [], [(98.5, 0)]),
        bybit("delta", 13, NOON + 300, [(99, 0)]),
    )
    assert books.select("update_id", "bid_price_1").rows() == [(10, 99), (13, 98)]
    assert gaps(lake) == [(0, 100, 300, "crossed_book")]


def test_a_book_is_not_served_long_after_the_data_ends(lake, replayed):
    replayed(OPENING)
    assert read_book(lake.latest(), "bybit-linear", "ABCUSDT", at(NOON + 6_000)).is_empty()
    ladder = read_book(lake.latest(), "bybit-linear", "ABCUSDT", at(NOON + 6_000), depth=200, max_age="1m")
    assert ladder.select("level", "bid_price", "ask_size").rows() == [(1, 99, 3), (2, 98, 4)]


def test_a_grid_is_half_open(lake, replayed):
    replayed(OPENING, bybit("delta", 11, NOON + 100, [(99, 5)]))
    grid = read_book(
        lake.latest(), "bybit-linear", "ABCUSDT", start=at(NOON), end=at(NOON + 300), every="100ms", wide=True
    )
    assert grid.select(pl.col("requested_at").dt.epoch("ms") - NOON, "bid_size_1").rows() == [
        (0, None),
        (100, 1),
        (200, 5),
    ]


def test_mistakes_get_a_clear_error(lake, replayed):
    replayed(OPENING)
    with pytest.raises(DepthstoreError, match="It has: bybit-linear ABCUSDT"):
        read_book(lake.latest(), "bybit-spot", "ABCUSDT", at(NOON))
    with pytest.raises(DepthstoreError, match="time zone"):
        read_book(lake.latest(), "bybit-linear", "ABCUSDT", at(NOON).replace(tzinfo=None))


def test_vendor_snapshots_are_given_to_their_full_depth(lake, real):
    path = real / "tardis" / "binance-futures_book_snapshot_25_BTCUSDT.csv"
    load(lake, path)
    last = pl.read_csv(path).row(-1, named=True)
    ladder = read_book(
        lake.latest(), "binance-usdm", "BTCUSDT", from_micros(last["local_timestamp"] + 1_000_000)
    )
    assert ladder.select("bid_price", "bid_size", "ask_price", "ask_size").rows() == [
        tuple(last[f"{side}[{k}].{what}"] for side in ("bids", "asks") for what in ("price", "amount"))
        for k in range(25)
    ]


def test_bybits_repeats_of_an_unchanged_touch_keep_the_book_fresh(lake, replayed):
    quotes = [
        bybit("snapshot", 6, NOON + ms, [(99, 1)], [(101, 1)], NOON - 2, 1) for ms in (0, 0, 3000, 6000, 9000)
    ]
    assert replayed(*quotes).height == 4
    assert read_book(lake.latest(), "bybit-linear", "ABCUSDT", at(NOON + 11_000))["bid_price"].item() == 99
