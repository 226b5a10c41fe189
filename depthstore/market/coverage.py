"""Which instrument-days a lake holds, from the table logs alone."""

import polars as pl

from depthstore.lake import Lake
from depthstore.market.verdicts import Verdicts

INSTRUMENT = ("venue", "symbol")
_DAYS = {"date": pl.Date, "books": pl.Int64, "trades": pl.Int64, "held_back": pl.Boolean}


def by_day(lake: Lake) -> pl.DataFrame:
    verdicts, tables = Verdicts.of(lake), [lake.files(name) for name in ("books", "trades")]
    rows = [
        (*day, *(files[day].rows if day in files else 0 for files in tables), verdicts.is_held_back(day))
        for day in verdicts.days()
    ]
    return pl.DataFrame(rows, dict.fromkeys(INSTRUMENT, pl.String) | _DAYS, orient="row")


def by_instrument(days: pl.DataFrame) -> pl.DataFrame:
    """`missing` counts the days between the first and the last that have no data."""
    date = pl.col("date")
    return days.group_by(INSTRUMENT, maintain_order=True).agg(
        date.min().alias("first"),
        date.max().alias("last"),
        pl.len().alias("days"),
        ((date.max() - date.min()).dt.total_days() + 1 - pl.len()).alias("missing"),
        pl.col("held_back").sum().alias("held back"),
        pl.col("books", "trades").sum(),
    )
