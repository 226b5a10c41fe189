from pathlib import Path
from typing import Annotated

import typer

from depthstore.cli.options import DEFAULT_LAKE, AsOfOption, LakeOption


def report(
    output: Annotated[
        Path | None,
        typer.Option("--output", metavar="FILE", help="Where to write it, if not report.html in the lake."),
    ] = None,
    as_of: AsOfOption = None,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Write one self-contained HTML page: coverage, drift and both studies. Also updates the Data Docs."""
    from depthstore.lake import Lake
    from depthstore.report.page import write_report

    print(write_report(Lake(lake, as_of), output))
