"""A lake of simulated minute books, written straight to its tables for work that starts after ingest."""

from pathlib import Path

import polars as pl

from depthstore.features.arrays import TIME
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Day, Lake, Provenance, Staged, Table, fingerprint
from depthstore.lake.settings import FILE_NAME, INITIAL_TEXT
from depthstore.market.schemas import TRADES, books_table
from depthstore.market.verdicts import HELD_BACK, Verdicts
from depthstore.models.liquidity import study
from depthstore.models.liquidity.plan import FoldPlan, months_of
from depthstore.simulate import MinuteMarket, write_calendar
from depthstore.simulate.ticks import taker_side
from depthstore.times import MILLISECOND

VENUE = "binance-usdm"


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
    serve_all(lake)
    return lake


def put(lake: Lake, table: Table, day: Day, rows: pl.DataFrame) -> None:
    """`ts` is in microseconds. A row is available a millisecond later unless it says when."""
    lake.commit(table, [_staged(lake, table, day, rows)])


def serve_all(lake: Lake) -> None:
    verdicts, nothing = Verdicts.of(lake), HELD_BACK.schema.empty_table()
    lake.commit(
        HELD_BACK,
        [lake.stage(HELD_BACK, day, verdicts.provenance(day), nothing) for day in verdicts.unjudged()],
    )


def with_settings(lake: Lake, settings: str) -> Lake:
    lake.storage.put(FILE_NAME, (INITIAL_TEXT + settings).encode())
    return Lake(lake.address)


def run_study(lake: Lake) -> pl.DataFrame:
    """Whatever is stale, in one process, and then the scores."""
    for month in sorted(months_of(FoldPlan(lake).folds)):
        study.update_folds(lake, month)
        study.update_nulls(lake, month)
    study.update_scores(lake)
    return lake.scan("liquidity_scores").collect()


def _staged(lake: Lake, table: Table, day: Day, rows: pl.DataFrame) -> Staged:
    if "available_at" not in rows:
        rows = rows.with_columns(available_at=pl.col("ts") + MILLISECOND)
    provenance = Provenance("simulated", {"rows": fingerprint(rows.hash_rows().to_numpy().tobytes().hex())})
    absent = [pl.lit(None).alias(name) for name in table.schema.names if name not in rows]
    return lake.stage(
        table, day, provenance, rows.with_columns(pl.col("ts", "available_at").cast(TIME), *absent)
    )
