"""The assets, checks and job of one lake."""

import pkgutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import dagster as dg

from depthstore import assets
from depthstore.assets.step import LakeResource, Step
from depthstore.lake import Lake
from depthstore.lake.catalog import write_catalog
from depthstore.orchestration.liveness import heartbeat
from depthstore.orchestration.sensor import source_sensor

JOB = "build"

# Checks with partitions are a preview feature, which is why Dagster's version is pinned.
warnings.filterwarnings("ignore", category=dg.PreviewWarning)
warnings.filterwarnings("ignore", category=dg.BetaWarning)


class RunLake(LakeResource):
    """The lake that the assets read and write."""

    update_catalog: bool = True

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["RunLake"]:
        assert context.instance is not None and context.run is not None
        with heartbeat(context.instance, context.run.run_id):
            try:
                yield self
            finally:
                if self.update_catalog:
                    write_catalog(self.open())


def load_steps(lake: Lake) -> list[Step]:
    modules = [
        import_module(f"{assets.__name__}.{each.name}") for each in pkgutil.iter_modules(assets.__path__)
    ]
    return [step for module in modules if hasattr(module, "steps") for step in module.steps(lake)]


def definitions(lake: Lake, steps: list[Step], update_catalog: bool = True) -> dg.Definitions:
    return dg.Definitions(
        assets=[step.asset for step in steps],
        asset_checks=[check for step in steps for check in step.checks],
        jobs=[dg.define_asset_job(JOB, description="One month, from source files to scores.")],
        sensors=[source_sensor(lake.address, steps)],
        resources={"lake": RunLake(address=lake.address, update_catalog=update_catalog)},
        # A process for each asset would spend most of a month's time on imports.
        executor=dg.in_process_executor,
    )
