from depthstore.cli.bar import progress_bar
from depthstore.cli.options import DEFAULT_LAKE, Format, FormatOption, FromOption, LakeOption, ToOption
from depthstore.cli.output import progress, write_rows
from depthstore.errors import DepthstoreError
from depthstore.times import Month


def check(
    first: FromOption = None,
    last: ToOption = None,
    form: FormatOption = Format.TABLE,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Verify every file, run the quality suites and audit the views. Warnings alone do not fail it."""
    from depthstore.lake import Lake
    from depthstore.lake.catalog import write_catalog
    from depthstore.market.schemas import is_synthetic
    from depthstore.operations.check import inspect, mend
    from depthstore.operations.settings_check import idle_settings, validate

    start, end = (None if month is None else Month.parse(month) for month in (first, last))
    opened = mend(Lake(lake), progress)
    validate(opened)
    for warning in idle_settings(opened):
        progress(f"warning: {warning}")
    with progress_bar() as bar:
        found = inspect(opened, lambda month: (start or month) <= month <= (end or month), bar)
    if not found.damaged:
        write_catalog(opened)
    if form != Format.TABLE:
        write_rows(found.failed, form)
    else:
        if found.failed.height:
            write_rows(found.failed.drop("observed"), form)
        label, warnings = " synthetic" * is_synthetic(opened), found.failed.filter(severity="warning").height
        checked = f"{found.files:,} files, {found.views} views and {found.days:,}{label} instrument-days"
        print(f"Checked {checked}: {warnings:,} warnings.")
    if found.problems:
        raise DepthstoreError("\n  ".join(["the lake fails its checks:", *found.problems]))
