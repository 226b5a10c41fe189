"""What a venue's facts do to its rows, and what stating one in the settings restates."""

import random
import shutil
from pathlib import Path

import polars as pl
import pytest

from depthstore.book import stretches
from depthstore.book.query import read_book
from depthstore.errors import DepthstoreError
from depthstore.export.events import CLEAR, Events
from depthstore.feature_store.build.book_updates import BookUpdates
from depthstore.ingest.days.unknown_facts import unknown_facts
from depthstore.ingest.pipeline import rebuild
from depthstore.market.schemas import level_columns
from depthstore.times import DAY, from_micros
from tests.deriving import give_verdicts
from tests.feature_store.lakes import build_views
from tests.ingest.readers.samples import MS, T, lines, written
from tests.streams import PlainBook, bybit, load, query, write

UPDATES = "exchange,symbol,timestamp,local_timestamp,is_snapshot,side,price,amount"
STEP = 100_000


def state(lake, settings):
    Path(lake.address, "depthstore.toml").write_text(settings)
    rebuild(lake.latest())
    return lake.latest()


def fingerprints(lake, *tables):
    lake = lake.latest()
    return {(name, day): each.fingerprint for name in tables for day, each in lake.files(name).items()}


def tardis_updates(folder, exchange, messages, symbol="ABCUSDT"):
    """Each message is bids and asks, and the first is a snapshot."""
    rows = (
        f"{exchange},{symbol},{T + i * STEP},{T + i * STEP},{str(i == 0).lower()},{side},{price},{size}"
        for i, message in enumerate(messages)
        for side, levels in zip(("bid", "ask"), message, strict=True)
        for price, size in levels
    )
    return written(folder / "in", lines(UPDATES, *rows), f"{exchange}.csv")


def tardis_trades(folder, exchange, symbol):
    rows = (f"{exchange},{symbol},{T + i * 10**6},{T + i * 10**6},{i},buy,60000,0.5" for i in range(130))
    header = "exchange,symbol,timestamp,local_timestamp,id,side,price,amount"
    return written(folder / "in", lines(header, *rows), f"{exchange}-{symbol}.csv")


def window_feed(depth, count):
    """A drifting book, the messages of a feed that is silent about levels pushed out, and the true windows."""
    rng, middle = random.Random(3), 5_000
    sides = [{middle + sign * k: 1 for k in range(1, 3 * depth)} for sign in (-1, 1)]
    messages, windows, seen = [], [], [{}, {}]
    while len(messages) < count:
        middle += rng.randint(-3, 3)
        changes, shown = [], []
        for side, sign, before in zip(sides, (-1, 1), seen, strict=True):
            for price in [
                price for price in side if sign * (price - middle) <= 0 or rng.random() < 0.1 / depth**0.5
            ]:
                del side[price]
            side |= {middle + sign * rng.randint(1, k): rng.randint(1, 9) for k in (3, 9, 2 * depth)}
            shown.append(dict(sorted(side.items(), reverse=sign < 0)[:depth]))
            new = [(price, size) for price, size in shown[-1].items() if before.get(price) != size]
            changes.append([(price, 0) for price in before if price not in side] + new)
        if any(changes):
            messages.append(changes)
            windows.append(PlainBook().apply(*(each.items() for each in shown)).top(depth + 5))
            seen = shown
    return messages, windows


def deep_books(lake, venue, count, depth):
    times = [from_micros(T + i * STEP + 1_000) for i in range(count)]
    return read_book(lake.latest(), venue, "ABCUSDT", times, depth=depth, wide=True)[
        level_columns(depth)
    ].rows()


def test_kraken_books_are_cut_to_a_thousand_levels(lake, tmp_path):
    messages, windows = window_feed(1000, 60)
    load(lake, tardis_updates(tmp_path, "kraken", messages))
    assert deep_books(lake, "kraken", 60, 1005) == windows
    assert query(lake, "select distinct source_depth, proven_levels from books").rows() == [(1000, 1000)]
    assert query(lake, "select sum(cut_bids) > 0, sum(cut_asks) > 0 from book_messages").row(0) == (
        True,
        True,
    )


