"""When each row of a calendar is released, in UTC, and whether it has a time at all."""

import polars as pl

from depthstore.ingest.calendar.cells import Cells
from depthstore.ingest.calendar.countries import home_zone
from depthstore.ingest.calendar.new_year import across_new_year
from depthstore.ingest.calendar.time_columns import local_times
from depthstore.ingest.parsing.cells import BadCell
from depthstore.ingest.parsing.times.text import TimeParser
from depthstore.ingest.sources.options import Options
from depthstore.times import DAY, HOUR, SECOND

_SPOKEN = r"(?i)speaks|speech|testif|press conference|minutes"
_GATHERING = r"(?i)meeting|summit|election|symposium|forum"
_FLAGS = {
    **dict.fromkeys(["true", "yes", "y", "t", "1"], True),
    **dict.fromkeys(["false", "no", "n", "f", "0"], False),
}


def schedule(cells: Cells, options: Options, country: pl.Series, holiday: pl.Series) -> pl.DataFrame:
    """For each row `release_at`, `timed`, and the file's own clock as `wall`, in microseconds.

    An untimed row is at 00:00 UTC of its date. A row with no date has nulls. `asked` is true where the zone
    came from the user.
    """
    parser = TimeParser(cells.table.file, options.tz, options.date_order)
    if cells.layout.weekly:
        parser.order_hint = " ForexFactory's weekly file is mdy."
        parser.zone_hint = " ForexFactory's weekly CSV is in UTC."
    local = local_times(cells, parser)
    days = across_new_year(cells, (local["day"] // DAY).cast(pl.Date))
    rows = local.select("clock", day=days.cast(pl.Int64) * DAY, country=country, name=cells.frame["name"])
    day, clock = pl.col("day"), pl.col("clock")
    # One scraper writes 23:59:59 for All Day.
    has_clock = clock.is_not_null() & (clock != DAY - SECOND) & ~_flagged_untimed(cells)
    rows = rows.with_columns(wall=pl.when(has_clock).then(day + clock), asked=local["zone"].is_null())
    instants = parser.to_utc(rows["wall"], local["zone"], cells.error, required=~holiday)
    rows = rows.with_columns(instant=instants, holiday=holiday)

    timed, at_home = pl.col("instant").is_not_null() & ~pl.col("holiday"), _at_home(rows)
    if cells.layout.hides_untimed:
        name, hour = pl.col("name"), at_home % DAY // HOUR
        in_office_hours = hour.is_between(7, 18) & ~name.str.contains(_GATHERING)
        timed &= (clock != 0) | name.str.contains(_SPOKEN) | in_office_hours.fill_null(False)
    # Vendors start a holiday at about its own country's midnight, which may be the day before in the file.
    holiday_day = pl.when(pl.col("holiday"), clock != 0).then((at_home + 3 * HOUR) // DAY * DAY)
    release_at = pl.when(timed).then("instant").otherwise(pl.coalesce(holiday_day, day))
    return rows.select("wall", "asked", release_at=release_at, timed=timed)


def _flagged_untimed(cells: Cells) -> pl.Series:
    def flag(text: str) -> bool:
        if text.casefold() not in _FLAGS:
            raise BadCell("is not a flag. Write true or false.")
        return _FLAGS[text.casefold()]

    timed, all_day, tentative = (
        cells.parse(cells.frame[role], flag, pl.Boolean) for role in ("timed", "all_day", "tentative")
    )
    return (~timed | all_day | tentative).fill_null(False)


def _at_home(rows: pl.DataFrame) -> pl.Expr:
    """The instants of holidays and of rows at midnight, on their own country's clock."""
    wanted = rows["holiday"] | (rows["clock"] == 0)
    walls = rows["instant"].clear(len(rows))
    for country in rows["country"].filter(wanted).drop_nulls().unique():
        index = (wanted & (rows["country"] == country)).arg_true()
        local = rows["instant"][index].cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(home_zone(country))
        walls.scatter(index, local.dt.replace_time_zone(None).dt.epoch("us"))
    return pl.lit(walls)
