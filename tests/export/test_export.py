"""Exports replayed with a plain dictionary. `with_backtesters.py` loads them in the tools themselves."""

import numpy as np
import polars as pl
import pytest

from depthstore import DepthstoreError, FeatureStore
from depthstore.times import from_micros
from tests.export.markets import START, export, recording, write_lake
from tests.quality.days import VENUE

AT_EXCHANGE, LOCALLY, BUY = 1 << 31, 1 << 30, 1 << 29


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    return write_lake(tmp_path_factory.mktemp("export"))


def exported(market, folder, symbol, *options):
    export(market, symbol, "hftbacktest", folder, *options)
    return np.concatenate([np.load(path)["data"] for path in sorted(folder.glob("*.npz"))])


def books_at(events, times):
    """The book that a strategy has at each of these nanoseconds."""
    book, events = {}, iter(events[events["ev"] & LOCALLY > 0].tolist())
    event = next(events)
    for time in times:
        while event and event[2] <= time:
            if event[0] & 255 == 3:
                book.clear()
            elif event[0] & 255 != 2:
                book[bool(event[0] & BUY), event[3]] = event[4]
            event = next(events, None)
        yield {key: size for key, size in book.items() if size}


def stored_books(market, symbol, times):
    rows = FeatureStore(market.address).book(VENUE, symbol, list(map(from_micros, times)))
    books = {time: {} for time in times}
    for row in rows.with_columns(pl.col("requested_at").to_physical()).to_dicts():
        for side in ("bid", "ask"):
            if row[f"{side}_price"]:
                books[row["requested_at"]][side == "bid", row[f"{side}_price"]] = row[f"{side}_size"]
    return list(books.values())


@pytest.mark.parametrize("first", [0, 200])
def test_a_stream_gives_the_lakes_book_and_none_in_a_gap(market, tmp_path, first):
    times = [1000 * (START + 100 * i + 60) for i in range(first, 600)]
    events = exported(market, tmp_path, "ABCUSDT", "--from", from_micros(times[0]).isoformat())
    expected = stored_books(market, "ABCUSDT", times)
    assert list(books_at(events, [1000 * time for time in times])) == expected
    assert 2 < expected.count({}) < len(times) / 2 and len(list(tmp_path.iterdir())) == 2


def test_snapshots_give_every_level_and_no_crossed_or_held_back_book(market, tmp_path):
    times = (1_738_108_800_000_000 + np.arange(6, 3 * 72) * 1_200_000_000 + 9_000_000).tolist()
    expected = stored_books(market, "POLLED", times)
    assert list(books_at(exported(market, tmp_path, "POLLED"), [1000 * time for time in times])) == expected
    assert {len(each) for each in expected} == {0, 60} and expected.count({}) > 72


def test_each_clock_is_in_order_and_the_recorders_own_is_kept(market, tmp_path):
    events = exported(market, tmp_path, "ABCUSDT")
    for clock, flag in (("exch_ts", AT_EXCHANGE), ("local_ts", LOCALLY)):
        own = events[events["ev"] & flag > 0]
        assert (np.diff(own[clock]) >= 0).all() and np.count_nonzero(own["ev"] & 255 == 2) == 300
    assert (events["local_ts"] >= events["exch_ts"]).all()
    sent = {(message["cts"] * 10**6, received * 10**6) for received, message in recording()}
    assert set(events[events["ev"] & 255 == 1][["exch_ts", "local_ts"]].tolist()) <= sent


@pytest.mark.parametrize(
    ("symbol", "options", "message"),
    [
        ("ABC", [], "It has: bybit-linear ABCUSDT"),
        ("POLLED", ["--from", "2025-01-30", "--to", "2025-01-31"], "not held back"),
        ("ABCUSDT", ["--to", "2025-01-31T12:00"], "no book and no trade"),
        ("ABCUSDT", ["--price-precision", "1"], "needs at least 2"),
        ("ABCUSDT", ["--instrument-id", "../x"], "no instrument id"),
    ],
)
def test_mistakes_are_named_and_write_nothing(market, tmp_path, symbol, options, message):
    with pytest.raises(DepthstoreError, match=message):
        export(market, symbol, "nautilus_trader", tmp_path, *options)
    assert not list(tmp_path.iterdir())


def test_a_catalog_takes_other_instruments_but_not_the_same_again(market, tmp_path):
    for symbol in ("ABCUSDT", "POLLED"):
        export(market, symbol, "nautilus_trader", tmp_path)
    with pytest.raises(DepthstoreError, match="is there already"):
        export(market, "POLLED", "nautilus_trader", tmp_path, "--from", "2025-01-31")
