"""Each vendor's series, and when each row could be known. Times are in ms after `MS`, less the latency."""

import gzip
import json
import zipfile
from pathlib import Path

import polars as pl
import pytest

from depthstore import simulate
from depthstore.ingest import readers
from depthstore.ingest.pipeline import changed_files, forget, ingest, notices, rebuild, register_changes
from depthstore.ingest.readers import binance_stream
from depthstore.market.series import BUILT_IN_SERIES
from tests.ingest.readers.samples import MS, T, lines, written
from tests.streams import diff, load, query, rest, ticker, write

TARDIS = "exchange,symbol,timestamp,local_timestamp"
TICKER = f"{TARDIS},funding_timestamp,funding_rate,predicted_funding_rate,open_interest,"
TICKER += "last_price,index_price,mark_price"
QUOTES = f"{TARDIS},ask_amount,ask_price,bid_price,bid_amount"
RATES = "calc_time,funding_interval_hours,last_funding_rate"
BOOK_TICKER = "update_id,best_bid_price,best_bid_qty,best_ask_price,best_ask_qty,transaction_time,event_time"
HOUR = 3_600_000


def stored(lake, name, *columns):
    """The instruments, and each row's `ts`, `available_at` and these columns."""
    rows = query(lake, f"from series.{name} order by venue, symbol, date, sequence")
    rows = rows.with_columns(pl.col(pl.Datetime).dt.epoch("ms") - MS).with_columns(pl.col("available_at") - 1)
    return set(rows.select("venue", "symbol").rows()), rows.select("ts", "available_at", *columns).rows()


def mark_price(ms, rate="0.0001", funding=MS + 4 * HOUR, symbol="ABCUSDT"):
    return {"e": "markPriceUpdate", "E": ms, "s": symbol, "p": "10.5", "i": "10", "r": rate, "T": funding}


def force_order(ms, side="SELL", status="FILLED"):
    order = {
        "s": "ABCUSDT",
        "S": side,
        "o": "LIMIT",
        "q": "5",
        "p": "8",
        "ap": "9",
        "X": status,
        "l": "1",
        "z": "3",
    }
    return {"e": "forceOrder", "E": ms, "o": order | {"T": ms - 4}}


def test_a_tardis_ticker_gives_predictions_and_open_interest_as_received(lake, tmp_path):
    due = T + 4 * HOUR * 1000
    text = lines(
        TICKER,
        f"bitmex,XBTUSD,{T},{T + 9000},,,,,10,,",
        f"bitmex,XBTUSD,{T + 1000},{T + 10000},{due},0.0001,-0.0002,,10,9,11",
        f"bitmex,XBTUSD,{T + 2000},{T + 11000},{due},0.0003,,500,10,9,11",
    )
    load(lake, written(tmp_path, text))
    columns = "funding_at", "settled_rate", "predicted_rate", "following_rate", "index_price", "mark_price"
    assert stored(lake, "funding", *columns)[1] == [
        (1, 10, 4 * HOUR, None, 0.0001, -0.0002, 9, 11),
        (2, 11, 4 * HOUR, None, 0.0003, None, 9, 11),
    ]
    assert stored(lake, "open_interest", "open_interest", "size_unit", "received_at") == (
        {("bitmex", "XBTUSD")},
        [(2, 11, 500, "contracts", 11)],
    )


@pytest.mark.parametrize(
    "name", ["bybit_liquidations_2025-01-30_ABCUSDT.csv", "liquidations/2025/01/30/ABCUSDT.csv"]
)
def test_tardis_liquidations_are_no_trades_and_equal_ones_all_count(lake, tmp_path, name):
    row = f"bybit,ABCUSDT,{T},{T + 3000},,buy,9,2"
    load(lake, written(tmp_path, lines(f"{TARDIS},id,side,price,amount", row, row), name))
    assert stored(lake, "liquidations", "side", "price", "size") == (
        {("bybit-linear", "ABCUSDT")},
        [(0, 3, "buy", 9, 2)] * 2,
    )
    assert not lake.latest().files("trades")


