"""The user's own expectations on views, the views' drift, and the way to the Data Docs."""

from collections.abc import Iterator

import polars as pl

from depthstore.lake import Lake
from depthstore.market.verdicts import ERROR
from depthstore.quality.data_docs.site import FOLDER, INDEX
from depthstore.quality.drift import drifted
from depthstore.quality.results import VIEW_DRIFT
from depthstore.quality.view_expectations import view_expectations
from depthstore.report.blocks import Block, Link, Notice, Rows, Text

_MOST_LISTED = 200


def blocks(lake: Lake, home: str = "") -> Iterator[Block]:
    """`home` is the lake's folder as the page must write it."""
    # Data Docs show the lake as it is now.
    if lake.as_of is None:
        yield Link(
            "Data Docs: every suite of expectations, and its results by month", f"{home}{FOLDER}/{INDEX}"
        )
    yield from _expectations(lake)
    yield from _drift(lake)


def _expectations(lake: Lake) -> Iterator[Block]:
    results = [
        lake.scan(each.results).with_columns(view=pl.lit(str(each.view))) for each in view_expectations(lake)
    ]
    if not results:
        return
    failed = ~pl.col("passed")
    held = failed & (pl.col("severity") == ERROR) & ~pl.col("accepted")
    rows = (
        pl.concat(results)
        .group_by("view", expectation="check_name", maintain_order=True)
        .agg(pl.len().alias("days"), failed.sum().alias("failed"), held.sum().alias("held back"))
    )
    yield Rows(rows.collect(), "Your expectations on views, in instrument-days.")


def _drift(lake: Lake) -> Iterator[Block]:
    rows = drifted(lake).select("month", "venue", "symbol", "view", column="column_name", change="detail")
    if len(lake.files(VIEW_DRIFT.name)) < 2:
        yield Text("Drift is measured once views are built for two months in a row.")
    elif rows.is_empty():
        yield Text("No column of any view has drifted from one month to the next.")
    else:
        views = ", ".join(rows["view"].unique().sort())
        yield Notice(
            f"Columns of {views} drifted from one month to the next, as listed below. "
            "No day is held back for it."
        )
        caption = "Drift, the latest month first. The table view_drift has all."
        yield Rows(rows.head(_MOST_LISTED), caption, folded=True)
