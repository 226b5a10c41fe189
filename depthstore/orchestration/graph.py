"""The assets, checks and job of one lake."""

import pkgutil
import warnings
from importlib import import_module

import dagster as dg

from depthstore import assets
from depthstore.assets.step import LakeResource, Step
from depthstore.lake import Lake

JOB = "build"

# Checks with partitions are a preview feature, which is why Dagster's version is pinned.
warnings.filterwarnings("ignore", category=dg.PreviewWarning)
warnings.filterwarnings("ignore", category=dg.BetaWarning)


def load_steps(lake: Lake) -> list[Step]:
    modules = [
        import_module(f"{assets.__name__}.{each.name}") for each in pkgutil.iter_modules(assets.__path__)
    ]
    return [step for module in modules if hasattr(module, "steps") for step in module.steps(lake)]


def definitions(lake: Lake, steps: list[Step]) -> dg.Definitions:
    return dg.Definitions(
        assets=[step.asset for step in steps],
        asset_checks=[check for step in steps for check in step.checks],
        jobs=[dg.define_asset_job(JOB, description="One month, from source files to scores.")],
        resources={"lake": LakeResource(address=lake.address)},
        # A process for each asset would spend most of a month's time on imports.
        executor=dg.in_process_executor,
    )
