"""Merge and deduplicate the releases of all calendar files. The order of the files does not matter."""

import polars as pl

from depthstore.ingest.calendar.countries import EURO_AREA
from depthstore.ingest.calendar.disagreements import on_checked_clocks
from depthstore.ingest.calendar.repeats import figure
from depthstore.ingest.calendar.tables import VALUES

SAME_MOMENT = pl.duration(seconds=60)


def merge_releases(rows: pl.DataFrame) -> pl.DataFrame:
    """Deduplicate `rows`, which hold every source's releases with its `fingerprint`.

    `actual_at` is added: the latest time that a file gives to the row's actual.
    """
    rows = rows.with_columns(actual_at="release_at")
    if rows["fingerprint"].n_unique() > 1:
        rows = _one_file_a_release(on_checked_clocks(rows))
    if rows["vendor"].n_unique() > 1:
        rows = _one_vendor_a_moment(rows)
    return rows.sort("release_at", "country", "name", "identity", "timed", "fingerprint", maintain_order=True)


def _one_file_a_release(rows: pl.DataFrame) -> pl.DataFrame:
    """For each vendor, release and UTC day, keep the rows of the most complete file.

    The others' rows are dropped even at another time of day, as when a tentative time was filled in later,
    unless they lie outside the span that this file covers, or have an actual that it lacks.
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
    rows = (
        rows.join(best, on=release, nulls_equal=True, maintain_order="left")
        .with_columns(is_best=pl.col("fingerprint") == pl.col("best"))
        .sort(~pl.col("is_best"), pl.col("actual_text").is_null(), "fingerprint", maintain_order=True)
    )
    actual, file = figure("actual"), pl.col("fingerprint")
    new_actual = actual.is_not_null() & pl.struct(*release, actual).is_first_distinct()
    # An actual that another file times better is no news, but one that contradicts it is.
    contradicts = new_actual & (actual.is_not_null() & pl.col("is_best")).any().over(release)
    slot = [*release, "release_at", "timed"]
    return (
        rows.with_columns(contradicts=contradicts)
        .filter(pl.col("is_best") | outside | pl.col("contradicts"))
        .filter((file == file.first().over(slot)) | pl.col("contradicts"))
        .drop("day", "since", "until", "best", "is_best", "contradicts")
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
