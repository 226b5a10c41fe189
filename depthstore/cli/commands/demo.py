from typing import Annotated

import typer

from depthstore.cli.options import LakeOption
from depthstore.cli.output import fail_for, progress
from depthstore.errors import DepthstoreError

_SAMPLE = """
select venue, symbol, count(*) as books, count(distinct date) as days, round(avg(rel_spread) * 1e4, 3) as spread_bps
from features.book_state group by all order by all
"""


def demo(
    small: Annotated[
        bool,
        typer.Option("--small/--large", help="A month of minute books, or six, which take some minutes."),
    ] = True,
    lake: LakeOption = "demo-lake",
) -> None:
    """Show three faults being caught. Then simulate vendor files, build a lake from them, and write its report."""
    from pathlib import Path

    from depthstore.cli.commands.build import build
    from depthstore.cli.commands.sql import sql
    from depthstore.cli.tour import tour
    from depthstore.ingest import pipeline
    from depthstore.ingest.sources.registry import FOLDER, registered
    from depthstore.lake import Lake
    from depthstore.lake.settings import FILE_NAME, INITIAL_TEXT
    from depthstore.lake.workers import workers
    from depthstore.progress import quiet
    from depthstore.report.page import write_report
    from depthstore.simulate import write_demo

    opened = Lake.create(lake)
    if any(not source.synthetic and source.format != FOLDER for source in registered(opened).values()):
        raise DepthstoreError(
            f"{opened.address} holds real data, and the demo is synthetic. Pass another --lake."
        )
    if opened.storage.get(FILE_NAME) == INITIAL_TEXT.encode():
        # A verdict needs 19 shuffles.
        # 40 is about the fewest with which half of the flow cells can pass Benjamini-Hochberg.
        settings = f"{INITIAL_TEXT}\n[liquidity]\nshuffles = {19 if small else 40}\n"
        settings += '\n[calendar]\nscheduled = ["Synthetic *"]\n'
        opened.storage.put(FILE_NAME, settings.encode())
    folder = (opened.storage.workspace if opened.storage.remote else Path(opened.address)) / "synthetic-files"
    progress("Simulating and ingesting synthetic files (the first run also compiles the kernels)")
    tour(Path(folder.parent, "gap.png"))
    files = write_demo(folder, small)
    print(f"4. A whole lake, from the {len(files)} synthetic files in {folder}\n", flush=True)
    for venue in dict.fromkeys(options.venue for _, options in files):
        paths = [path for path, options in files if options.venue == venue]
        fail_for(pipeline.ingest(opened, paths, quiet, workers(opened), venue=venue).failed)
    build(lake=lake)
    sql(_SAMPLE, lake=lake)
    print(f"Report on synthetic data: {write_report(Lake(lake))}")
