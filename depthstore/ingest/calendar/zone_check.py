"""Catches a wrong time zone by the US releases that always come out at 08:30 in New York."""

import polars as pl

from depthstore.ingest.parsing.tabular import LINE, SourceTable
from depthstore.times import DAY, HOUR, MINUTE

_AT_HALF_PAST_EIGHT = (
    r"(?i)^(u\.?s\.? )?(non[- ]?farm (payrolls?|employment change)|payrolls|nfp|(core )?cpi|consumer price index"
    r"|(initial )?jobless claims|unemployment claims)( \(?[mqy][/o][mqy]\)?)?( \(\w+\))?$"
)
_QUARTER = 15 * MINUTE
RUN = 3
"""This many consecutive releases with the same error mean that the zone is wrong for part of the file."""


def check_zone(table: SourceTable, rows: pl.DataFrame) -> None:
    """Refuse the file if most of these releases, or `RUN` in a row, are off by the same amount.

    If the file states its own offsets, at least `RUN` releases must be off.
    """
    local = pl.col("release_at").cast(pl.Datetime("us", "UTC")).dt.convert_time_zone("America/New_York")
    late = local.dt.replace_time_zone(None).dt.epoch("us") - 8 * HOUR - 30 * MINUTE
    shift = ((late + _QUARTER // 2) // _QUARTER * _QUARTER + 10 * HOUR) % DAY - 10 * HOUR
    anchors = (
        rows.filter("timed", pl.col("country") == "US", pl.col("name").str.contains(_AT_HALF_PAST_EIGHT))
        .unique("release_at", keep="first", maintain_order=True)
        .sort("release_at")
        .with_columns(shift=shift, local=local)
        .with_columns(run=pl.len().over(pl.col("shift").rle_id()), alike=pl.len().over("shift"))
    )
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
