"""Fix a scraper's bug: January dates on the page of a year's last week are given the old year."""

import polars as pl

from depthstore.ingest.calendar.cells import Cells

_PROOFS = 3


def across_new_year(cells: Cells, days: pl.Series) -> pl.Series:
    """Move misdated January rows forward a year, so that their actuals are not known a year early.

    Rows are misdated if they follow late December of the same year in the file, and if, of the releases that
    they share with the real first week, at least three and more than half have a different actual.
    """
    day = pl.col("day")
    first_week = day.dt.ordinal_day() <= 7
    wraps = first_week & (day.dt.year() == day.shift().dt.year()) & (day.shift().dt.ordinal_day() >= 358)
    rows = cells.frame.select("time", "country", "name", "actual", day=days)
    if not rows.select(wraps.any()).item():
        return days
    differs = pl.col("actual") != pl.col("actual").shift().over("day", "time", "country", "name")
    rows = rows.with_columns(wraps=wraps, differs=differs, run=first_week.rle_id())
    proven = pl.col("wraps").first() & (pl.col("differs").sum() >= _PROOFS) & (pl.col("differs").mean() > 0.5)
    moved = rows.select(proven.over("run").fill_null(False)).to_series()
    if moved.any():
        cells.warn(moved, "moved a year on, as it follows December and contradicts that January's actuals")
    return days.dt.offset_by("1y").zip_with(moved, days)
