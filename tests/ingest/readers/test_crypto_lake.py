import polars as pl
import pytest

from depthstore.errors import InputError
from tests.ingest.readers.samples import T, only, rows

LEVELS = {"bid_0_price": 9.0, "bid_0_size": 1.0, "ask_0_price": 11.0, "ask_0_size": 2.0}
FOLDER = "book/exchange=BINANCE_FUTURES/symbol=BTC-USDT-PERP/dt=2025-01-30"


def saved(folder, origins, client, **columns):
    names = ("origin_time", "received_time") if client else ("timestamp", "receipt_timestamp")
    times = pl.DataFrame(dict(zip(names, (origins, [(T + 7) * 1000 + 999] * len(origins)), strict=True)))
    frame = times.cast(pl.Datetime("ns") if client else pl.Int64)
    path = folder / "1.snappy.parquet"
    frame.with_columns(**{name: pl.lit(value) for name, value in columns.items()}).write_parquet(
        path, mkdir=True
    )
    return path


@pytest.mark.parametrize("client", [True, False])
def test_books_in_both_spellings_with_missing_exchange_times(tmp_path, client):
    path = saved(tmp_path / FOLDER, [T * 1000, None, 0, -1], client, sequence_number=5, **LEVELS)
    ((key, books),) = rows(path).items()
    assert key[:2] == ("binance-usdm", "BTCUSDT")
    assert [list(book.values()) for book in books] == [
        [ts, T + 7, 5, 9, 1, 11, 2] for ts in (T, T + 7, T + 7, T + 7)
    ]


@pytest.mark.parametrize(
    ("client", "size", "trade_id"), [(True, "quantity", "trade_id"), (False, "amount", "id")]
)
def test_trades_are_aggregated_and_named_by_their_columns(tmp_path, client, size, trade_id):
    cells = {"side": "sell", size: 2.0, "price": 5.0, trade_id: 8, "exchange": "BINANCE", "symbol": "ETH-BTC"}
    (((venue, symbol, feed), (trade,)),) = rows(saved(tmp_path, [T * 1000], client, **cells)).items()
    assert (venue, symbol, feed.aggregated) == ("binance-spot", "ETHBTC", True)
    assert list(trade.values()) == [T, T + 7, "8", "sell", 5, 2]


def test_a_file_out_of_its_folders_is_asked_about(tmp_path):
    with pytest.raises(InputError, match="Pass --venue and --symbol"):
        only(saved(tmp_path, [T * 1000], True, **LEVELS))


def test_a_mapping_can_say_that_stamps_are_bucket_starts(tmp_path):
    path = saved(tmp_path / FOLDER, [T * 1000], True, **LEVELS)
    (book,) = only(path, mapping={"files": "book/*/*/*/*.parquet", "bucket": "1m"})
    assert book["ts"] == book["available_at"] == T + 60_000_000
