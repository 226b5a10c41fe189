"""The assets, checks, job and sensors of one lake."""

import os
from collections.abc import Sequence
from contextlib import nullcontext

import dagster as dg

from depthstore.assets.factory import derived_asset, sources_asset
from depthstore.assets.mount import Mount
from depthstore.assets.run import AroundRun, lake_resource
from depthstore.lake import Lake
from depthstore.operations.discovery import graph_of
from depthstore.orchestration.sensors import mirror_sensor, source_sensor


def build_definitions(
    lake: str | os.PathLike[str], key_prefix: str | Sequence[str] | None = None, studies: bool = True
) -> dg.Definitions:
    """A lake's assets, to merge into a Dagster project. They set no executor, and share no name with its own.

    key_prefix: goes before each asset key, and before the names of the job, sensors, groups and resource.
    studies: whether to include the liquidity and direction studies.
    """
    opened = Lake(lake)
    prefix = key_prefix.split("/") if isinstance(key_prefix, str) else list(key_prefix or ())
    return definitions_of(Mount(opened, graph_of(opened, studies), prefix))


def definitions_of(
    mount: Mount, around_run: AroundRun = lambda instance, run_id: nullcontext()
) -> dg.Definitions:
    assets = [sources_asset(mount), *(derived_asset(mount, step) for step in mount.steps)]
    job = dg.define_asset_job(
        mount.name("build"),
        assets,
        description="One month, from source files to scores.",
        # A process for each asset would spend most of a month's time on imports.
        executor_def=dg.in_process_executor,
    )
    return dg.Definitions(
        assets=assets,
        jobs=[job],
        sensors=[source_sensor(mount, job), mirror_sensor(mount)],
        resources={mount.name("lake"): lake_resource(mount, around_run)},
    )
