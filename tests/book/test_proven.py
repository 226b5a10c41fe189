"""`proven_levels`, against a market whose whole book is known and against a slow statement of the rule."""

import random

import pytest

from depthstore.book import stretches
from depthstore.book.query import read_book
from depthstore.ingest.days import plan
from depthstore.ingest.parsing import tickers
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.market.schemas import level_columns
from tests.deriving import derive, left_to_do
from tests.streams import (
    MIDNIGHT,
    NOON,
    PlainBook,
    bybit,
    contents,
    diff,
    load,
    plain_proven,
    query,
    rest,
    ticker,
    write,
)


def market(seed, futures=False, share_of_tickers=1.0):
    """A recording across midnight whose snapshots have 5 of about 100 levels a side, and the true book by id.

    Diffs merge several events. Tickers may come early, late or never.
    """
    rng, book = random.Random(seed), PlainBook()
    book.apply(*([(1000 + sign * k, 1) for k in range(1, 200) if rng.random() < 0.5] for sign in (-1, 1)))
    lines, truth, last, mid = [], {}, 10, 1000
    for step in range(300):
        ms, first, changes = MIDNIGHT + 100 * (step - 150), last + 1, ({}, {})
        for _ in range(rng.randint(1, 4)):
            last, mid = last + 1, mid + rng.choice([-3, -1, 0, 0, 1, 3])
            bids = [(price, 0) for price in book.bids if price >= mid]
            asks = [(price, 0) for price in book.asks if price <= mid]
            for levels, sign in ((bids, -1), (asks, 1)):
                levels.append((mid + sign * rng.randint(1, 25), rng.choice([0, last])))
            book.apply(bids, asks)
            changes[0].update(bids)
            changes[1].update(asks)
            truth[last] = book.top(150)
            if rng.random() < share_of_tickers:
                at = ms + rng.choice([-250, -10, -10, -10, 150])
                lines.append(ticker(last, at, max(book.bids), min(book.asks)))
            if step % 200 == 0 and last == first:
                top = sorted(book.bids.items())[:-6:-1], sorted(book.asks.items())[:5]
                lines.append(rest(last, ms - 1, *top, futures=futures))
        lines.append(
            diff(first, last, ms, *(side.items() for side in changes), first - 1 if futures else None)
        )
    return sorted(lines, key=lambda line: line[0]), truth


def proven(lake):
    return query(lake, "select proven_levels from books order by date, sequence").to_series().to_list()


@pytest.mark.parametrize("share_of_tickers", [0, 0.3, 1])
@pytest.mark.parametrize(("seed", "futures"), [(0, False), (1, True), (2, False), (3, True)])
def test_a_proven_level_is_never_wrong(lake, tmp_path, seed, futures, share_of_tickers):
    lines, truth = market(seed, futures, share_of_tickers)
    load(lake, write(tmp_path / "recording", lines))
    assert proven(lake) == plain_proven([message for _, message in lines])
    books = query(lake, "from books order by date, sequence")
    deep = read_book(lake.latest(), *books.row(0)[:2], books["available_at"], depth=150, wide=True)
    rows = [
        (u, count, tuple(top))
        for u, count, *top in deep["update_id", "proven_levels", *level_columns(150)].rows()
    ]
    assert all(top[: 4 * count] == truth[u][: 4 * count] for u, count, top in rows)
    assert any(top[:20] != truth[u][:20] for u, _, top in rows), "The market never left its snapshot."
    assert max(proven(lake)) > 5


def test_a_ticker_proves_the_touch_unless_it_shows_an_unseen_order(lake, tmp_path):
    lines = [
        rest(10, NOON, [(99, 1)], [(101, 1)]),
        ticker(11, NOON + 90, 99, 103),
        diff(11, 11, NOON + 100, [], [(101, 0), (105, 1)]),
        # Its id is beyond the next diff, when the order at 103 may still rest.
        ticker(13, NOON + 190, 99, 105),
        diff(12, 12, NOON + 200),
        diff(13, 13, NOON + 300, [], [(103, 0)]),
    ]
    load(lake, write(tmp_path / "recording", lines))
    assert proven(lake) == [1, 0, 0, 1]


