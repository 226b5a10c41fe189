"""The pictures that the Dagster UI shows with a month of an asset."""

from collections.abc import Collection

import dagster as dg

from depthstore.lake import Lake
from depthstore.lake.period import Period
from depthstore.market.verdicts import Verdicts
from depthstore.times import Month


def pictures(lake: Lake, table: str, month: Month | None) -> dict[str, dg.MetadataValue]:
    """Metadata for one materialization of a table, by label."""
    if table != "books" or month is None:
        return {}
    from depthstore.plots.thumbnail import month_picture  # Matplotlib is slow to import.

    return {"picture": dg.MetadataValue.md(month_picture(lake, month))}


def hidden_days(lake: Lake, tables: Collection[str], month: Month | None) -> list[str]:
    """The days that these assets' pictures leave blank. A verdict comes after its books, so they are drawn again."""
    if "books" not in tables or month is None:
        return []
    days = filter(Period.of(month, month), lake.files("books"))
    return [str(day) for day in days if Verdicts.of(lake).is_held_back(day)]
