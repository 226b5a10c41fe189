"""Merge and deduplicate the releases of all calendar files. The order of the files does not matter."""

import polars as pl

from depthstore.ingest.calendar.countries import EURO_AREA
from depthstore.ingest.calendar.layout import VALUES

SAME_MOMENT = pl.duration(seconds=60)


def merge_releases(rows: pl.DataFrame) -> pl.DataFrame:
    """Deduplicate `rows`, which hold every source's releases with its `fingerprint`."""
    if rows["fingerprint"].n_unique() > 1:
        rows = _one_file_a_release(rows)
    if rows["vendor"].n_unique() > 1:
        rows = _one_vendor_a_moment(rows)
    return rows.sort("release_at", "country", "name", "identity", "timed", "fingerprint")


def _one_file_a_release(rows: pl.DataFrame) -> pl.DataFrame:
    """For each vendor, release and UTC day, keep the rows of the most complete file.

    The others' rows are dropped even at another time of day, as when a tentative time was filled in later,
    unless they lie outside the span that this file covers.
    """
    rows = rows.with_columns(day=pl.col("release_at").dt.date())
    release, at = ["vendor", "country", "identity", "day"], pl.col("release_at")
    rank = {
        "times": pl.col("timed").sum(),
        "actuals": pl.col("actual_text").count(),
        "figures": pl.sum_horizontal(pl.col(f"{name}_text").count() for name in VALUES),
        "ratings": pl.col("importance").count(),
    }
    best = (
        rows.group_by(*release, "fingerprint")
        .agg(**rank, since=pl.col("covered_from").min(), until=pl.col("covered_to").max())
        .sort(*rank, "fingerprint")
        .unique(release, keep="last")
        .select(*release, "since", "until", best="fingerprint")
    )
    outside = pl.col("timed") & ~at.is_between("since", "until", closed="left")
    return (
        rows.join(best, on=release, nulls_equal=True)
        .filter((pl.col("fingerprint") == pl.col("best")) | outside)
        .sort(pl.col("actual_text").is_null(), "fingerprint")
        .unique([*release, "release_at", "timed"], keep="first")
        .select(rows.drop("day").columns)
    )


def _one_vendor_a_moment(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep one vendor's releases for each currency area and time, as vendors name them differently."""
    area = pl.col("country").replace(EURO_AREA, "EU")
    kind = pl.struct(area, "timed", pl.col("importance").eq_missing("holiday"))
    is_new = (pl.col("release_at").diff() > SAME_MOMENT) | kind.ne_missing(kind.shift())
    rows = rows.sort(kind, "release_at").with_columns(moment=is_new.fill_null(True).cum_sum())
    best = (
        rows.group_by("moment", "vendor")
        .agg(actuals=pl.col("actual_text").is_not_null().any(), releases=pl.len())
        .sort("actuals", "releases", "vendor", descending=[True, True, False])
        .unique("moment", keep="first")
    )
    return rows.join(best, on=["moment", "vendor"], how="semi").drop("moment")
