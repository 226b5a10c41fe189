import signal
from contextlib import suppress
from typing import Annotated

import typer

from depthstore.cli.options import DEFAULT_LAKE, LakeOption
from depthstore.cli.output import progress


def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 3000,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Serve the Dagster UI, and watch the source folders, until Ctrl-C."""
    from depthstore.lake import Lake
    from depthstore.orchestration.ui import serve

    opened = Lake(lake)
    progress(f"Starting Dagster for {opened.address}. Ctrl-C stops it.")
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serve(opened, port, lambda address: print(address, flush=True))
