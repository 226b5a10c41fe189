"""Put together each row's date, time of day and zone from whichever columns the calendar has."""

import polars as pl

from depthstore.ingest.calendar.cells import Cells
from depthstore.ingest.parsing.times import epochs
from depthstore.ingest.parsing.times.text import TimeParser, split
from depthstore.times import DAY, MINUTE

ZONE_STEP = 15 * MINUTE
"""Any two zones differ by a multiple of this."""
_HAS_YEAR = r"\b(19[7-9]\d|20\d\d)"
_LABEL = r"(?i)^(all day|tentative|tb[acd])$"
_LONG_WEEKEND = 4 * DAY


def local_times(cells: Cells, parser: TimeParser) -> pl.DataFrame:
    """`day` and `clock` on the file's own clock, in microseconds, and the text of the `zone` if it is stated."""
    role, date = _date_column(cells)
    time = cells.frame["time"]
    if cells.layout.is_page:
        page = pl.DataFrame({"date": date.forward_fill(), "time": time})
        date, time = page.with_columns(pl.col("time").forward_fill().over(pl.col("date").rle_id()))
    dated, timed = _split(cells, date, role), _split(cells, time, "time")
    # A time cell with its own date is used alone, unless that date is a spreadsheet's day zero.
    whole = timed["day"].str.contains(_HAS_YEAR) & timed["clock"].is_not_null()
    if "date" not in cells.layout.columns and date.count() == 0:
        whole = timed["day"].is_not_null() | timed["clock"].is_not_null()
    whole = whole.fill_null(False)

    day = parser.days(timed["day"].zip_with(whole, dated["day"]), cells.error)
    if (twice := whole & (timed["day"] != dated["day"])).any():
        other = parser.days(dated["day"].set(~twice.fill_null(False), None), cells.error)
        _refuse_clash(cells, (day - other).abs() > DAY, role, "days")
    clock = parser.clocks(timed["clock"].zip_with(whole, timed["clock"].fill_null(time)), cells.error)
    zone = timed["zone"].fill_null(dated["zone"])

    # The date column may hold whole times. A label in the time column still makes the row untimed.
    own = parser.clocks(dated["clock"], cells.error).set(whole | (clock.is_null() & time.is_not_null()), None)
    is_placeholder = (own == 0).all() or (own.drop_nulls().n_unique() == 1 and dated["zone"].count() == 0)
    if is_placeholder and "time" in cells.layout.columns:
        clock = clock.fill_null(own.set((own == 0).fill_null(False), None))
    else:
        in_own_zone = own.is_not_null() & dated["zone"].is_not_null()
        apart = (own // MINUTE - clock // MINUTE) * MINUTE
        # Without a zone of its own, midnight is a date alone.
        own = own.set(((own == 0) & ~in_own_zone & ("time" in cells.layout.columns)).fill_null(False), None)
        _refuse_clash(
            cells, own.is_not_null() & ((apart % ZONE_STEP).zip_with(in_own_zone, apart) != 0), role, "times"
        )
        clock, zone = own.fill_null(clock), dated["zone"].zip_with(in_own_zone, zone)

    labelled = day.is_null() & (date.str.contains(_LABEL) | time.str.contains(_LABEL)).fill_null(False)
    if labelled.any():
        day, clock = (
            day.zip_with(~labelled, _between_neighbours(cells, day, labelled)),
            clock.set(labelled, None),
        )
    return pl.DataFrame({"day": day, "clock": clock, "zone": zone})


def _date_column(cells: Cells) -> tuple[str, pl.Series]:
    """The role and cells of the column that gives the date. It is empty if only the time column does."""
    rows, day = cells.frame, cells.frame["day"]
    if (
        "date" in cells.layout.columns
        or rows["time"].str.contains(_HAS_YEAR + r"|^\d{10}|\d\D\d+\D\d+ +\d").any()
    ):
        return "date", rows["date"]
    if day.str.contains(r"\d").any():
        month = rows["month"]
        if month.count() and day.str.contains(r"^\d\d?$").all():
            day = (
                rows["year"] + "-" + month + "-" + day
                if month.str.contains(r"^\d+$").all()
                else month + " " + day
            )
        return "day", day.fill_null(rows["date"])
    return "stamp", rows["stamp"].fill_null(rows["date"])


def _split(cells: Cells, text: pl.Series, role: str) -> pl.DataFrame:
    """The text of each row's `day`, `clock` and `zone`, with the year and zone that other columns give."""
    distinct = text.drop_nulls().unique().alias("text")
    counts = epochs.parse_counts(distinct.str.extract(r"^([0-9]{10,19}(\.[0-9]+)?)$"))
    written = distinct
    if unit := epochs.unit_of(counts):
        instants = epochs.to_micros(counts, unit).cast(pl.Datetime("us"))
        written = instants.dt.strftime("%F %T%.6fZ").fill_null(distinct)
    parts = split(written).with_columns(distinct)
    rows = text.to_frame("text").join(parts, on="text", how="left", maintain_order="left")
    day = pl.when(~pl.col("day").str.contains(_LABEL)).then("day")
    has_year = day.str.contains(r"\d{4}|\d+\D+\d+\D+\d+")
    by_header = pl.lit("UTC" if cells.layout.says_utc(role) else None, pl.String)
    return rows.select(
        "clock",
        day=pl.when(~has_year).then(day + " " + cells.frame["year"]).fill_null(day),
        zone=pl.coalesce("zone", by_header, cells.frame["tz"]),
    )


def _refuse_clash(cells: Cells, clash: pl.Series, role: str, what: str) -> None:
    if clash.any():
        columns = cells.layout.columns
        raise cells.error(
            clash,
            f"the columns {columns.get(role, 'of headings')} and {columns['time']} give different {what}. Delete "
            "the one that is not the release's.",
        )


def _between_neighbours(cells: Cells, day: pl.Series, labelled: pl.Series) -> pl.Series:
    """The date of a row that has only a label such as Tentative. Null if the rows around it are far apart.

    Where they differ it is the later one, so that the row's actual is not known early.
    """
    above, below = day.forward_fill(), day.backward_fill()
    above, below = above.fill_null(below), below.fill_null(above)
    near = (above - below).abs() <= _LONG_WEEKEND
    if (unsure := labelled & near & (above != below)).any():
        cells.warn(unsure, "given the later date of the rows around it, as it has none")
    return pl.select(pl.when(near).then(pl.max_horizontal(above, below))).to_series()
