import random

import pytest

from depthstore.errors import InputError
from depthstore.ingest.days import order
from depthstore.ingest.days.treatment import treatment_of_records
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Day, Lake
from depthstore.market.venues import Venues
from depthstore.times import day_of
from tests.ingest.readers.samples import MS, NAMED, T, lines, only, rows, written

BYBIT = "timestamp,symbol,side,size,price,tickDirection,trdMatchID,grossValue,homeNotional,foreignNotional"
TARDIS = "exchange,symbol,timestamp,local_timestamp,id,side,price,amount"
AGGREGATES = "agg_trade_id,price,quantity,first_trade_id,last_trade_id,transact_time,is_buyer_maker"


def described(path, **options):
    (((venue, symbol, feed), (trade,)),) = rows(path, **options).items()
    venues = Venues.of(Lake.create(path.parent / "lake"))
    unit = treatment_of_records(venues, Day(venue, symbol, day_of(T)), feed, "trades").size_unit
    return venue, symbol, feed.aggregated, unit, *trade.values()


def stored(lake, *columns):
    return lake.latest().scan("trades").sort("date", "sequence").select(columns).collect().rows()


@pytest.mark.parametrize(
    ("symbol", "text", "venue", "aggregated", "unit"),
    [
        ("ABCUSDT", f"7,5.1E-4,2,0.001,{MS},True,True", "binance-spot", False, "base"),
        ("ABCUSDT", f"7,5.1E-4,2,70,71,{T},True,True", "binance-spot", True, "base"),
        ("ABCUSDT", f"7,5.1E-4,2,0.001,{MS},true", "binance-usdm", False, "base"),
        ("ABCUSDT", f"7,5.1E-4,2,70,71,{MS},true", "binance-usdm", True, "base"),
        ("ABCUSDT", f"{AGGREGATES}\n7,5.1E-4,2,70,71,{MS},true", "binance-usdm", True, "base"),
        (
            "ABCBUSD",
            f"id,price,qty,quote_qty,time,is_buyer_maker\n7,5.1E-4,2,1,{MS},true",
            "binance-usdm",
            False,
            "base",
        ),
        (
            "ABCUSD_PERP",
            f"id,price,qty,base_qty,time,is_buyer_maker\n7,5.1E-4,2,1,{MS},true",
            "binance-coinm",
            False,
            "contracts",
        ),
    ],
)
def test_binance_archives(tmp_path, symbol, text, venue, aggregated, unit):
    path = written(tmp_path, text, f"{symbol}-trades-2025-01-30.csv")
    assert described(path) == (venue, symbol, aggregated, unit, T, T, 7, "sell", 0.00051, 2)


def test_a_renamed_binance_archive_needs_its_symbol(tmp_path):
    path = written(tmp_path, f"7,5,2,70,71,{T},False,True")
    with pytest.raises(InputError, match="Pass --symbol"):
        only(path)
    with pytest.raises(InputError, match="its venue is 'binance-spot', not 'binance-usdm'"):
        only(path, symbol="abcusdt", venue="binance-usdm")
    assert described(path, symbol="abcusdt")[:2] == ("binance-spot", "ABCUSDT")


def test_a_voided_aggregate_is_dropped(tmp_path):
    text = lines(f"7,0,0,-1,-1,{MS},False,True", f"8,5,2,70,71,{MS},False,True")
    assert [trade["trade_id"] for trade in only(written(tmp_path, text), symbol="A")] == [8]


def test_a_damaged_first_row_is_not_taken_for_a_title(tmp_path):
    text = lines(f"7,5,2,70,71,{MS},Fa", f"8,5,2,70,71,{MS},False,True")
    with pytest.raises(InputError, match="line 1"):
        only(written(tmp_path, text), symbol="A")


@pytest.mark.parametrize(
    ("symbol", "venue", "unit"),
    [
        ("ABCUSDT", "bybit-linear", "base"),
        ("ABCPERP", "bybit-linear", "base"),
        ("ABCUSD", "bybit-inverse", "contracts"),
        ("ABCUSDH25", "bybit-inverse", "contracts"),
    ],
)
def test_bybit_contracts(tmp_path, symbol, venue, unit):
    path = written(tmp_path, lines(BYBIT, f"1738238400.0001,{symbol},Sell,2,5.5,PlusTick,a-b,1.1e+09,2,11"))
    assert described(path) == (venue, symbol, False, unit, T + 100, T + 100, "a-b", "sell", 5.5, 2)


def test_fractional_seconds_keep_every_microsecond(tmp_path):
    times = [random.Random(seed).randrange(10**15, 4 * 10**15) for seed in range(2000)]
    text = lines(BYBIT, *(f"{t // 10**6}.{t % 10**6:06},A,Buy,1,1,x,{t},1,1,1" for t in times))
    assert [trade["ts"] for trade in only(written(tmp_path, text))] == times