def test_a_quote_that_changes_back_stays_and_an_echo_goes(lake, tmp_path):
    one, other, thin = (f"deribit,A,{T},{T + 2000},{sides}" for sides in ("3,11,9,1", "3,11,9,2", ",,9,1"))
    load(lake, written(tmp_path, lines(QUOTES, one, one, other, one, thin)))
    assert stored(lake, "quotes", "bid_price", "bid_size", "ask_price", "ask_size")[1] == [
        (0, 2, 9, size, *ask) for size, ask in ((1, (11, 3)), (2, (11, 3)), (1, (11, 3)), (1, (None, None)))
    ]


def test_tardis_quotes_and_book_ticker_are_never_interleaved(lake, tmp_path):
    def file(kind, *times):
        rows = (f"deribit,A,{T + at * 1000},{T + at * 1000},3,11,9,{at}" for at in times)
        return written(tmp_path, lines(QUOTES, *rows), f"deribit_{kind}_2025-01-30_A.csv")

    outcome = load(lake, file("quotes", 1, 9_000), file("book_ticker", 1, 3_000, 20_000))
    assert [row[0] for row in stored(lake, "quotes")[1]] == [1, 3_000, 20_000]
    (notice,) = notices(lake, outcome.read)
    assert "deribit_quotes" in notice and "series.quotes deribit A" in notice


def test_a_binance_rate_is_known_at_its_settlement_and_the_zips_root_copy_counts(lake, tmp_path):
    path = tmp_path / "ABCUSD_PERP-fundingRate-2025-01.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data/futures/rates.csv", lines(RATES, f"{MS},8,0.9"))
        archive.writestr("rates.csv", lines(RATES, f"{MS + 7},8,0.0001", f"{MS + 4 * HOUR - 2},4,-2E-4"))
    load(lake, path)
    assert stored(lake, "funding", "funding_at", "settled_rate", "predicted_rate", "interval_hours") == (
        {("binance-coinm", "ABCUSD_PERP")},
        [(7, 7, 0, 0.0001, None, 8), (4 * HOUR - 2, 4 * HOUR, 4 * HOUR, -0.0002, None, 4)],
    )


def test_binance_metrics_are_known_five_minutes_after_their_stamps(lake, tmp_path):
    rows = [
        f"2025-01-30 {at}:00,ABCUSDT,{size},{size},1"
        for at, size in (("23:55", 7), ("12:00", 5), ("12:05", ""))
    ]
    header = "create_time,symbol,sum_open_interest,sum_open_interest_value,count_long_short_ratio"
    load(lake, written(tmp_path, lines(header, *rows, rows[1])))
    assert stored(lake, "open_interest", "open_interest") == (
        {("binance-usdm", "ABCUSDT")},
        [(0, 300_000, 5), (12 * HOUR - 300_000, 12 * HOUR, 7)],
    )
    assert [day.date.day for day in lake.latest().files("series.open_interest")] == [30, 31]


def test_binance_book_tickers_are_put_in_order_of_id_even_within_a_millisecond(lake, tmp_path):
    rows = (f"{u},9,{u},11,1,{MS + at},{MS + at + 2}" for u, at in ((3, 0), (1, 0), (3, 0), (7, 5), (6, 5)))
    load(lake, written(tmp_path, lines(BOOK_TICKER, *rows), "ABCUSDT-bookTicker-2025-01-30.csv"))
    assert stored(lake, "quotes", "update_id", "received_at")[1] == [
        (0, 2, 1, None),
        (0, 2, 3, None),
        (5, 7, 6, None),
        (5, 7, 7, None),
    ]


def test_okx_rates_are_split_by_instrument(lake, tmp_path):
    rows = (f"{coin}-USDT-SWAP,{rate},{MS}" for coin, rate in (("A", 0.1), ("B", 0.2)))
    load(lake, written(tmp_path, lines("instrument_name,funding_rate,funding_time", *rows)))
    assert stored(lake, "funding", "settled_rate") == (
        {("okx-swap", "A-USDT-SWAP"), ("okx-swap", "B-USDT-SWAP")},
        [(0, 0, 0.1), (0, 0, 0.2)],
    )