def test_a_stated_depth_restates_a_day_whose_file_is_gone_and_every_reader_agrees(
    lake, tmp_path, monkeypatch
):
    monkeypatch.setattr(stretches, "MOST_MESSAGES", 70)
    messages, windows = window_feed(10, 200)
    load(lake, tardis_updates(tmp_path, "newex", messages))
    sent = query(lake, "select sequence, side, price, size from book_updates")
    assert deep_books(lake, "newex", 200, 15) != windows
    shutil.rmtree(tmp_path / "in")

    state(lake, "[venues.newex]\ndepth = 4")
    lake = give_verdicts(state(lake, "[venues.newex]\ndepth = 10\nsends_deletes = false"))
    assert deep_books(lake, "newex", 200, 15) == windows
    assert query(lake, "from books order by sequence")[level_columns(15)].rows() == windows

    (day,) = lake.files("books")
    columns = ["available_at", "sequence", "side", "price", "size", "previous_size", "at_edge"]
    changes = BookUpdates(lake, columns, accepts_unproven=False).read([day], T, T + DAY)
    exported = pl.concat(Events(lake, *day[:2]).books(day)).filter(pl.col("kind") != CLEAR)
    for rows in (changes.with_columns(is_buy=pl.col("side") == "bid"), exported):
        book, tops = PlainBook(), []
        for message in rows.partition_by("sequence"):
            sides = (message.filter(is_buy=each)["price", "size"].rows() for each in (True, False))
            tops.append(book.apply(*sides).top(15))
        assert tops == windows
    cuts = changes.cast({"side": pl.String}).join(sent, sent.columns, "anti")
    assert cuts.height > 20
    assert (
        cuts.select((pl.col("previous_size") > 0) & (pl.col("size") == 0) & pl.col("at_edge"))
        .to_series()
        .all()
    )

    state(lake, "")
    assert query(lake, "select sequence, side, price, size from book_updates").equals(sent)


@pytest.mark.parametrize(
    ("exchange", "settings", "proven"),
    [
        ("deribit", "", [2, 1]),
        ("aster-futures", "", [2, 0]),
        ("newex", "", [2, 0]),
        ("newex", "[venues.newex]\nwhole_snapshot = true", [2, 1]),
    ],
)
def test_a_snapshot_proves_only_its_own_range_unless_it_is_known_to_be_whole(
    lake, tmp_path, exchange, settings, proven
):
    messages = [([(99, 1), (98, 1)], [(101, 1), (102, 1)]), ([(99, 0), (98, 0), (90, 1)], [])]
    load(lake, tardis_updates(tmp_path, exchange, messages))
    assert query(state(lake, settings), "from books order by sequence")["proven_levels"].to_list() == proven


def test_tardis_carries_fifty_levels_of_bybit_and_loses_to_a_deeper_archive(lake, tmp_path):
    sides = [[(1000 + sign * k, 1) for k in range(1, 201)] for sign in (-1, 1)]
    load(lake, tardis_updates(tmp_path, "bybit", [[side[:50] for side in sides], ([(999, 2)], [])]))
    assert query(lake, "select distinct source_depth from books").rows() == [(50,)]
    archive = [bybit("snapshot", 5, MS, *sides), bybit("delta", 6, MS + 100, [(999, 2)])]
    load(lake, write(tmp_path / "day.data", archive), venue="bybit-linear")
    assert query(lake, "select distinct source_depth, bid_levels from books").rows() == [(200, 200)]


def turnovers(lake):
    """By symbol, the unit and the turnover and VWAP of one trade."""
    build_views(lake, "trade_flow")
    rows = query(
        lake,
        "select distinct symbol, size_unit, turnover / trade_count, vwap from features.trade_flow_v1 "
        "join (select distinct symbol, size_unit from trades) using (symbol) where trade_count > 0",
    )
    return {symbol: pytest.approx(tuple(rest)) for symbol, *rest in rows.rows()}


