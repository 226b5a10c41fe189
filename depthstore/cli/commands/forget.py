from pathlib import Path
from typing import Annotated

import typer

from depthstore.cli.options import DEFAULT_LAKE, LakeOption


def forget(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Files or folders that were ingested.")
    ],
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Take sources and their rows out of the lake. The files are not touched."""
    from depthstore.ingest import pipeline
    from depthstore.lake import Lake
    from depthstore.lake.catalog import write_catalog

    opened = Lake(lake)
    for source in pipeline.forget(opened, paths):
        print(f"Forgot {source.path}")
    write_catalog(opened)