@pytest.mark.parametrize(("most_messages", "lines_a_block"), [(1, 1000), (7, 1), (1000, 13)])
def test_checkpoints_and_blocks_change_nothing(lake, tmp_path, monkeypatch, most_messages, lines_a_block):
    def blocks(file):
        text = file.path.read_bytes().splitlines(keepends=True)
        for start in range(0, len(text), lines_a_block):
            yield memoryview(bytearray(b"".join(text[start : start + lines_a_block])))

    monkeypatch.setattr(stretches, "MOST_MESSAGES", most_messages)
    monkeypatch.setattr(SourceFile, "whole_lines", blocks)
    lines, _ = market(4)
    load(lake, write(tmp_path / "recording", lines))
    assert proven(lake) == plain_proven([message for _, message in lines])


def test_the_next_day_starts_from_the_range_in_the_closing_checkpoint(lake, tmp_path):
    lines, _ = market(5, share_of_tickers=0)
    load(lake, write(tmp_path / "first", [line for line in lines if line[0] < MIDNIGHT]))
    load(lake, write(tmp_path / "second", [line for line in lines if line[0] >= MIDNIGHT]))
    assert proven(lake) == plain_proven([message for _, message in lines])


def test_stored_rows_give_the_same_when_the_source_is_gone(lake, tmp_path, monkeypatch):
    path = write(tmp_path / "recording", market(6)[0])
    load(lake, path)
    before, files = contents(lake), lake.latest().files("books")
    path.unlink()
    monkeypatch.setattr(plan, "VERSIONS", dict.fromkeys(plan.VERSIONS, 99))
    derive(fresh := type(lake)(lake.address), "market")
    assert fresh.latest().files("books") != files and contents(fresh) == before


def test_build_restates_binance_from_its_file_and_leaves_bybit_alone(lake, tmp_path, monkeypatch):
    lines, _ = market(7)
    with monkeypatch.context() as released:
        released.setattr(plan, "VERSIONS", dict.fromkeys(plan.VERSIONS, 1))
        released.setattr(tickers.Tickers, "bound", lambda *_: None)
        load(lake, write(tmp_path / "recording", lines))
        load(
            lake, write(tmp_path / "b", [bybit("snapshot", 5, NOON, [(1, 1)], [(2, 1)])]), venue="bybit-spot"
        )
    lake = type(lake)(lake.address)
    before = lake.files("books")
    derive(lake, "market")
    assert [day.venue for day, file in lake.latest().files("books").items() if file == before[day]] == [
        "bybit-spot"
    ]
    books = query(
        lake, "select proven_levels from books where venue = 'binance-spot' order by date, sequence"
    )
    assert books.to_series().to_list() == plain_proven([message for _, message in lines])
    assert not left_to_do(lake, "market")


@pytest.mark.parametrize(
    ("exchange", "levels"), [("aster-futures", 0), ("mexc", 0), ("kucoin", 0), ("deribit", 1)]
)
def test_tardis_snapshots_of_some_venues_cover_a_part_of_the_book(lake, tmp_path, exchange, levels):
    rows = [(0, "true,bid,99,1"), (0, "true,ask,101,1"), (1, "false,bid,99,0"), (1, "false,bid,90,1")]
    text = "".join(f"{exchange},ABCUSDT,{NOON + ms}000,{NOON + ms}000,{row}\n" for ms, row in rows)
    header = "exchange,symbol,timestamp,local_timestamp,is_snapshot,side,price,amount\n"
    (tmp_path / "updates.csv").write_text(header + text)
    load(lake, tmp_path / "updates.csv")
    assert proven(lake) == [1, levels]