def test_turnover_is_in_the_quote_currency_or_null(lake, tmp_path):
    expected = {
        ("bitget-futures", "BTCUSDT"): ("base", 30_000, 60_000),
        ("cryptofacilities", "PF_XBTUSD"): ("base", 30_000, 60_000),
        ("deribit", "BTC-PERPETUAL"): ("quote", 0.5, 60_000),
        ("binance-delivery", "BTCUSD_PERP"): ("contracts", 50, 60_000),
        ("okex-swap", "BTC-USDT-SWAP"): ("contracts", 300, 60_000),
        ("okex-swap", "ABC-USDT-SWAP"): ("contracts", None, 60_000),
        ("newex", "ABC"): (None, None, None),
    }
    load(lake, *(tardis_trades(tmp_path, *each) for each in expected))
    assert turnovers(lake) == {symbol: each for (_, symbol), each in expected.items()}
    assert [each.split(":")[0] for each in unknown_facts(lake.latest())] == [
        "newex ABC",
        "okx-swap ABC-USDT-SWAP",
    ]

    before = fingerprints(lake, "trades", "features.trade_flow_v1")
    shutil.rmtree(tmp_path / "in")
    lake = state(
        lake,
        '[venues.newex]\nsize_unit = "base"\n'
        '[[venues.okx-swap]]\nsymbols = "abc-*"\ncontract_size = 10\ncontract_unit = "base"\n'
        '[[venues.okx-swap]]\nsince = 2026-01-01\ncontract_size = 7\ncontract_unit = "quote"',
    )
    found = turnovers(lake)
    assert (found["ABC"], found["ABC-USDT-SWAP"]) == (
        ("base", 30_000, 60_000),
        ("contracts", 300_000, 60_000),
    )
    after = fingerprints(lake, "trades", "features.trade_flow_v1")
    assert {day.symbol for (name, day), mark in after.items() if before[name, day] != mark} == {
        "ABC",
        "ABC-USDT-SWAP",
    }
    assert unknown_facts(lake.latest()) == []


@pytest.mark.parametrize(
    ("venue", "unit"), [("myvenue", "base"), ("my-futures", None), ("okx-swap", "contracts")]
)
def test_a_users_table_of_an_unlisted_venue_is_in_coins(lake, tmp_path, venue, unit):
    load(lake, written(tmp_path, lines("ts,side,price,size", f"{MS},buy,5,1")), venue=venue, symbol="ABC")
    assert query(lake, "select size_unit from trades").item() == unit


def sides(lake):
    return query(lake, "from trades order by sequence")["side"].to_list()


@pytest.mark.parametrize(("column", "first"), [("maker_order_id", "buy"), ("note", "sell")])
def test_coinbases_own_records_give_the_makers_side(lake, tmp_path, column, first):
    rows = (f"{MS + i},{side},5,1,x" for i, side in enumerate(["sell", "sell", "buy", ""]))
    load(
        lake,
        written(tmp_path / "in", lines(f"time,side,price,size,{column}", *rows)),
        venue="coinbase",
        symbol="A",
    )
    assert sides(lake)[0] == first
    shutil.rmtree(tmp_path / "in")
    assert sides(state(lake, '[venues.coinbase]\ntrade_side = "maker"')) == ["buy", "buy", "sell", None]
    assert sides(state(lake, '[venues.coinbase]\ntrade_side = "taker"')) == ["sell", "sell", "buy", None]


def test_a_stated_unit_restates_the_cost_of_sweeping_and_no_other_view_of_books(lake, tmp_path):
    load(lake, tardis_updates(tmp_path, "newex", [([(99, 500)], [(101, 500)])] * 3))
    build_views(lake, "book_shape", "book_state")
    cost = "select distinct buy_cost_10k from features.book_shape_v1"
    assert query(lake, cost).item() is None
    before = fingerprints(lake, "books", "features.book_state_v1")
    build_views(state(lake, '[venues.newex]\nsize_unit = "base"'), "book_shape", "book_state")
    assert query(lake, cost).item() == pytest.approx(100)
    assert fingerprints(lake, "books", "features.book_state_v1") == before


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("contract_size = 2", "go together"),
        ("dept = 5", "venues.newex.0.dept is not a setting"),
        ("depth = 0", "venues.newex.0.depth"),
    ],
)
def test_a_mistaken_fact_is_named(lake, tmp_path, line, problem):
    load(lake, tardis_trades(tmp_path, "newex", "ABC"))
    with pytest.raises(DepthstoreError, match=problem):
        state(lake, f"[venues.newex]\n{line}")
