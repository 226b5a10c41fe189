"""Catch a wrong zone or date by the US releases that come out at 08:30 in New York, on a usual weekday."""

import polars as pl

from depthstore.ingest.calendar.time_columns import ZONE_STEP
from depthstore.ingest.parsing.tabular import LINE, SourceTable
from depthstore.times import DAY, HOUR, MINUTE

_AT_HALF_PAST_EIGHT = (
    r"(?i)^(u\.?s\.? )?(non[- ]?farm (payrolls?|employment change)|payrolls|nfp|(core )?cpi|consumer price index"
    r"|(initial )?jobless claims|unemployment claims)( \(?[mqy][/o][mqy]\)?)?( \(\w+\))?$"
)
_BEFORE_A_THURSDAY_OR_FRIDAY_HOLIDAY = r"06-18|07-0[1-3]|11-(10|2\d)|12-(2[34]|3[01])"
_WEDNESDAY, _THURSDAY, _FRIDAY = 3, 4, 5
RUN = 3
"""This many consecutive releases with the same error mean that part of the file is wrong."""


def _anchors(rows: pl.DataFrame) -> pl.DataFrame:
    """These releases in order, with their `local` time in New York and its `shift` from 08:30."""
    local = pl.col("release_at").cast(pl.Datetime("us", "UTC")).dt.convert_time_zone("America/New_York")
    late = local.dt.replace_time_zone(None).dt.epoch("us") - 8 * HOUR - 30 * MINUTE
    shift = ((late + ZONE_STEP // 2) // ZONE_STEP * ZONE_STEP + 10 * HOUR) % DAY - 10 * HOUR
    return (
        rows.filter("timed", pl.col("country") == "US", pl.col("name").str.contains(_AT_HALF_PAST_EIGHT))
        .sort("release_at", maintain_order=True)
        .with_columns(shift=shift, local=local)
    )


def _with_runs(anchors: pl.DataFrame) -> pl.DataFrame:
    """Count the releases with the same `shift`: in a row as `run`, and in all as `alike`."""
    return anchors.with_columns(run=pl.len().over(pl.col("shift").rle_id()), alike=pl.len().over("shift"))


def checked_files(rows: pl.DataFrame) -> pl.Series:
    """The fingerprints of the stored files whose zone these releases confirm."""
    on_time = _anchors(rows).group_by("fingerprint").agg(share=(pl.col("shift") == 0).mean())
    return on_time.filter(pl.col("share") > 0.5)["fingerprint"]


def check_zone(table: SourceTable, rows: pl.DataFrame) -> None:
    """Refuse the file if most of these releases, or `RUN` in a row, are off by the same amount.

    If the file states its own offsets, at least `RUN` releases must be off.
    """
    anchors = _with_runs(_anchors(rows).unique("release_at", keep="first", maintain_order=True))
    most = (2 * pl.col("alike") > pl.len()) & (pl.col("asked") | (pl.col("alike") >= RUN))
    wrong = anchors.filter(pl.col("shift") != 0, most | (pl.col("run") >= RUN))
    if wrong.is_empty():
        return
    first = wrong.row(0, named=True)
    offset = (first["wall"] - first["release_at"] + first["shift"] + 10 * HOUR) % DAY - 10 * HOUR
    hours, minutes = divmod(abs(offset) // MINUTE, 60)
    likely = f"UTC{'-' if offset < 0 else '+'}{hours}{f':{minutes}' if minutes else ''}" if offset else "UTC"
    remedy = (
        "Pass the right --tz"
        if first["asked"]
        else "Correct the file's offsets, or remove them and pass --tz"
    )
    raise table.error(
        f"the time zone is wrong. US payrolls, CPI and jobless claims come out at 08:30 New York time, and "
        f"{(anchors['shift'] != 0).sum()} of the {len(anchors)} here do not: {first['name']!r} would be at "
        f"{first['local']:%H:%M on %Y-%m-%d}. On that day the file's clock seems to be {likely}. {remedy}; a name "
        "such as Europe/London follows daylight saving, and an offset such as UTC+1 does not.",
        first[LINE],
    )


def check_weekdays(table: SourceTable, rows: pl.DataFrame) -> None:
    if found := wrong_weekday(rows):
        problem, first = found
        raise table.error(f"{problem} Correct the dates, or export the calendar again.", first[LINE])


def wrong_weekday(rows: pl.DataFrame) -> tuple[str, dict] | None:
    """The problem and its first row, if `RUN` releases in a row are off their weekday by the same number of days.

    Fewer are enough if they are most of the file's, and lie on days that no holiday or shutdown explains.
    """
    name, local, shift = pl.col("name"), pl.col("local"), pl.col("shift")
    weekday = local.dt.weekday().cast(pl.Int64)
    is_claims, is_cpi = name.str.contains("(?i)claims"), name.str.contains("(?i)cpi|price")
    usual = pl.when(is_claims).then(_THURSDAY).otherwise(_FRIDAY)
    never = (weekday > _FRIDAY) | (is_claims & ~weekday.is_in([_WEDNESDAY, _THURSDAY]))
    excused = (shift == -1) & local.dt.strftime("%m-%d").str.contains(_BEFORE_A_THURSDAY_OR_FRIDAY_HOLIDAY)
    anchors = _with_runs(
        _anchors(rows)
        # CPI has no usual weekday, so it counts only at a weekend.
        .filter(shift == 0, ~is_cpi | never)
        .with_columns(shift=(weekday - usual + 3) % 7 - 3, never=never, date=local.dt.date())
        .filter(~excused)
        .unique(["date", "shift"], keep="first", maintain_order=True)
    )
    never = pl.col("never")
    most = (never & (2 * never.sum() > pl.len())) | (pl.col("alike") >= RUN) & (
        2 * pl.col("alike") > pl.len()
    )
    wrong = anchors.filter(shift != 0, most | (pl.col("run") >= RUN)).sort(is_cpi, maintain_order=True)
    if wrong.is_empty():
        return None
    first = wrong.row(0, named=True)
    days, way = abs(first["shift"]), "late" if first["shift"] > 0 else "early"
    problem = (
        "the dates are wrong. US payrolls come out on Fridays, jobless claims on Thursdays and CPI on a working day, "
        f"and {(anchors['shift'] != 0).sum()} of the {len(anchors)} here do not: {first['name']!r} would be on "
        f"{first['local']:%A %Y-%m-%d}, which seems {days} day{'s' * (days > 1)} {way}."
    )
    return problem, first
