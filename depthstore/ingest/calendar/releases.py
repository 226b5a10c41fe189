"""One calendar file as the rows that the lake keeps for it."""

import polars as pl

from depthstore.ingest.calendar.anchors import check_weekdays, check_zone
from depthstore.ingest.calendar.cells import Cells
from depthstore.ingest.calendar.countries import country_code, holiday_country
from depthstore.ingest.calendar.coverage import with_coverage
from depthstore.ingest.calendar.figures import figures, importance
from depthstore.ingest.calendar.layout import FXSTREET, INVESTING_PAGE
from depthstore.ingest.calendar.repeats import without_repeats
from depthstore.ingest.calendar.schedule import schedule
from depthstore.ingest.calendar.tables import SCHEMA, VALUES
from depthstore.ingest.parsing.tabular import LINE, SourceTable
from depthstore.ingest.sources.options import Options


def read_releases(tables: list[SourceTable], options: Options) -> pl.DataFrame:
    """Rows of `SCHEMA`, in order of time."""
    rows = without_repeats(pl.concat(_table_rows(table, options) for table in tables))
    return rows.sort("release_at", "country", "name", "identity", "timed", maintain_order=True)


def _table_rows(table: SourceTable, options: Options) -> pl.DataFrame:
    cells = Cells(table)
    # ForexFactory's page has a row with only the date above each day, and for a day with no release.
    heading = pl.all_horizontal(pl.col("name", "country", *VALUES).is_null()) & cells.layout.is_page
    if (nameless := cells.frame.select(pl.col("name").is_null() & ~heading).to_series()).any():
        raise cells.error(nameless, "the release has no name. Correct or delete the row.")
    country, rated = cells.parse(cells.frame["country"], country_code, pl.String), importance(cells)
    if cells.layout.vendor == INVESTING_PAGE:
        holidays = cells.frame["name"].set(rated.ne_missing("holiday"), None)
        country = country.fill_null(cells.parse(holidays, holiday_country, pl.String))
    times = schedule(cells, options, country, rated.eq_missing("holiday"))
    if (undated := times["release_at"].is_null() & cells.frame["name"].is_not_null()).any():
        if not cells.layout.weekly or undated.all():
            raise cells.error(undated, "the release has no date. Correct or delete the row.")
        cells.warn(undated, "left out, as the feed gives it no date")

    letters = pl.col("name").str.to_lowercase().str.replace_all(r"\W+", "")
    # Investing.com gives all of a country's holidays one id.
    has_own_id = rated.ne_missing("holiday") | (cells.layout.vendor == FXSTREET)
    identity = pl.when(has_own_id).then(pl.col("id").str.to_lowercase()).fill_null(letters)
    rows = cells.frame.select(
        LINE, "name", country, rated, identity=identity, vendor=pl.lit(cells.layout.vendor)
    )
    rows = rows.hstack(times).hstack(figures(cells)).drop_nulls("name")
    check_zone(table, rows)
    check_weekdays(table, rows)
    rows = with_coverage(rows, cells.layout.weekly).drop_nulls("release_at")
    return rows.select(SCHEMA.names).cast(pl.DataFrame(SCHEMA.empty_table()).schema)
