from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from depthstore.cli.bar import progress_bar
from depthstore.cli.options import DEFAULT_LAKE, LakeOption
from depthstore.cli.output import fail_for, progress


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


def ingest(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Vendor files, or folders of them.")],
    venue: Annotated[
        str | None, typer.Option(help="For files that do not say it, such as bybit-linear.")
    ] = None,
    symbol: Annotated[str | None, typer.Option(help="For files that do not say it.")] = None,
    tz: Annotated[str | None, typer.Option(metavar="ZONE", help="The zone of times that have none.")] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="For dates such as 01/02/2024.")] = None,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Read vendor files into the lake, and remember them as its sources."""
    from depthstore.ingest import pipeline
    from depthstore.ingest.sources.registry import CALENDAR
    from depthstore.lake import Lake
    from depthstore.lake.catalog import write_catalog
    from depthstore.lake.workers import workers
    from depthstore.market.schemas import is_synthetic
    from depthstore.market.series import series_names

    opened = Lake.create(lake)
    order = date_order and date_order.value
    with progress_bar() as bar:
        outcome = pipeline.ingest(
            opened, paths, bar, workers(opened), venue=venue, symbol=symbol, tz=tz, date_order=order
        )
    opened = opened.latest()
    if outcome.read or outcome.unchanged:
        write_catalog(opened)
    label = " (synthetic)" if is_synthetic(opened) else ""
    print(f"Files: {len(outcome.read)} read, {outcome.unchanged} unchanged, {len(outcome.failed)} refused.")
    for table in ("books", "trades", *series_names(opened)):
        files = opened.files(table)
        rows = [files[day].rows for name, day in outcome.days if name == table and day in files]
        if rows:
            print(f"{table}{label}: {sum(rows):,} rows in {len(rows):,} instrument-days.")
    if any(source.format == CALENDAR for source in outcome.read):
        releases = sum(stored.rows for stored in opened.files("calendar").values())
        print(f"calendar{label}: {releases:,} releases in all; `depthstore status` shows the dates covered.")
    for name, day in sorted(outcome.days):
        if name == "books" and (gaps := opened.files("gaps").get(day)) and gaps.rows:
            progress(f"{day}: {gaps.rows} spans have no book; the table `gaps` says why.")
    for notice in pipeline.notices(opened, outcome.read):
        progress(f"warning: {notice}")
    fail_for(outcome.failed)
