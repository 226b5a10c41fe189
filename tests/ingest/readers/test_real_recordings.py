"""Other people's recordings and archives, against the figures of a plain replay."""

import pytest

from tests.streams import load, query

TOUCH = "bid_price_1, bid_size_1, ask_price_1, ask_size_1"


def last_touch(lake, symbol):
    return query(lake, f"select {TOUCH} from books where symbol = '{symbol}' order by date, sequence").row(-1)


def counts(lake, table="books", where="true"):
    return dict(query(lake, f"select symbol, count(*) from {table} where {where} group by all").rows())


@pytest.mark.parametrize(
    ("name", "books", "checksums", "symbol", "touch"),
    [
        ("cryptofeed/OKX.jsonl.zst", 290, 290, "BTC-USDT", (30236.1, 0.18050747, 30236.2, 0.001)),
        ("cryptofeed/OKX.ws.1.0", 290, 290, "BTC-USDT", (30236.1, 0.18050747, 30236.2, 0.001)),
        ("cryptofeed/KRAKEN.jsonl.zst", 4_279, 4_269, "XMR/USD", (353.64, 30.3, 354.48, 6.86050247)),
        ("kraken/v2_book.jsonl", 510, 510, "BTC/USD", (29430.4, 11.93517449, 29430.5, 0.00560461)),
        ("cryptofeed/COINBASE.jsonl.zst", 775, 0, "BTC-USD", (65083.66, 0.23929087, 65083.67, 0.29040961)),
        ("hyperliquid/BTC.lz4", 5_587, 0, "BTC", (42698, 0.00117, 42699, 0.015)),
    ],
)
def test_books(real, lake, name, books, checksums, symbol, touch):
    load(lake, real / name)
    assert (sum(counts(lake).values()), last_touch(lake, symbol), counts(lake, "gaps")) == (books, touch, {})
    assert sum(counts(lake, "book_messages", "checksum is not null").values()) == checksums
    if "KRAKEN" in name:
        assert sum(counts(lake, "trades").values()) == 10
    if "hyperliquid" in name:
        assert counts(lake, where="bid_levels = 20 and ask_levels = 20 and received_at > ts") == {
            "BTC": books
        }
    if "COINBASE" in name:
        assert counts(lake) == {"BTC-USD": 400, "ETH-USD": 375}
        sql = "select bid_levels, ask_levels from books where symbol = 'BTC-USD' order by sequence"
        assert query(lake, sql).row(-1) == (18_769, 27_238)
        prices = "select side, median(price) from trades where symbol = 'BTC-USD' group by all order by all"
        assert query(lake, prices).rows() == [("buy", 65083.67), ("sell", 65083.66)]


AFTER_THE_SNAPSHOT = (
    "update_id > (select min(update_id) from book_messages m where is_snapshot and m.symbol = books.symbol)"
)


def test_binance_in_cryptofeeds_wrapper(real, lake):
    load(lake, real / "cryptofeed/BINANCE_FUTURES.jsonl.zst")
    assert counts(lake, where=AFTER_THE_SNAPSHOT) == {
        "SUSHIUSDT": 252,
        "AKROUSDT": 187,
        "KEEPUSDT": 131,
        "CTKUSDT": 179,
    }
    assert last_touch(lake, "SUSHIUSDT") == (7.612, 303, 7.616, 267)


def test_binance_arrays_with_a_snapshot_in_a_file_of_its_own(real, lake):
    load(lake, real / "binance/ethbtc_hourly")
    assert (counts(lake, where=AFTER_THE_SNAPSHOT), counts(lake, "trades")) == (
        {"ETHBTC": 3_599},
        {"ETHBTC": 1_736},
    )
    assert last_touch(lake, "ETHBTC") == (0.0282, 54.966, 0.028201, 93.963)
