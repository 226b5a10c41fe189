"""When each row of a calendar is released, in UTC, and whether it has a time at all."""

import re
from functools import partial

import polars as pl

from depthstore.ingest.calendar import dates
from depthstore.ingest.calendar.cells import BadCell, Cells
from depthstore.ingest.calendar.countries import home_zone
from depthstore.ingest.calendar.new_year import across_new_year
from depthstore.ingest.sources.options import Options
from depthstore.times import DAY, HOUR, SECOND

_PARTS = (
    r"(?i)^(?P<day>.*?)(?:(?:^|[T\s,]+|\s+at\s+)"
    r"(?P<clock>\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]\.?m\b\.?)?|\s?[ap]m\b))\s*(?P<zone>.+)?"
    r"|[\s,]+(?:all day|tentative))?$"
)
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
    parts = _parts(cells, options.date_order)
    days = across_new_year(cells, _days(cells, parts["day"], options.date_order))
    rows = pl.DataFrame(
        {
            "day": days.cast(pl.Int64) * DAY,
            "clock": cells.parse(parts["clock"], dates.parse_clock, pl.Int64),
            "country": country,
            "name": cells.frame["name"],
        }
    )
    day, clock = pl.col("day"), pl.col("clock")
    # One scraper writes 23:59:59 for All Day.
    has_clock = clock.is_not_null() & (clock != DAY - SECOND) & ~_flagged_untimed(cells)
    rows = rows.with_columns(wall=pl.when(has_clock).then(day + clock), asked=parts["zone"].is_null())
    instants = _to_utc(cells, rows["wall"], parts["zone"], options.tz, holiday)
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


def _parts(cells: Cells, order: str | None) -> pl.DataFrame:
    """The text of each row's `day`, `clock` and `zone`."""
    rows, columns = cells.frame.select("date", "time", "tz", "year"), cells.layout.columns
    date, time = pl.col("date"), pl.col("time")
    if cells.layout.is_page:
        rows = rows.with_columns(date.forward_fill()).with_columns(time.forward_fill().over(date.rle_id()))
    dated, timed = (_split(rows[role]) for role in ("date", "time"))
    if "date" not in columns or "time" not in columns:
        parts = dated if "date" in columns else timed
    else:
        # A time cell with its own date is used alone, unless that date is a spreadsheet's day zero.
        whole = timed["day"].str.contains(r"\b(19[7-9]\d|20\d\d)\b") & timed["clock"].is_not_null()
        if (twice := whole & (timed["day"] != dated["day"])).any():
            first, second = (
                _days(cells, each["day"].set(~twice.fill_null(False), None), order) for each in (dated, timed)
            )
            if (apart := (first - second).dt.total_days().abs() > 1).any():
                raise cells.error(
                    apart,
                    f"the columns {columns['date']} and {columns['time']} give different days. Delete the one that "
                    "is not the release's.",
                )
        own_clock = dated["clock"].str.replace(r"^0?0:00[:.0]*$", "").replace("", None)
        parts = rows.select(
            day=pl.when(whole).then(timed["day"]).otherwise(dated["day"]),
            clock=pl.coalesce(timed["clock"], time, own_clock),
            zone=pl.coalesce(timed["zone"], dated["zone"]),
        )
    day, has_year = pl.col("day"), pl.col("day").str.contains(r"\d{4}|\d+\D+\d+\D+\d+")
    return parts.with_columns(
        day=pl.when(~has_year).then(day + " " + rows["year"]).fill_null(day),
        zone=pl.coalesce("zone", rows["tz"], pl.lit("UTC" if cells.layout.says_utc else None, pl.String)),
    )


def _split(text: pl.Series) -> pl.DataFrame:
    distinct, cell = text.unique().to_frame("text"), pl.col("text")
    epoch = cell.str.extract(r"^(\d{10}|\d{13}|\d{16}|\d{19})(\.0+)?$").str.pad_end(16, "0").str.head(16)
    written = epoch.cast(pl.Int64).cast(pl.Datetime("us")).dt.strftime("%F %T%.6fZ").fill_null(cell)
    parts = distinct.with_columns(parts=written.str.extract_groups(_PARTS)).unnest("parts")
    rows = text.to_frame("text").join(parts, on="text", how="left", maintain_order="left")
    return rows.select(pl.col("day").replace("", None), "clock", "zone")


