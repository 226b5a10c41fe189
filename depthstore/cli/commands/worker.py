import os
import sys
from typing import Annotated

import typer

from depthstore.cli.options import DEFAULT_LAKE, LakeOption
from depthstore.errors import DepthstoreError


def worker(
    slots: Annotated[int | None, typer.Option(min=1, help="Runs at once. By default, one a core.")] = None,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Execute the runs of a cluster's `depthstore ui` on this machine."""
    from depthstore.lake import Lake
    from depthstore.lake.workers import cores
    from depthstore.orchestration.instance import POSTGRES, REDIS, dagster_home, in_cluster

    if not in_cluster():
        raise DepthstoreError(f"A worker belongs to a cluster. Set {POSTGRES} and {REDIS}.")
    opened = Lake(lake)
    os.environ.update(DAGSTER_HOME=str(dagster_home(opened)), DEPTHSTORE_LAKE=opened.address)
    options = [f"--concurrency={slots or cores()}", f"--hostname={os.getpid()}@%h", "--loglevel=info"]
    # A new program, because Celery forks and this process already has the storage libraries' threads.
    command = [sys.executable, "-m", "celery", "--app=depthstore.orchestration.cluster", "worker", *options]
    os.execv(sys.executable, command)