@pytest.mark.parametrize("block_bytes", [5, 10_000])
def test_a_monthly_bybit_spot_file_widens_part_way(tmp_path, block_bytes):
    text = lines("id,timestamp,price,volume,side", f"1,{MS},5,2,buy", f"2,{MS},6,3,sell,0")
    ((key, trades),) = rows(written(tmp_path, text, "ABCUSDT-2025-03.csv"), block_bytes).items()
    assert key[:2] == ("bybit-spot", "ABCUSDT")
    assert [(trade["side"], trade["size"]) for trade in trades] == [("buy", 2), ("sell", 3)]


def test_tardis_trades_may_lack_side_and_id(tmp_path):
    path = written(tmp_path, lines(TARDIS, f"bitmex,XBTUSD,{T},{T + 5},,unknown,5,200"))
    assert described(path) == ("bitmex", "XBTUSD", False, "contracts", T, T + 5, None, None, 5, 200)


def test_mapped_trades(tmp_path):
    path = written(tmp_path, lines("When;Who;Rate;Value;No", "2025-01-30 13:00:00,5;T;5,25;100;007"))
    mapping = {"ts": "When", "tz": "Europe/Berlin", "side": "Who", "sides": ["T", "G"], "price": "Rate"}
    mapping |= {"size": "Value", "trade_id": "No", "size_unit": "quote", "aggregated": True, **NAMED}
    at = T + 500_000
    assert described(path, mapping=mapping) == (
        "kraken",
        "XBT",
        True,
        "quote",
        at,
        at,
        "007",
        "buy",
        5.25,
        100,
    )


def test_newest_first_is_turned_round_with_its_ties(lake, tmp_path):
    body = (
        f"{1738238400 + second},A,Buy,1,1,x,{name},1,1,1"
        for second, name in zip((2, 1, 1, 0), "dbca", strict=True)
    )
    ingest(lake, [written(tmp_path, lines(BYBIT, *body))])
    assert stored(lake, "trade_id") == [("a",), ("c",), ("b",), ("d",)]


def test_doubled_and_interleaved_rows_give_each_trade_once_in_order(lake, tmp_path, monkeypatch):
    monkeypatch.setattr(order, "CHUNK_BYTES", 2000)
    ids = [i for pair in zip(range(200), range(200, 400), strict=True) for i in pair]
    body = (f"{i},5,2,10,{MS + i // 3},true" for i in [*ids, *ids[50:90]])
    ingest(lake, [written(tmp_path, lines(*body), "A-trades-2025-01.csv")])
    assert stored(lake, "sequence", "trade_id") == [(i, str(i)) for i in range(400)]


def test_a_repeat_keeps_its_first_arrival_and_trades_with_no_id_all_stay(lake, tmp_path):
    trades = [(0, 1, "x"), (0, 2, "x"), (3, 3, "x"), (4, 4, ""), (4, 4, "")]
    body = (f"deribit,A,{T + ts},{T + local},{name},buy,5,1" for ts, local, name in trades)
    ingest(lake, [written(tmp_path, lines(TARDIS, *body))])
    found = [(at.microsecond - 1000, name) for at, name in stored(lake, "available_at", "trade_id")]
    assert found == [(1, "x"), (3, "x"), (4, None), (4, None)]


def test_overlapping_files_give_each_trade_once(lake, tmp_path):
    for name, ids in (("a", range(6)), ("b", range(4, 9))):
        written(
            tmp_path, lines(*(f"{i},5,2,10,{MS + i},true" for i in ids)), f"in/{name}/A-trades-2025-01.csv"
        )
    ingest(lake, [tmp_path / "in"])
    assert stored(lake, "trade_id") == [(str(i),) for i in range(9)]


def test_raw_and_aggregated_trades_are_never_counted_together(lake, tmp_path):
    written(tmp_path, lines(f"1,5,2,10,{MS},true", f"2,5,1,5,{MS},true"), "in/A-trades-2025-01-30.csv")
    written(tmp_path, f"9,5,3,1,2,{MS},true", "in/A-aggTrades-2025-01-30.csv")
    ingest(lake, [tmp_path / "in"])
    assert stored(lake, "size", "aggregated") == [(2, False), (1, False)]


def test_ids_that_went_through_floats(tmp_path):
    path = written(tmp_path, lines(TARDIS, f"deribit,A,{T},{T},42.0,buy,5,1"))
    assert only(path)[0]["trade_id"] == "42"
    with pytest.raises(InputError, match="spreadsheet has rounded"):
        only(written(tmp_path, lines(TARDIS, f"deribit,A,{T},{T},4.23779E+11,buy,5,1")))


def test_a_spot_row_with_an_empty_last_cell_is_not_taken_for_futures(tmp_path):
    with pytest.raises(InputError, match="not recognised"):
        only(written(tmp_path, f"7,5,2,70,71,{MS},True,"), symbol="A")
