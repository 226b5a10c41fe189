"""Pages that give each date once, in a row of its own above that day's releases."""

import polars as pl

from depthstore.ingest.parsing.tabular import LINE

_DATE = r"(?i)^\D*\d\d?\D+\d{4}$|^\d+[-/.]\d\d?[-/.]\d+$|^(mon|tue|wed|thu|fri|sat|sun)\D+\d\d?\D*$"


def below_headings(rows: pl.DataFrame) -> pl.DataFrame:
    """Remove the headings, and give their dates to the rows below that have none.

    A heading has a date and nothing else. Some scrapers repeat it in every cell.
    """
    text = pl.coalesce("date", "day", "time")
    alone = pl.all_horizontal((pl.exclude(LINE, "year") == text).fill_null(True))
    rows = rows.with_columns(heading=pl.when(alone & text.str.contains(_DATE)).then(text))
    own = pl.coalesce("date", pl.when(pl.col("day").str.contains(r"\d")).then("day"))
    # A row's own date ends the heading's reach.
    above = pl.col("heading").forward_fill().over(pl.coalesce("heading", own).is_not_null().cum_sum())
    if rows["heading"].count():
        rows = rows.with_columns(date=pl.coalesce("date", above)).filter(pl.col("heading").is_null())
    return rows.drop("heading")
