from pathlib import Path

import pytest

from depthstore.errors import InputError
from depthstore.ingest.parsing.instruments import instrument
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.sources.options import Options

FILE = SourceFile(Path("data.csv"))


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        (("binance-futures", "btcusdt"), "binance-usdm BTCUSDT"),
        (("BINANCE_FUTURES", "BTC-USDT-PERP"), "binance-usdm BTCUSDT"),
        (("binanceusdm", "BTC/USDT:USDT"), "binance-usdm BTCUSDT"),
        (("binance-futures", "BTCUSDT_250328"), "binance-usdm BTCUSDT_250328"),
        (("binance-delivery", "BTCUSD_PERP"), "binance-coinm BTCUSD_PERP"),
        (("BINANCE_FUTURES", "BTC-USD-PERP"), "binance-coinm BTCUSD_PERP"),
        (("BINANCE", "BTC-TUSD", False), "binance-spot BTCTUSD"),
        (("BYBIT", "BTC-USDT-PERP", True), "bybit-linear BTCUSDT"),
        (("BYBIT", "BTC-USD-PERP", True), "bybit-inverse BTCUSD"),
        (("bybit", "BTCUSDT-28MAR25", True), "bybit-linear BTCUSDT-28MAR25"),
        (("OKX", "BTC-USDT-PERP", True), "okx-swap BTC-USDT-SWAP"),
        (("okex-swap", "BTC-USDT-SWAP"), "okx-swap BTC-USDT-SWAP"),
        (("okex", "BTC-USDT", False), "okx-spot BTC-USDT"),
        (("COINBASE", "BTC-USD", False), "coinbase BTC-USD"),
    ],
)
def test_one_market_has_one_name(stated, expected):
    assert " ".join(instrument(FILE, Options(), *stated)) == expected


def test_the_user_settles_what_the_file_leaves_open():
    given = Options(venue="Binance_Futures", symbol="BTC-USDT")
    assert instrument(FILE, given, "Binance", "BTCUSDT") == ("binance-usdm", "BTCUSDT")


@pytest.mark.parametrize(
    ("given", "stated", "message"),
    [
        (Options(), ("bybit", "A"), "--venue bybit-spot or"),
        (Options(venue="kraken"), ("bybit", "A"), "not 'kraken'"),
        (Options(symbol="B"), ("kraken", "A"), "not 'B'"),
        (Options(), ("kraken", "A\nB"), "printable"),
        (Options(), ("kraken", "A."), "punctuation"),
    ],
)
def test_doubt_is_refused(given, stated, message):
    with pytest.raises(InputError, match=message):
        instrument(FILE, given, *stated)