def test_settlements_and_predictions_share_a_day_and_each_outlives_the_other(lake, tmp_path):
    rates = written(tmp_path, lines(RATES, f"{MS + 1000},8,0.5"), "ABCUSDT-fundingRate-2025-01.csv")
    recording = write(tmp_path / "marks.jsonl", [mark_price(MS + 1000 * second) for second in range(3)])
    outcome = load(lake, rates, recording)
    assert sorted(row[2] or 0 for row in stored(lake, "funding", "settled_rate")[1]) == [0, 0, 0, 0.5]
    assert not notices(lake, outcome.read)
    rates.unlink()
    forget(lake, [recording])
    assert stored(lake, "funding", "settled_rate")[1] == [(1000, 1000, 0.5)]


def test_frames_of_a_recording(lake, tmp_path, caplog):
    frames = [
        (MS + 5, {"stream": "abcusdt@markPrice@1s", "data": mark_price(MS)}),
        (MS + 15, {"stream": "!markPrice@arr", "data": [mark_price(MS + 10, "", 0, "ABCUSDT_250328")]}),
        (MS + 25, {"stream": "abcusdt@forceOrder", "data": force_order(MS + 20)}),
        (MS + 35, force_order(MS + 30, "BUY", "PARTIALLY_FILLED")),
        (MS + 45, force_order(MS + 40, "BUY")),
        (MS + 46, mark_price(MS + 41, "much")),
        (
            MS + 55,
            {
                "e": "bookTicker",
                "u": 4,
                "s": "ABCUSDT",
                "b": "9",
                "B": "2",
                "a": "0",
                "A": "0",
                "T": MS + 49,
                "E": MS + 50,
            },
        ),
        # Its next funding time must not become the recording's clock.
        (MS + 65, mark_price(MS + 60)),
        rest(10, MS + 70, [(9, 1)], [(11, 1)]),
        diff(10, 12, MS + 80, [(9, 2)], pu=9),
    ]
    load(lake, write(tmp_path / "all.jsonl", frames))
    assert stored(lake, "funding", "symbol", "funding_at", "predicted_rate", "mark_price", "index_price")[
        1
    ] == [
        (0, 5, "ABCUSDT", 4 * HOUR, 0.0001, 10.5, 10),
        (60, 65, "ABCUSDT", 4 * HOUR, 0.0001, 10.5, 10),
        (10, 15, "ABCUSDT_250328", None, None, 10.5, 10),
    ]
    assert stored(lake, "liquidations", "side", "price", "size", "received_at") == (
        {("binance-usdm", "ABCUSDT")},
        [(16, 25, "sell", 9, 3, 25), (36, 45, "buy", 9, 3, 45)],
    )
    assert stored(lake, "quotes", "update_id", "bid_size", "ask_price")[1] == [(49, 55, 4, 2, None)]
    assert query(lake, f"select epoch_ms(available_at) - {MS} from books").to_series().to_list() == [76, 86]
    assert "line 6: 1 frames are left out" in caplog.text


def test_a_spot_quote_with_no_time_waits_for_the_next_line_that_has_one(lake, tmp_path, caplog):
    frames = [diff(1, 2, MS), ticker(3, 0, 9, 11), diff(3, 4, MS + 100), ticker(5, 0, 9, 11)]
    load(lake, write(tmp_path / "spot.jsonl", [frame for _, frame in frames]))
    assert stored(lake, "quotes", "update_id")[1] == [(100, 100, 3)]
    assert "1 quotes are left out" in caplog.text


def test_a_spot_quote_is_not_available_before_the_one_above_it(lake, tmp_path):
    # The recorder's clock is behind by 50 ms at the first diff, and by nothing at the second.
    frames = [
        (MS - 50, diff(1, 2, MS)[1]),
        ticker(3, MS, 9, 11),
        diff(3, 4, MS + 1),
        ticker(5, MS + 2, 9, 11),
    ]
    load(lake, write(tmp_path / "spot.jsonl", frames))
    assert [row[1:] for row in stored(lake, "quotes", "update_id", "received_at")[1]] == [
        (55, 3, 5),
        (55, 5, 7),
    ]