def _days(cells: Cells, text: pl.Series, order: str | None) -> pl.Series:
    distinct = text.drop_nulls().unique(maintain_order=True)
    proven = dates.proven_orders(distinct)
    either = proven.pop("either", None)
    if len(proven) > 1:
        day_first, month_first = proven["dmy"], proven["mdy"]
        raise cells.error(
            text == list(proven.values())[1],
            f"{day_first!r} has the day first and {month_first!r} the month. Write all dates as 2025-01-30.",
        )
    for found, example in proven.items():
        if order not in (None, found):
            raise cells.error(text == example, f"{example!r} is not {order}. Pass --date-order {found}.")
        order = found
    if either and not order:
        hint = " ForexFactory's weekly file is mdy." if cells.layout.weekly else ""
        raise cells.error(
            text == either,
            f"{either!r} may have the day or the month first, and no date in the file settles it. Pass "
            f"--date-order dmy or --date-order mdy.{hint}",
        )
    converted = [match for each in distinct if (match := dates.YEAR_FIRST.fullmatch(each))]
    if proven and not either and converted and all(int(match[4]) <= 12 for match in converted):
        raise cells.error(
            text == converted[0][0],
            f"{converted[0][0]!r} stands among dates such as {example!r}. A spreadsheet has converted the dates "
            "that it could, and may have swapped day and month. Ingest the original file.",
        )
    years = set(re.findall(r"(?<!\d)20\d\d(?!\d)", cells.table.file.path.name))
    near_year = int(years.pop()) if len(years) == 1 else None
    return cells.parse(text, partial(dates.parse_date, order=order, near_year=near_year), pl.Date)


def _flagged_untimed(cells: Cells) -> pl.Series:
    def flag(text: str) -> bool:
        if text.casefold() not in _FLAGS:
            raise BadCell("is not a flag. Write true or false.")
        return _FLAGS[text.casefold()]

    timed, all_day, tentative = (
        cells.parse(cells.frame[role], flag, pl.Boolean) for role in ("timed", "all_day", "tentative")
    )
    return (~timed | all_day | tentative).fill_null(False)


def _to_utc(
    cells: Cells, wall: pl.Series, stated: pl.Series, given: str | None, holiday: pl.Series
) -> pl.Series:
    """Convert to UTC. A zone in the file overrides `--tz`, which may be meant for the folder's other files."""
    cells.parse(stated, lambda text: str(dates.parse_zone(text)), pl.String)
    if (unstated := wall.is_not_null() & stated.is_null()).any():
        if given is None:
            hint = " ForexFactory's weekly CSV is in UTC." if cells.layout.weekly else ""
            raise cells.error(
                unstated,
                "the file does not say which time zone its times are in. Pass --tz, such as --tz UTC, "
                f"--tz UTC+8 or --tz America/New_York.{hint}",
            )
        try:
            dates.parse_zone(given)
        except BadCell as error:
            raise cells.table.error(f"--tz {given!r} {error}") from None
    zones = stated.fill_null(given or "UTC")
    instants = wall.clear(len(wall))
    for text in zones.filter(wall.is_not_null()).unique():
        rows, zone = (zones == text).arg_true(), dates.parse_zone(text)
        if isinstance(zone, int):
            instants.scatter(rows, wall[rows] - zone)
        else:
            local = (
                wall[rows]
                .cast(pl.Datetime("us"))
                .dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
            )
            instants.scatter(rows, local.dt.epoch("us"))
    if (unclear := wall.is_not_null() & instants.is_null() & ~holiday).any():
        raise cells.error(
            unclear,
            f"the clocks of {zones.filter(unclear)[0]} skip or repeat this time. Check --tz, or write the "
            "row's offset after its time, as in 01:30-04:00.",
        )
    return instants


def _at_home(rows: pl.DataFrame) -> pl.Expr:
    """The instants of holidays and of rows at midnight, on their own country's clock."""
    wanted = rows["holiday"] | (rows["clock"] == 0)
    walls = rows["instant"].clear(len(rows))
    for country in rows["country"].filter(wanted).drop_nulls().unique():
        index = (wanted & (rows["country"] == country)).arg_true()
        local = rows["instant"][index].cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(home_zone(country))
        walls.scatter(index, local.dt.replace_time_zone(None).dt.epoch("us"))
    return pl.lit(walls)
