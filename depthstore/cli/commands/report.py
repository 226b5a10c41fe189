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
    """Write one self-contained HTML page: coverage, completeness and both studies."""
    from depthstore.lake import Lake
    from depthstore.report.page import render, write_report

    opened = Lake(lake, as_of)
    if output is None:
        print(write_report(opened))
    else:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(render(opened), encoding="utf-8")
        print(output)