def test_a_recording_that_was_registered_before_gains_its_series_and_keeps_its_books(
    lake, tmp_path, monkeypatch
):
    paths = [
        simulate.write_binance(simulate.TickMarket(symbol=f"SYNTHETIC{n}", length="2s"), tmp_path)[0]
        for n in "AB"
    ]
    read = binance_stream.read
    with monkeypatch.context() as released:
        released.setattr(readers, "EDITIONS", {})
        released.setattr(
            binance_stream, "read", lambda *each: (b for b in read(*each) if not hasattr(b, "name"))
        )
        load(lake, *paths)
    before = {name: lake.latest().files(name) for name in ("books", "trades", "book_updates")}
    paths[1].unlink()
    assert register_changes(lake).failed == []
    rebuild(lake)
    assert {name: lake.latest().files(name) for name in before} == before
    assert stored(lake, "quotes")[0] == {("binance-usdm", "SYNTHETICA")}
    assert changed_files(lake.latest()) == []


def test_every_simulated_series_survives_its_files_and_a_new_latency(lake, tmp_path):
    market = simulate.TickMarket(start="2025-01-30T23:59:00", length="2m", depth=5, changes=2)
    writers = ("tardis_ticker", "tardis_liquidations", "tardis_quotes", "okx_funding")
    for name in (*writers, "binance_funding", "binance_metrics", "binance_book_ticker"):
        getattr(simulate, f"write_{name}")(market, tmp_path / "files")
    load(lake, tmp_path / "files")

    def contents(latency):
        shifted = f"* replace (available_at - to_milliseconds({latency}) as available_at)"
        return [
            query(lake, f"select {shifted} from {name} order by venue, date, sequence")
            for name in BUILT_IN_SERIES
        ]

    before = contents(1)
    assert all(each.height for each in before)
    quotes = before[-1].select("venue", "bid_price", "bid_size", "ask_price", "ask_size")
    assert (
        quotes.filter(venue="binance-usdm")
        .drop("venue")
        .equals(quotes.filter(venue="bybit-linear").drop("venue"))
    )
    (tmp_path / "files").rename(tmp_path / "away")
    Path(lake.address, "depthstore.toml").write_text("[ingest]\nlatency_ms = 2\n")
    rebuild(lake.latest())
    assert all(after.equals(each) for after, each in zip(contents(2), before, strict=True))


def test_real_recordings_give_every_book_ticker_in_order(lake, real):
    for name in ("spot_btcusdt_20240808.gz", "usdm_ethusdt_20240718.gz"):
        load(lake, path := real / "binance" / name)
        messages = (line.split(" ", 1) for line in gzip.decompress(path.read_bytes()).decode().splitlines())
        frames = [
            (int(at) // 1000, json.loads(text)["data"]) for at, text in messages if "bookTicker" in text
        ]
        columns = "epoch_us(received_at), update_id, bid_price, bid_size, ask_price, ask_size"
        rows = query(
            lake,
            f"select {columns} from series.quotes where symbol = '{frames[0][1]['s']}' order by date, sequence",
        )
        assert rows.rows() == [(at, each["u"], *(float(each[key]) for key in "bBaA")) for at, each in frames]


def test_real_tardis_quotes_are_no_books(lake, real):
    path = real / "refuse" / "tardis_quotes.csv"
    assert not ingest(lake, [path]).failed
    theirs = pl.read_csv(path).select("timestamp", "bid_price", "bid_amount", "ask_price", "ask_amount")
    ours = (
        "select epoch_us(ts), bid_price, bid_size, ask_price, ask_size from series.quotes order by sequence"
    )
    assert query(lake, ours).rows() == theirs.rows()
    assert not lake.latest().files("books")
