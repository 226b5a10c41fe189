import bz2

import pytest

from depthstore.errors import InputError
from tests.ingest.readers.samples import MS, NAMED, T, lines, only, written

TARDIS = "exchange,symbol,timestamp,local_timestamp"
QUOTES = f"{TARDIS},ask_amount,ask_price,bid_price,bid_amount"


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("timestamp,percentage,depth,notional\n2025-01-30 00:00:08,-5,1,2", "Binance `bookDepth`"),
        ("open_time,open,high,low,close,volume", "klines"),
        (f"{MS},1,2,1,2,5,{MS + 59_999},9,3,2,4,0", "klines"),
        ("symbol,timestamp,first_update_id,last_update_id,side,update_type,price,qty,pu", "T_DEPTH"),
        ('{"topic":"orderBookL2_25.ABCUSD","type":"delta","data":{},"timestamp_e6":1}', "v2 protocol"),
        (f"{TARDIS},type,strike_price,bid_price,bid_amount,ask_price,ask_amount", "options_chain"),
        ("origin_time,received_time,sequence_number,side_is_bid,price,size", "book_delta_v2"),
        ("timestamp,receipt_timestamp,delta,side,price,size", "changes to a book"),
        ("time_exchange;time_coinapi;update_type;is_buy;entry_px;entry_sx;order_id", "limitbook_full"),
        ("timestamp;type;asks;bids", "Kaiko's tick-level"),
        ("date,type,price,amount", "Kaiko snapshot"),
        ("ts,action,side,price,size", "changes to a book"),
        ("ts,price,size".encode("utf-16"), "UTF-16"),
        (bz2.compress(bz2.compress(b"ts,price,size")), "packed twice"),
        (b"\x00\xfe\x80" * 9, "starts with bytes that are not UTF-8 text"),
        ('{"op":"subscribe"}', "no book or trade frame"),
        ('{"topic":"orderbook.1.A",', "cut short or garbled"),
        ('<?xml version="1.0"?><Error><Code>NoSuchKey</Code></Error>', "server's error"),
        ("a,b,c\n1,2,3", "not recognised"),
    ],
)
def test_is_refused_by_name(tmp_path, content, name):
    with pytest.raises(InputError, match=name):
        only(written(tmp_path, content), **NAMED)


def test_a_mapping_that_gives_the_kind_overrules(tmp_path):
    kaiko = written(tmp_path, lines("date,type,price,amount", f"{MS},a,11,3", f"{MS},b,9,1"))
    (book,) = only(kaiko, mapping={"kind": "books", "side": "type", "bucket": "2s"}, **NAMED)
    assert list(book.values()) == [T + 2 * 10**6, T + 2 * 10**6, None, [9], [1], [11], [3]]


def test_best_quotes_can_be_mapped_as_one_level(tmp_path):
    mapping = {"kind": "books", "bid_price": "bid_price", "bid_size": "bid_amount"}
    (book,) = only(written(tmp_path, lines(QUOTES, f"deribit,A,{T},{T + 1},3,11,9,1")), mapping=mapping)
    assert list(book.values()) == [T, T + 1, None, 9, 1, 11, 3]
