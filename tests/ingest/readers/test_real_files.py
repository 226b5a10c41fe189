"""The real tabular files, through the whole of ingest."""

import csv
import gzip

import polars as pl
import pytest

from depthstore.ingest.pipeline import ingest

SPOT = {"venue": "binance-spot", "symbol": "BTCUSDT"}
USDM = ("binance-usdm", "BTCUSDT")


def table(lake, name, *paths, **options):
    assert not ingest(lake, paths, **options).failed
    return lake.latest().scan(name).sort("date", "sequence").collect()


@pytest.mark.parametrize(
    ("path", "options", "instrument", "count", "levels"),
    [
        ("tardis/binance-futures_book_snapshot_25_BTCUSDT.csv", {}, USDM, 10, (25, 25)),
        ("tardis/binance-futures_book_snapshot_5_BTCUSDT.csv", {}, USDM, 10, (5, 5)),
        (
            "tardis/deribit_incremental_book_L2_BTC-PERPETUAL.csv",
            {},
            ("deribit", "BTC-PERPETUAL"),
            1,
            (0, 15),
        ),
        ("snapshots/list_columns.parquet", {}, USDM, 2559, (1000, 1000)),
        ("snapshots/long_form.csv.gz", SPOT, tuple(SPOT.values()), 120, (10, 10)),
    ],
)
def test_books(real, lake, path, options, instrument, count, levels):
    books = table(lake, "books", real / path, **options)
    assert books.height == count
    assert books.select("venue", "symbol", "bid_levels", "ask_levels").unique().rows() == [
        (*instrument, *levels)
    ]


def test_tardis_snapshots_equal_their_text_and_the_deeper_file_wins(real, lake):
    paths = sorted(real.glob("tardis/*book_snapshot*"))
    with paths[0].open() as file:
        expected = [float(row["asks[19].amount"]) for row in csv.DictReader(file)]
    assert table(lake, "books", *paths)["ask_size_20"].to_list() == expected


def test_tardis_updates(real, lake):
    assert table(lake, "book_updates", *real.glob("tardis/deribit*")).height == 15


def test_diffs_saved_as_snapshots_stay_as_broken_as_they_are(real, lake):
    books = table(lake, "books", real / "snapshots/diffs_saved_as_snapshots.csv.gz", **SPOT)
    assert books.select("bid_price_1", "bid_price_2").row(0) == (1000, 5000)
    assert books.select(pl.any_horizontal(pl.col("^bid_size_.*$") == 0).any()).item()


@pytest.mark.parametrize(
    ("path", "count", "description"),
    [
        ("tardis/trades.csv", 9_999, (*USDM, "base", False)),
        ("trades/recorder_trades.parquet", 11_947, (*USDM, "base", False)),
        ("trades/BTCUSDT-aggTrades-2026-01-01.csv", 5_000, ("binance-spot", "BTCUSDT", "base", True)),
        ("trades/bybit_BTCUSD2019-10-01.csv.gz", 93_598, ("bybit-inverse", "BTCUSD", "contracts", False)),
    ],
)
def test_trades(real, lake, path, count, description):
    trades = table(lake, "trades", real / path)
    assert trades.height == count
    assert trades.select("venue", "symbol", "size_unit", "aggregated").unique().rows() == [description]
    assert trades["available_at"].is_sorted()


def test_binance_taker_buys(real, lake):
    assert (table(lake, "trades", *real.glob("trades/*aggTrades*"))["side"] == "buy").sum() == 2_997


def test_bybit_trades_are_the_file_turned_round(real, lake):
    path = real / "trades/bybit_BTCUSD2019-10-01.csv.gz"
    trades = table(lake, "trades", path)
    with gzip.open(path, "rt") as file:
        assert trades["trade_id"].to_list() == [row["trdMatchID"] for row in csv.DictReader(file)][::-1]
    assert trades["size"].sum() == 933_178_345


def test_near_misses(real, lake):
    (v2,) = ingest(lake, [real / "refuse"]).failed
    assert "Bybit's retired v2 protocol" in str(v2)
