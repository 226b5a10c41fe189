import random

import pytest

from depthstore import simulate
from depthstore.errors import InputError
from depthstore.ingest.parsing import tardis_messages
from depthstore.ingest.parsing.scan_tardis import scan_updates
from depthstore.ingest.pipeline import ingest
from depthstore.market.schemas import level_columns
from tests.ingest.readers.samples import T, lines, only, rows, written

HEADER = "exchange,symbol,timestamp,local_timestamp,is_snapshot,side,price,amount"


def updates(folder, *changes, exchange="deribit", name="data.csv"):
    """Each change is `exchange time, receive time, rest of the row`."""
    body = (f"{exchange},ABC,{T + ts},{T + local},{rest}" for ts, local, rest in changes)
    return written(folder, lines(HEADER, *body), name)


def tops(lake):
    columns = ("bid_price_1", "ask_price_1", "bid_levels", "ask_levels")
    return lake.latest().scan("books").sort("sequence").select(columns).collect().rows()


@pytest.mark.parametrize("write", [simulate.write_tardis_updates, simulate.write_tardis_snapshots])
def test_books_equal_the_simulated_market(lake, tmp_path, write):
    market = simulate.TickMarket(length="30s", depth=40, changes=12)
    assert not ingest(lake, write(market, tmp_path / "in")).failed
    books = lake.latest().scan("books").collect()
    assert books["venue"].unique().to_list() == ["bybit-linear"]
    assert books.select(level_columns(20)).equals(market.true_books().select(level_columns(20)))


@pytest.mark.parametrize("block_bytes", [1, 70, 150, 10_000])
def test_a_message_is_a_run_of_one_receive_time(tmp_path, block_bytes):
    path = updates(
        tmp_path,
        (0, 5, "false,bid,1,1"),
        (10, 20, "true,ask,11,1"),
        (10, 20, "true,bid,9,2"),
        (10, 20, "true,ask,12,0"),
        (30, 40, "false,bid,9,3"),
        (30, 41, "false,bid,9,4"),
        (25, 50, "false,ask,11,0"),
        (26, 50, "false,bid,8,1e-7"),
        (70, 60, "false,bid,8,0"),
    )
    found = [
        (m["ts"] - T, m["available_at"] - T, m["is_snapshot"], m["bids"], m["asks"])
        for m in only(path, block_bytes)
    ]
    assert found == [
        (10, 20, True, [(9, 2)], [(11, 1), (12, 0)]),
        (30, 40, False, [(9, 3)], []),
        (30, 41, False, [(9, 4)], []),
        (26, 50, False, [(8, 1e-7)], [(11, 0)]),
        (70, 70, False, [(8, 0)], []),
    ]


def test_each_snapshot_replaces_the_book(lake, tmp_path):
    path = updates(
        tmp_path,
        (1, 1, "true,bid,9,1"),
        (1, 1, "true,bid,8,1"),
        (1, 1, "true,ask,11,1"),
        (2, 2, "true,bid,8,1"),
        (2, 2, "true,ask,12,1"),
        (3, 3, "false,bid,10,1"),
        (4, 4, "true,ask,13,1"),
    )
    ingest(lake, [path])
    assert tops(lake) == [(9, 11, 2, 1), (8, 12, 1, 1), (10, 12, 2, 1), (None, 13, 0, 1)]


def test_a_file_with_no_snapshot_is_refused(tmp_path):
    with pytest.raises(InputError, match="no snapshot row"):
        only(updates(tmp_path, (1, 1, "false,bid,9,1")))


def test_instruments_of_one_file_are_kept_apart(tmp_path):
    body = [f"deribit,{name},{T},{T},true,bid,{price},1" for price in (1, 2) for name in ("A", "B")]
    found = rows(written(tmp_path, lines(HEADER, *body)), 60)
    assert {key[1]: stream[0]["bids"] for key, stream in found.items()} == {
        name: [(1, 1), (2, 1)] for name in "AB"
    }


@pytest.mark.parametrize(
    "row",
    [
        "true,bid,,1",
        "true,bid,1,-1",
        "true,mid,1,1",
        "maybe,bid,1,1",
        "true,bid,1,",
        "true,bid,1,1,1",
        "true,bid,1x,1",
    ],
)
def test_a_bad_row_is_refused_with_its_line(tmp_path, row):
    with pytest.raises(InputError, match="line 3"):
        only(updates(tmp_path, (1, 1, "true,bid,9,1"), (1, 1, row), (2, 2, "false,bid,9,2")))


def test_the_limit_on_levels_a_message(tmp_path, monkeypatch):
    monkeypatch.setattr(tardis_messages, "MAX_LEVELS_A_MESSAGE", 4)
    path = updates(tmp_path, (0, 0, "true,bid,1,1"), *((1, 1, f"false,bid,{k},1") for k in range(1, 7)))
    with pytest.raises(InputError, match="line 3: the message has more than the limit"):
        only(path, 100)


def test_the_scanner_equals_float():
    rng = random.Random(0)
    forms = ["{:.0f}", "{:.2f}", "{:.8f}", "{!r}", "{:.3e}", "{:.25f}"]
    texts = [rng.choice(forms).format(10 ** rng.uniform(0, 9)) for _ in range(2000)]
    text = lines(*(f"a,b,{T},{T + i // 7},false,ask,{each},{each}" for i, each in enumerate(texts)))
    scanned = scan_updates(memoryview(bytearray(text.encode())), b"a,b,")
    assert scanned.price.tolist() == scanned.size.tolist() == [float(each) for each in texts]


def test_a_thin_snapshot_keeps_its_row(tmp_path):
    levels = ",".join(
        f"{side}[{k}].{part}" for k in (0, 1) for side in ("asks", "bids") for part in ("price", "amount")
    )
    text = lines(
        f"exchange,symbol,timestamp,local_timestamp,{levels}", f"binance,ABCUSDT,{T},{T + 9},11,1,9,2,,,8,3"
    )
    ((key, (book,)),) = rows(written(tmp_path, text)).items()
    assert (*key[:2], key[2].depth) == ("binance-spot", "ABCUSDT", 2)
    assert list(book.values()) == [T, T + 9, None, 9, 2, 11, 1, 8, 3, None, None]


def test_a_spread_has_prices_of_zero_and_below(lake, tmp_path):
    changes = [
        (1, 1, "true,bid,-12.5,1"),
        (1, 1, "true,ask,3,1"),
        (2, 2, "false,ask,0,1"),
        (3, 3, "false,ask,-1,1"),
    ]
    assert not ingest(lake, [updates(tmp_path, *changes)]).failed
    assert tops(lake) == [(-12.5, 3, 1, 1), (-12.5, 0, 1, 2), (-12.5, -1, 1, 3)]


def test_the_spelling_of_the_exchange_does_not_change_its_market(tmp_path):
    header = "exchange,symbol,timestamp,local_timestamp,id,side,price,amount"
    trades = (f"{name},ABCUSDT,{T},{T},1,buy,2,3" for name in ("bybit", "\uff42ybit"))
    assert [key[0] for key in rows(written(tmp_path, lines(header, *trades)))] == ["bybit-linear"]
