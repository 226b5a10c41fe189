"""The lake's own Dagster instance, which `build` records its runs in and `ui` shows."""

import os
from pathlib import Path

import dagster as dg
from filelock import FileLock
from pydantic import Field

from depthstore.lake import Lake
from depthstore.lake.settings import Section


class BuildSettings(Section):
    workers: int | None = Field(None, ge=1)
    """Months at once. By default, one for each core."""


def workers(lake: Lake) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return lake.settings.section("build", BuildSettings).workers or cores or 1


def dagster_home(lake: Lake) -> Path:
    home = lake.storage.workspace / "dagster"
    settings = (
        "# Written by depthstore, from the lake's depthstore.toml.\n"
        "telemetry:\n  enabled: false\n"
        f"concurrency:\n  runs:\n    max_concurrent_runs: {workers(lake)}\n"
    )
    with FileLock(lake.storage.workspace / "dagster.lock"):
        file = home / "dagster.yaml"
        if not file.exists() or file.read_text() != settings:
            home.mkdir(exist_ok=True)
            file.write_text(settings)
        # Its databases are made on first use, which two processes must not attempt at once.
        dg.DagsterInstance.from_config(str(home)).dispose()
    return home
