from typing import Annotated

import typer

from depthstore.cli.bar import progress_bar
from depthstore.cli.options import DEFAULT_LAKE, FromOption, LakeOption, ToOption
from depthstore.cli.output import fail_for, progress
from depthstore.errors import DepthstoreError
from depthstore.times import Month


def build(
    first: FromOption = None,
    last: ToOption = None,
    select: Annotated[
        list[str] | None,
        typer.Option(metavar="ASSET", help="Only this asset and what it needs. May be repeated."),
    ] = None,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Build whatever is missing or stale, from source files to scores."""
    from depthstore.ingest.recovery import mend_logs
    from depthstore.lake import Lake
    from depthstore.lake.catalog import write_catalog
    from depthstore.operations.settings_check import idle_settings, validate
    from depthstore.orchestration import build as runs

    start, end = (None if month is None else Month.parse(month) for month in (first, last))
    if start and end and start > end:
        raise DepthstoreError(f"--from {start} is after --to {end}. Swap them.")
    opened = mend_logs(Lake(lake), progress)
    validate(opened)
    with progress_bar() as bar:
        built = runs.build(opened, start, end, select or (), bar)
    write_catalog(opened)
    for warning in idle_settings(opened.latest()):
        progress(f"warning: {warning}")
    fail_for(built.problems)
    print(f"Built {built.partitions:,} partitions." if built.partitions else "Everything is up to date.")
