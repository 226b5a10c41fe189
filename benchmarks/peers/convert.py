"""The peers of ingest, run in their own environment: `convert.py PEER FILE`. None of them writes anything."""

import gzip
import sys
import tempfile
import zipfile
from pathlib import Path


def order_book(path: str) -> None:
    """Replay, and read no book back."""
    import orjson
    from order_book import OrderBook

    with zipfile.ZipFile(path) as archive, archive.open(archive.namelist()[0]) as lines:
        for line in lines:
            message = orjson.loads(line)
            if message["type"] == "snapshot":
                book = OrderBook()
            for side, levels in ((book.bids, message["data"]["b"]), (book.asks, message["data"]["a"])):
                for price, size in levels:
                    if amount := float(size):
                        side[float(price)] = amount
                    else:
                        del side[float(price)]


def hftbacktest(path: str) -> None:
    from hftbacktest.data.utils.bybithistmktdata import convert

    with tempfile.TemporaryDirectory() as folder:
        no_trades = Path(folder) / "trades.csv.gz"
        no_trades.write_bytes(gzip.compress(b""))
        convert(path, str(no_trades))


def hftbacktest_binance(path: str) -> None:
    from hftbacktest.data.utils.binancefutures import convert

    convert(path)


def nautilus(path: str) -> None:
    from nautilus_trader.adapters.bybit.loaders import BybitOrderBookDeltaDataLoader

    BybitOrderBookDeltaDataLoader.load(path)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
