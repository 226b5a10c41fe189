"""A lake of simulated minute books, written straight to its tables for work that starts after ingest."""

from pathlib import Path

import polars as pl

from depthstore.feature_store.events.reader import VIEWS
from depthstore.features.arrays import TIME
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Day, Lake, Provenance, Staged, Table, fingerprint
from depthstore.lake.settings import FILE_NAME, INITIAL_TEXT
from depthstore.market.schemas import TRADES, books_table
from depthstore.simulate import MinuteMarket, write_calendar
from depthstore.simulate.ticks import taker_side
from depthstore.times import MILLISECOND
from tests.deriving import derive, give_verdicts

VENUE = "binance-usdm"
WINDOW_VIEWS = ("book_state", *(view.definition.name for view in VIEWS))
_DEFAULTS = {"after_gap": False}
"""Ingest never leaves these null."""


def minute_lake(folder: Path, market: MinuteMarket, settings: str = "") -> Lake:
    """With the market's calendar, and a verdict that serves every day."""
    lake = with_settings(Lake.create(folder / "lake"), settings)
    ingest(lake, write_calendar(market, folder))
    for symbol in market.symbols:
        books, trades = [], []
        for day in market.true_days(symbol):
            key = Day(VENUE, symbol, day.day)
            books.append(_staged(lake, books_table(20), key, day.books))
            trades.append(
                _staged(lake, TRADES, key, day.trades.with_columns(taker_side(), size_unit=pl.lit("base")))
            )
        lake.commit(books_table(20), books)
        lake.commit(TRADES, trades)
    return give_verdicts(lake)


def put(lake: Lake, table: Table, day: Day, rows: pl.DataFrame) -> Lake:
    """Gives the lake afterwards. `ts` is in microseconds, and `available_at` is by default a millisecond later."""
    lake.latest().commit(table, [_staged(lake, table, day, rows)])
    return lake.latest()


def with_settings(lake: Lake, settings: str) -> Lake:
    lake.storage.put(FILE_NAME, (INITIAL_TEXT + settings).encode())
    return Lake(lake.address)


def run_study(lake: Lake) -> pl.DataFrame:
    """Whatever is stale, in one process, and then the scores."""
    derive(lake, *WINDOW_VIEWS, "events", "liquidity")
    return lake.latest().scan("liquidity_scores").collect()


def _staged(lake: Lake, table: Table, day: Day, rows: pl.DataFrame) -> Staged:
    if "available_at" not in rows:
        rows = rows.with_columns(available_at=pl.col("ts") + MILLISECOND)
    provenance = Provenance("simulated", {"rows": fingerprint(rows.hash_rows().to_numpy().tobytes().hex())})
    absent = [pl.lit(_DEFAULTS.get(name)).alias(name) for name in table.schema.names if name not in rows]
    return lake.stage(
        table, day, provenance, rows.with_columns(pl.col("ts", "available_at").cast(TIME), *absent)
    )
