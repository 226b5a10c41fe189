"""orjson with `order-book`, which replays a file with the checks that ingest makes: `replay.py KIND FILE`.

It reads no book back, and writes nothing.
"""

import gzip
import sys
import tarfile
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

import orjson
from order_book import OrderBook


def frames(path: str, wrapped: bool = False) -> Iterator[Any]:
    with gzip.open(path) as lines:
        for line in lines:
            yield orjson.loads(orjson.loads(line)["data"] if wrapped else line.partition(b" ")[2])


def apply(side: Any, levels: Iterable[Any], number: type = float) -> None:
    for level in levels:
        if size := number(level[1]):
            side[number(level[0])] = size
        elif (price := number(level[0])) in side:
            del side[price]


def okx_archive(path: str) -> None:
    with tarfile.open(path) as tar:
        for line in tar.extractfile(tar.next()):
            message = orjson.loads(line)
            if message["action"] == "snapshot":
                book = OrderBook()
            apply(book.bids, message["bids"])
            apply(book.asks, message["asks"])


def okx(path: str) -> None:
    """Its checksums need the digits that were sent, and so `Decimal`."""
    for frame in frames(path):
        if "action" in frame:
            (message,) = frame["data"]
            if frame["action"] == "snapshot":
                book, last = OrderBook(checksum_format="OKX"), -1
            apply(book.bids, message["bids"], Decimal)
            apply(book.asks, message["asks"], Decimal)
            assert message["prevSeqId"] == last and book.checksum() == message["checksum"] & 0xFFFFFFFF
            last = message["seqId"]


def kraken_v1(path: str) -> None:
    for _, *parts, channel, _ in frames(path):
        if channel != "trade":
            if "as" in parts[0]:
                book = OrderBook(max_depth=int(channel[5:]), checksum_format="KRAKEN")
            for part in parts:
                apply(book.bids, part.get("b") or part.get("bs", ()), Decimal)
                apply(book.asks, part.get("a") or part.get("as", ()), Decimal)
            assert "c" not in parts[-1] or book.checksum() == int(parts[-1]["c"])


def coinbase(path: str) -> None:
    for number, frame in enumerate(frames(path)):
        assert frame["sequence_num"] == number
        for event in frame["events"] if frame["channel"] == "l2_data" else ():
            if event["type"] == "snapshot":
                book = OrderBook()
            for update in event["updates"]:
                side, price = (
                    book.bids if update["side"] == "bid" else book.asks,
                    float(update["price_level"]),
                )
                if size := float(update["new_quantity"]):
                    side[price] = size
                elif price in side:
                    del side[price]


def wrapped_bybit(path: str) -> None:
    for frame in frames(path, wrapped=True):
        message = frame["data"]
        if frame["type"] == "snapshot":
            book, last = OrderBook(), message["u"] - 1
        assert message["u"] == last + 1
        last = message["u"]
        apply(book.bids, message["b"])
        apply(book.asks, message["a"])


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
