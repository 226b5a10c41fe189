"""The calendar's timed releases, as a model may know them: without their figures."""

import polars as pl

from depthstore.lake import Lake, fingerprint
from depthstore.market.schemas import CALENDAR


def timed_releases(lake: Lake) -> pl.DataFrame:
    """In order of time. A release is known to be coming from its `known_at`."""
    columns = ("release_at", "known_at", "country", "name", "importance")
    return lake.scan(CALENDAR).filter("timed").select(columns).sort(columns).collect()


def release_marks(lake: Lake) -> dict[str, str]:
    """A fingerprint of each month's releases. A revised figure changes none."""
    return lake.cached(_marks, CALENDAR.name)


def _marks(lake: Lake) -> dict[str, str]:
    months = timed_releases(lake).group_by(pl.col("release_at").dt.strftime("%Y-%m").alias("month"))
    return {str(month): fingerprint(rows.write_csv()) for (month,), rows in months}
