"""Releases to which two files of one vendor give different times or different actuals."""

from collections.abc import Iterator
from datetime import timedelta

import polars as pl

from depthstore.ingest.calendar.anchors import checked_files
from depthstore.ingest.calendar.repeats import figure
from depthstore.ingest.calendar.tables import VALUES
from depthstore.ingest.calendar.time_columns import ZONE_STEP

_RELEASE = ["vendor", "country", "identity"]
_WIDEST_ZONE = timedelta(hours=14)
_AT, _OTHER_AT = pl.col("release_at"), pl.col("release_at_other")


def on_checked_clocks(rows: pl.DataFrame) -> pl.DataFrame:
    """Where a file whose zone was checked and one whose zone was not differ on a time, keep the checked row.

    It takes the figures that only the other row has. A row with another actual stays, at the checked time.
    """
    rows = rows.with_row_index("row")
    moved = (
        _shifted(rows)
        .filter(~pl.col("checked"), "checked_other")
        .unique("row", keep="first", maintain_order=True)
    )
    differs = (figure("actual") != figure("actual", "_other")).fill_null(False)
    merged = moved.filter(~differs)
    figures = [column for name in VALUES for column in (name, f"{name}_text")]
    completed = merged.sort(pl.col("actual_text").is_null(), maintain_order=True).select(
        *(
            pl.when(pl.col(f"{each.removesuffix('_text')}_text_other").is_null()).then(each)
            for each in figures
        ),
        row="row_other",
        actual_at=pl.when(pl.col("actual_text_other").is_null() & pl.col("actual_text").is_not_null()).then(
            _AT
        ),
    )
    return (
        rows.update(completed.unique("row", keep="first"), on="row")
        .update(moved.filter(differs).select("row", release_at=_OTHER_AT), on="row")
        .join(merged, on="row", how="anti", maintain_order="left")
        .drop("row")
    )


def disagreements(rows: pl.DataFrame) -> Iterator[tuple[str, str]]:
    """A `path` and a sentence, for each pair of files that disagree on times and each that disagree on actuals."""
    if rows["fingerprint"].n_unique() < 2:
        return
    rows = rows.with_row_index("row")
    for first, more in _by_pair(_shifted(rows)):
        outcome = (
            "The other's time is used, as only its zone could be checked. Check this file's --tz"
            if first["checked_other"] and not first["checked"]
            else "Check the --tz of both"
        )
        at, other = (f"{first[name]:%Y-%m-%d %H:%M} UTC" for name in ("release_at", "release_at_other"))
        yield (
            first["path"],
            (
                f"{first['path']} disagrees with {first['path_other']} on the time of {first['name']!r}{more}: "
                f"{at} against {other}. {outcome}."
            ),
        )
    for first, more in _by_pair(_other_actuals(rows)):
        yield (
            first["path"],
            (
                f"{first['path']} disagrees with {first['path_other']} on the actual of {first['name']!r} on "
                f"{first['release_at']:%Y-%m-%d}{more}: {first['actual_text']} against {first['actual_text_other']}. "
                "Both rows are kept. If a file is wrong, correct it or run `depthstore forget` on it."
            ),
        )


def _by_pair(pairs: pl.DataFrame) -> Iterator[tuple[dict, str]]:
    """Each pair of files' first disagreement, and words for how many more they have."""
    for _, own in pairs.sort("path", "path_other", _AT, "name").group_by(
        "path", "path_other", maintain_order=True
    ):
        yield own.row(0, named=True), f" (and {len(own) - 1:,} more)" if len(own) > 1 else ""


def _shifted(rows: pl.DataFrame) -> pl.DataFrame:
    """Pairs of rows that a wrong zone may have set apart: neither's file lists the release at the other's time.

    The columns of the file that is better checked end in `_other`.
    """
    timed = rows.filter("timed").with_columns(
        pl.col("country").fill_null(""), checked=pl.col("fingerprint").is_in(checked_files(rows).implode())
    )
    listed = timed.select(*_RELEASE, "fingerprint", "release_at").unique()
    # One row stands for each time of a release, so that the work does not grow with the square of the files.
    others = timed.sort(_AT, "checked", "fingerprint").unique(
        [*_RELEASE, "release_at"], keep="last", maintain_order=True
    )
    others = others.select(*_RELEASE, pl.exclude(_RELEASE).name.suffix("_other"))
    pairs = pl.concat(
        timed.sort(_AT, "row").join_asof(
            others,
            left_on="release_at",
            right_on="release_at_other",
            by=_RELEASE,
            strategy=direction,
            tolerance=_WIDEST_ZONE,
            allow_exact_matches=False,
            coalesce=False,
            check_sortedness=False,
        )
        for direction in ("forward", "backward")
    )
    checked, checked_other = pl.col("checked"), pl.col("checked_other")
    in_order = (checked < checked_other) | (checked == checked_other) & (_AT < _OTHER_AT)
    # A time that the other file does not cover may be another release of that name.
    covered = _AT.is_between("covered_from_other", "covered_to_other", closed="left")
    pairs = pairs.filter(in_order, covered, (_AT - _OTHER_AT).dt.total_microseconds() % ZONE_STEP == 0)
    for crossed in (["fingerprint", "release_at_other"], ["fingerprint_other", "release_at"]):
        pairs = pairs.join(
            listed, left_on=[*_RELEASE, *crossed], right_on=listed.columns, how="anti", maintain_order="left"
        )
    return pairs


def _other_actuals(rows: pl.DataFrame) -> pl.DataFrame:
    """Rows whose actual is none of those that the first file gives to that release on that day."""
    release, file = [*_RELEASE, "day"], pl.col("fingerprint")
    rows = rows.with_columns(day=_AT.dt.date(), figure=figure("actual")).drop_nulls("figure")
    first = rows.filter(file == file.min().over(release))
    others = rows.join(first, on=[*release, "figure"], how="anti", nulls_equal=True)
    return others.join(first.unique(release, keep="first"), on=release, nulls_equal=True, suffix="_other")
