"""OKX, Hyperliquid, Kraken and Coinbase, against the simulator's own book and on hand-written frames."""

import gzip
import json

import pytest

from depthstore import simulate
from depthstore.errors import InputError
from depthstore.market.schemas import level_columns
from depthstore.simulate.recordings import VENUES
from tests.ingest.readers.samples import MS, T, lines, only, rows, written
from tests.streams import load, query

MARKET = simulate.TickMarket(start="2025-01-30T23:59:50Z", length="20s", depth=25, changes=6)
LEVELS = ", ".join(level_columns(20))
BOOKS = f"select {LEVELS} from books order by date, sequence"
TRUE_BOOKS = MARKET.true_books().select(level_columns(20)).rows()
TRADES = "select side, price, size from trades order by date, sequence"
TRUE_TRADES = MARKET.true_trades().select("side", "price", "size").rows()


def recorded(folder, venue):
    return [
        line for path in simulate.write_recording(MARKET, folder, venue) for line in gzip.open(path, "rt")
    ]


def frames(folder, *values, name="frames.jsonl"):
    return written(folder, lines(*map(json.dumps, values)), name)


def causes(lake):
    return query(lake, "select distinct cause from gaps")["cause"].to_list()


@pytest.mark.parametrize("venue", VENUES)
def test_a_recording_in_several_files_gives_the_true_books_and_trades(lake, tmp_path, venue):
    text = recorded(tmp_path / "whole", venue)
    cut = next(i for i in range(50, len(text)) if "trade" in text[i - 1])
    for name, part in (("a", text[:cut]), ("b", text[cut:])):
        written(tmp_path, "".join(part), f"in/{name}")
    lake.storage.put("depthstore.toml", b'[[ingest.mappings]]\nkind = "frames"\ndepth = 25\n')
    load(type(lake)(lake.address), tmp_path / "in")
    assert (query(lake, BOOKS).rows(), causes(lake)) == (TRUE_BOOKS, [])
    assert query(lake, TRADES).rows() == TRUE_TRADES != []


@pytest.mark.parametrize("venue", ["okx", "kraken-v1", "kraken-v2", "coinbase"])
def test_no_wrong_book_follows_a_lost_frame(lake, tmp_path, venue):
    text = recorded(tmp_path, venue)
    books = [i for i, line in enumerate(text) if "trade" not in line]
    lost = next(k for k in range(20, 99) if TRUE_BOOKS[k][:4] != TRUE_BOOKS[k - 1][:4])
    load(lake, written(tmp_path, "".join(text[: books[lost]] + text[books[lost] + 1 :])))
    assert query(lake, BOOKS).rows() == TRUE_BOOKS[:lost] and causes(lake)


def test_okx_archives(lake, tmp_path):
    load(lake, *simulate.write_okx(MARKET, tmp_path), *simulate.write_okx_trades(MARKET, tmp_path))
    assert (query(lake, BOOKS).rows(), query(lake, TRADES).rows()) == (TRUE_BOOKS, TRUE_TRADES)
    named = (
        "select venue, symbol, source_depth, size_unit from books join trades using (venue, symbol) limit 1"
    )
    assert query(lake, named).rows() == [("okx-swap", "SYNTHETICBTC-USDT-SWAP", 25, "contracts")]


@pytest.mark.parametrize(
    ("symbol", "venue"),
    [("A-USDT", "okx-spot"), ("A-USD-250328", "okx-futures"), ("A-USD-250328-9-C", "okx-options")],
)
def test_okx_symbols_show_the_market_and_padding_is_no_level(tmp_path, symbol, venue):
    book = {
        "instId": symbol,
        "action": "snapshot",
        "ts": MS,
        "asks": [["2", "1", "1"], ["0", "0.0", "0"]],
        "bids": [],
    }
    (((*instrument, feed), (message,)),) = rows(frames(tmp_path, book)).items()
    assert (instrument, feed.depth, message["asks"]) == ([venue, symbol], 400, [(2, 1)])
    trades = lines("instrument_name,trade_id,side,price,size,created_time", f"{symbol},1,buy,2,3,{MS}")
    assert next(iter(rows(written(tmp_path, trades))))[0] == venue


def test_okx_books5_merged_trades_and_a_checksum_of_zero(tmp_path):
    def pushed(channel, data, **more):
        return {"arg": {"channel": channel, "instId": "A-USDT"}, **more, "data": [data | {"ts": str(MS)}]}

    book = {"asks": [["2", "1", "0", "1"]], "bids": [["1", "3", "0", "1"]], "instId": "A-USDT", "seqId": 7}
    trade = {"tradeId": "5", "px": "2", "sz": "1", "side": "buy", "count": "3"}
    request = {"op": "subscribe", "args": [{"channel": "trades", "instId": "A-USDT"}]}
    snapshot = pushed("books", book | {"checksum": 0, "prevSeqId": -1}, action="snapshot")
    read = rows(frames(tmp_path, request, pushed("books5", book), pushed("trades", trade), snapshot))
    found = {feed.name: (feed, row) for (*_, feed), (row,) in read.items()}
    assert (found["okx-books5"][1]["bid_size"], found["okx-trades"][0].aggregated) == ([3], True)
    assert [found["okx-books"][1][name] for name in ("checksum", "update_id", "previous_id")] == [-1, 7, -1]


def hyperliquid_book(**more):
    levels = [[{"px": "1.5", "sz": "2", "n": 1}], []]
    return {"channel": "l2Book", "data": {"coin": "ABC", "time": MS, "levels": levels, **more}}


def test_hyperliquids_archive_has_its_receive_time_in_utc(tmp_path):
    line = {"time": "2025-01-30T12:00:01.138942031", "ver_num": 1, "raw": hyperliquid_book()}
    (book,) = only(frames(tmp_path, line), tz="Asia/Tokyo")
    assert list(book.values()) == [T, T + 1_138_942, None, [1.5], [], [2], []]


