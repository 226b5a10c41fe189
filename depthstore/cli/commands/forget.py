from pathlib import Path
from typing import Annotated

import typer

from depthstore.cli.options import DEFAULT_LAKE, LakeOption
from depthstore.cli.output import printable, progress


def forget(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Files or folders that were ingested or refused.")
    ],
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Take sources and their rows out of the lake. Files are not touched, nor read again unless named."""
    from depthstore.ingest import pipeline
    from depthstore.lake import Lake
    from depthstore.lake.catalog import write_catalog

    opened = Lake(lake)
    for source in pipeline.forget(opened, paths, progress):
        print(printable(f"Forgot {source.path}"))
    write_catalog(opened)
    progress("`depthstore build` takes their rows out of features and studies too.")
