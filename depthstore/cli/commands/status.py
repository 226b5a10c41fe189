from enum import StrEnum
from typing import Annotated

import typer

from depthstore.cli.options import DEFAULT_LAKE, Format, FormatOption, LakeOption
from depthstore.cli.output import printable, progress, write_rows

_SOURCES_SHOWN = 20
_DRIFTS_SHOWN = 5
_TO_READ = ("new", "changed")


class StatusPart(StrEnum):
    MONTHS = "months"
    VIEWS = "views"
    TABLES = "tables"
    SOURCES = "sources"
    CALENDAR = "calendar"
    DRIFT = "drift"


def status(
    show: Annotated[
        StatusPart | None, typer.Option(help="One part alone. For csv and json the default is months.")
    ] = None,
    form: FormatOption = Format.TABLE,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Show by instrument and month what is there, missing, stale or held back, and why."""
    from depthstore.lake import Lake
    from depthstore.market.schemas import is_synthetic
    from depthstore.operations.settings_check import idle_settings
    from depthstore.operations.status import Status, folded
    from depthstore.quality.drift import describe_drift

    found = Status(Lake(lake))
    for warning in idle_settings(found.lake):
        progress(f"warning: {warning}")
    if show is not None or form != Format.TABLE:
        write_rows(getattr(found, show or StatusPart.MONTHS)(), form)
        return
    print(
        printable(f"Lake {found.lake.address}") + (" (synthetic data)" if is_synthetic(found.lake) else ""),
        end="\n\n",
    )
    months, sources, calendar = found.months(), found.sources().to_pylist(), found.calendar().to_pylist()
    if months.num_rows:
        write_rows(folded(months).drop_columns("synthetic"), form)
    else:
        print("No books or trades yet. Add some with `depthstore ingest`.")
    for problem in filter(None, found.views()["problem"].to_pylist()):
        print(printable(f"\n{problem}"))
    if drift := found.drift().to_pylist():
        print(
            f"\nDrift from one month to the next, which only warns (--show drift lists all {len(drift):,}):"
        )
        for row in drift[:_DRIFTS_SHOWN]:
            print(printable(f"  {describe_drift(row)}"))
    behind = [row for row in found.tables().to_pylist() if row["state"] != "up to date"]
    if whole := [f"{row['name']} ({row['state']})" for row in behind if row["month"] is None]:
        print(f"\nTables that span all months: {', '.join(whole)}")
    print("\nCalendar:" + ("" if calendar else " none"))
    for span in calendar:
        print(f"  {span['start_at']:%F %R} to {span['end_at']:%F %R} UTC, releases: {span['releases']}")
    print("Source files:" + ("" if sources else " none is new, changed or gone"))
    for source in sources[:_SOURCES_SHOWN]:
        state = "refused" if source["problem"] and source["state"] in _TO_READ else source["state"]
        print(printable(f"  {state:7} {source['problem'] or source['path']}"))
    if len(sources) > _SOURCES_SHOWN:
        print(f"  and {len(sources) - _SOURCES_SHOWN:,} more; --show sources lists them")
    if (
        behind
        or any(each for name in ("stale", "unbuilt", "studies") for each in months[name].to_pylist())
        or any(source["state"] in _TO_READ for source in sources)
    ):
        print("\n`depthstore build` brings the lake up to date.")