def test_hyperliquid_leaves_out_history_and_merged_levels(tmp_path, caplog):
    history = [{"coin": "ABC", "side": "B", "px": "1", "sz": "1", "time": MS - k, "tid": k} for k in (1, 2)]
    reply = {"channel": "subscriptionResponse", "data": {"subscription": {"coin": "ABC", "nSigFigs": 2}}}
    values = ({"channel": "trades", "data": history}, hyperliquid_book(fast=True), reply, hyperliquid_book())
    assert [feed.depth for *_, feed in rows(frames(tmp_path, *values))] == [5]
    assert "line 3: the books of ABC are left out" in caplog.text


def kraken(kind, second=None, count=1):
    data = {"symbol": "A/B", "bids": [{"price": 99 - k, "qty": 1} for k in range(count)], "asks": []}
    return {
        "channel": "book",
        "type": kind,
        "data": [data | ({"timestamp": f"2025-01-30T12:00:0{second}Z"} if second else {})],
    }


@pytest.mark.parametrize("block_bytes", [1, 1000])
def test_a_kraken_snapshot_with_no_time_is_no_earlier_than_the_next_message(tmp_path, block_bytes, caplog):
    path = frames(
        tmp_path,
        kraken("snapshot"),
        kraken("update", 1),
        kraken("snapshot"),
        kraken("update", 5),
        kraken("snapshot"),
    )
    assert [(each["available_at"] - T) // 10**6 for each in only(path, block_bytes)] == [1, 1, 5, 5]
    assert "last snapshot of A/B is left out" in caplog.text


def test_the_depth_of_kraken_v2(tmp_path, caplog):
    def depths(*values):
        return [feed.depth for *_, feed in rows(frames(tmp_path, *values))]

    reply = {
        "method": "subscribe",
        "result": {"channel": "book", "depth": 500, "symbol": "A/B"},
        "success": True,
    }
    assert depths(reply, kraken("snapshot", 1), kraken("update", 2)) == [500]
    assert depths(kraken("snapshot", 1, count=11), kraken("update", 2)) == [25]
    assert depths(kraken("update", 2)) == [] and "depth = 10" in caplog.text


def coinbase(number, *events):
    stamp = f"2025-01-30T12:00:0{number}Z"
    return {"channel": "l2_data" if events else "heartbeats", "timestamp": stamp, "sequence_num": number} | {
        "events": [
            {
                "type": kind,
                "product_id": product,
                "updates": [
                    {"side": side, "event_time": stamp, "price_level": price, "new_quantity": str(size)}
                    for side, price in (("offer", "101"), ("bid", "99"))
                ],
            }
            for kind, product, size in events
        ]
    }


SIZES = "select symbol, list(bid_size_1 order by sequence) from books group by all order by all"


def test_coinbase_frames_of_several_events_and_sides_in_any_order(lake, tmp_path):
    both = coinbase(0, ("snapshot", "A-USD", 1), ("snapshot", "B-USD", 2))
    load(
        lake, frames(tmp_path, both, coinbase(1), coinbase(2, ("update", "B-USD", 3), ("update", "B-USD", 4)))
    )
    assert (query(lake, SIZES).rows(), causes(lake)) == ([("A-USD", [1]), ("B-USD", [2, 4])], [])


@pytest.mark.parametrize("in_one_file", [True, False])
def test_any_frame_that_coinbase_skips_breaks_the_book(lake, tmp_path, in_one_file):
    first, second = (
        [coinbase(0, ("snapshot", "A-USD", 1)), coinbase(1)],
        [coinbase(3), coinbase(4, ("update", "A-USD", 2))],
    )
    parts = [first + second] if in_one_file else [first, second]
    load(lake, *(frames(tmp_path, *part, name=str(number)) for number, part in enumerate(parts)))
    assert (query(lake, SIZES).rows(), causes(lake)) == ([("A-USD", [1])], ["sequence_break"])


def test_coinbase_counts_each_connection_apart(lake, tmp_path):
    sent = [
        ("x", coinbase(0, ("snapshot", "A-USD", 1))),
        ("y", coinbase(7)),
        ("x", coinbase(1, ("update", "A-USD", 2))),
    ]
    load(lake, frames(tmp_path, *({"conn": conn, "ts": MS, "data": json.dumps(each)} for conn, each in sent)))
    assert (query(lake, SIZES).rows(), causes(lake)) == ([("A-USD", [1, 2])], [])


@pytest.mark.parametrize(("change", "key"), [({"action": None}, "action"), ({"instId": None}, "instId")])
def test_no_line_of_an_okx_archive_is_passed_over(tmp_path, change, key):
    book = {"instId": "A-USDT", "action": "update", "ts": MS, "asks": [], "bids": []}
    with pytest.raises(InputError, match=f'line 2: .*"{key}"'):
        rows(frames(tmp_path, book, book | change))


@pytest.mark.parametrize("number", ["7", 7.0])
def test_an_id_that_is_no_whole_number_is_not_taken_for_none(tmp_path, number):
    data = [{"asks": [], "bids": [], "ts": MS, "seqId": number}]
    with pytest.raises(InputError, match='no valid "seqId"'):
        rows(
            frames(tmp_path, {"arg": {"channel": "books", "instId": "A-B"}, "action": "update", "data": data})
        )


def test_a_misspelt_channel_is_not_passed_over(tmp_path):
    with pytest.raises(InputError, match="line 2: 'Book ' is misspelt"):
        rows(frames(tmp_path, kraken("snapshot", 1), kraken("update", 2) | {"channel": "Book "}))
