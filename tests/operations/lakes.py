"""A small synthetic market across a month's end, and what a lake holds, for comparing lakes."""

import os
from datetime import date
from functools import cache
from pathlib import Path

import duckdb
import polars as pl

from depthstore import simulate
from depthstore.lake import Lake, fingerprint, settings
from depthstore.lake.storage import Storage
from tests.operations.processes import succeed

SEEDS = range(int(os.environ.get("DEPTHSTORE_TEST_SEEDS", "1")))
OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
TICKS = ("bybit-linear", "SYNTHETICBTC")
TICK_BOOKS = 401
"""One for each 100 ms, and the snapshot at midnight."""


def write_ticks(folder, seed=0):
    """Two Bybit files, one each side of the midnight that ends January."""
    market = simulate.TickMarket(seed=seed, start="2025-01-31T23:59:40Z", length="40s", depth=50, changes=10)
    return simulate.write_bybit(market, folder) + simulate.write_bybit_trades(market, folder)


def minutes(start=date(2025, 1, 31), days=2, seed=0):
    return simulate.MinuteMarket(("SYNTHETICETH",), seed, start, days=days, trades_a_minute=0.5)


def write_minutes(folder, **parameters):
    market = minutes(**parameters)
    return simulate.write_crypto_lake_books(market, folder) + simulate.write_crypto_lake_trades(
        market, folder
    )


def write_market(folder):
    write_ticks(folder / "ticks")
    write_minutes(folder / "minutes")
    simulate.write_calendar(minutes(), folder / "minutes")
    return folder


def make_lake(address, sources=None, workers=1):
    """A lake whose settings name its source folders, so that `build` and the sensor find them."""
    text = f"{settings.INITIAL_TEXT}\n[build]\nworkers = {workers}\nquiet_seconds = 0\n"
    if sources is not None:
        text += f"[[ingest.sources]]\npath = '{sources}/ticks'\nvenue = 'bybit-linear'\n"
        text += f"[[ingest.sources]]\npath = '{sources}/minutes'\n"
    Storage(address).put(settings.FILE_NAME, text.encode())
    return Lake(address)


def built_market(tmp_path_factory):
    """The sources, the address and the contents of one clean `build`, which no test may change."""
    return _built(tmp_path_factory.getbasetemp() / "built-market")


@cache
def _built(folder):
    address = make_lake(folder / "lake", write_market(folder / "sources")).address
    succeed("build", "--lake", address)
    return folder / "sources", address, contents(address)


def contents(address, as_of=None):
    """By table and partition, the number of rows and a hash of them in order. The registry has times, so not it."""
    lake, found = Lake(address, as_of), {}
    for name in set(lake.table_names()) - {"sources"}:
        for key, stored in lake.files(name).items():
            rows = pl.DataFrame(lake.parquet(stored).read(use_threads=False))
            assert rows.height == stored.rows
            found[name, key] = rows.height, fingerprint(rows.hash_rows().to_numpy().tobytes().hex())
    return found


def differences(one, other):
    return sorted({f"{name} {key}" for (name, key), _ in one.items() ^ other.items()})


def through_catalog(address, query):
    with duckdb.connect(Path(address) / "catalog.duckdb", read_only=True, config=OFFLINE) as connection:
        return connection.execute(query).fetchall()
