"""The pictures that the Dagster UI shows with a month of an asset."""

import dagster as dg

from depthstore.lake import Lake
from depthstore.times import Month


def pictures(lake: Lake, table: str, month: Month | None) -> dict[str, dg.MetadataValue]:
    """Metadata for one materialization of a table, by label."""
    if table != "books" or month is None:
        return {}
    from depthstore.plots.thumbnail import month_picture  # Matplotlib is slow to import.

    return {"picture": dg.MetadataValue.md(month_picture(lake, month))}
