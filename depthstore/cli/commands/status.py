from __future__ import annotations

import gc
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from depthstore.cli.options import DEFAULT_LAKE, Format, FormatOption, LakeOption
from depthstore.cli.output import printable, write_rows

if TYPE_CHECKING:
    from depthstore.feature_store.status import ViewStatus
    from depthstore.operations.status import Status

_SOURCES_SHOWN = 20


class StatusPart(StrEnum):
    MONTHS = "months"
    VIEWS = "views"
    SOURCES = "sources"
    CALENDAR = "calendar"


def status(
    show: Annotated[
        StatusPart | None, typer.Option(help="One part alone. For csv and json the default is months.")
    ] = None,
    form: FormatOption = Format.TABLE,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Show by instrument and month what is there, missing, stale or held back, and why."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

    from depthstore.lake import Lake

    gc.disable()  # It makes a million small objects, keeps nearly all, and is soon over.
    # Half of the work is the views, which get a core of their own. Forking is safe until Polars has threads.
    forkable = sys.platform == "linux" and "polars" not in sys.modules
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
        if forkable
        else ThreadPoolExecutor(1) as pool
    ):
        views = pool.submit(_views, lake)
        from depthstore.operations.status import Status

        _show(Status(Lake(lake), views.result), show, form)


def _views(lake: str) -> list[ViewStatus]:
    from depthstore.feature_store.status import view_status
    from depthstore.lake import Lake

    return view_status(Lake(lake))


def _show(found: Status, show: StatusPart | None, form: Format) -> None:
    if show is not None or form != Format.TABLE:
        write_rows(getattr(found, show or StatusPart.MONTHS)(), form)
        return
    print(
        printable(f"Lake {found.lake.address}") + (" (synthetic data)" if found.lake.synthetic else ""),
        end="\n\n",
    )
    months, sources, calendar = found.months(), found.sources().to_pylist(), found.calendar().to_pylist()
    if months.num_rows:
        write_rows(months.drop_columns("synthetic"), form)
    else:
        print("No books or trades yet. Add some with `depthstore ingest`.")
    for problem in filter(None, found.views()["problem"].to_pylist()):
        print(printable(f"\n{problem}"))
    print("\nCalendar:" + ("" if calendar else " none"))
    for span in calendar:
        print(f"  {span['start_at']:%F %R} to {span['end_at']:%F %R} UTC, releases: {span['releases']}")
    print("Source files:" + ("" if sources else " none is new, changed or gone"))
    for source in sources[:_SOURCES_SHOWN]:
        print(printable(f"  {source['state']:8}{source['path']}"))
    if len(sources) > _SOURCES_SHOWN:
        print(f"  and {len(sources) - _SOURCES_SHOWN:,} more; --show sources lists them")
    if any(months["stale"].to_pylist() + months["unbuilt"].to_pylist()) or any(
        source["state"] != "gone" for source in sources
    ):
        print("\n`depthstore build` brings the lake up to date.")
