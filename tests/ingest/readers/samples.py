"""Small files in every format, and reading them into rows that can be compared."""

import gzip
import json
import tarfile
import zipfile
from datetime import date
from functools import partial

import polars as pl

from depthstore import simulate
from depthstore.book.messages import level_offsets
from depthstore.ingest import readers
from depthstore.ingest.batches import Releases, Updates
from depthstore.ingest.parsing.source_file import BLOCK_BYTES, SourceFile
from depthstore.ingest.sources.options import Options
from depthstore.simulate.databento import write_databento
from depthstore.simulate.recordings import VENUES

T = 1_738_238_400_000_000
"""2025-01-30 12:00:00 UTC, in microseconds."""
MS = T // 1000
MARKET = simulate.TickMarket(length="2s", depth=30, changes=8)
NAMED = {"venue": "kraken", "symbol": "XBT"}


def batches(path, block_bytes=BLOCK_BYTES, mapping=None, **options):
    file, given = SourceFile(path, block_bytes), Options(**options, mappings=(mapping,) if mapping else ())
    return list(readers.reader(readers.recognise(file, given)).read(file, given))


def rows(path, block_bytes=BLOCK_BYTES, **options):
    """For each venue, symbol and feed, its messages, books or trades as dictionaries.

    `received_at` is left to `test_received_at.py`.
    """
    return as_rows(batches(path, block_bytes, **options))


def as_rows(read, received_at=False):
    streams = {}
    for batch in read:
        if isinstance(batch, Releases):
            key, new = "releases", batch.frame.to_dicts()
        else:
            key, new = (
                batch[:3],
                list(_messages(batch))
                if isinstance(batch, Updates)
                else batch.frame.drop([] if received_at else "received_at").to_dicts(),
            )
        if new:
            streams.setdefault(key, []).extend(new)
    return streams


def only(path, block_bytes=BLOCK_BYTES, **options):
    """The rows of a file with one stream."""
    (stream,) = rows(path, block_bytes, **options).values()
    return stream


def written(folder, text, name="data.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def lines(*parts):
    return "".join(f"{part}\n" for part in parts)


def _messages(batch):
    levels = list(zip(batch.price.values().tolist(), batch.size.values().tolist(), strict=True))
    for message, start in zip(batch.messages, level_offsets(batch.messages), strict=False):
        fields = dict(zip(message.dtype.names, message.tolist(), strict=True))
        middle = start + fields["bids"]
        yield fields | {"bids": levels[start:middle], "asks": levels[middle : middle + fields["asks"]]}


def _inflated(path):
    if path.name.endswith(".tar.gz"):
        with tarfile.open(path) as tar:
            return tar.extractfile(tar.next()).read()
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            return archive.read(archive.namelist()[0])
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def make_recordings(folder):
    """Each sample's reader, file name, plain text and options."""
    samples = {}
    for name, reader, write, options in [
        ("bybit books", "bybit_stream", simulate.write_bybit, {"venue": "bybit-linear"}),
        ("binance recording", "binance_stream", simulate.write_binance, {}),
        ("okx archive", "okx_stream", simulate.write_okx, {}),
        *(
            (name, f"{name.replace('-', '_')}_stream", partial(simulate.write_recording, venue=name), {})
            for name in VENUES
        ),
    ]:
        path = write(MARKET, folder / name)[0]
        samples[name] = reader, path.stem, _inflated(path), options
    return samples


def make_samples(folder):
    """The same, with tables."""
    market, samples = MARKET, make_recordings(folder)
    for name, reader, write, options in [
        ("tardis updates", "tardis_updates", simulate.write_tardis_updates, {}),
        ("tardis snapshots", "tardis", simulate.write_tardis_snapshots, {}),
        ("binance aggTrades", "binance_trades", simulate.write_binance_trades, {}),
        ("tardis quotes", "series", simulate.write_tardis_quotes, {}),
        ("binance bookTicker", "series", simulate.write_binance_book_ticker, {}),
        ("databento", "databento", write_databento, {}),
        ("okx trades", "tables", simulate.write_okx_trades, {}),
        ("bybit trades", "bybit_trades", simulate.write_bybit_trades, {}),
    ]:
        path = write(market, folder / name)[0]
        samples[name] = reader, path.stem, _inflated(path), options
    day = simulate.MinuteMarket(symbols=("SYNTHETICBTC",), start=date(2024, 1, 1), days=1)
    lake_trades = pl.read_parquet(simulate.write_crypto_lake_trades(day, folder)[0]).head(20)
    long = (
        f"{MS + i},{side},{k},{100 + sign * k},{i + 1}"
        for i in range(6)
        for side, sign in (("bid", -1), ("ask", 1))
        for k in (1, 2, 3)
    )
    lists = (f'{MS + i},"{json.dumps([[99, i + 1], [98, 2]])}","{json.dumps([[101, 1]])}"' for i in range(9))
    releases = (f"2025-01-{day}T10:00:00Z,DE,Factory Orders {day}" for day in range(10, 20))
    for name, reader, text, options in [
        ("crypto lake trades", "crypto_lake", lake_trades.write_csv(), NAMED),
        ("long table", "tables", lines("ts,side,level,price,size", *long), NAMED),
        ("list table", "tables", lines("ts,bids,asks", *lists), NAMED),
        ("calendar", "calendars", lines("time,country,name", *releases), {}),
    ]:
        samples[name] = reader, "data.csv", text.encode(), options
    return samples
