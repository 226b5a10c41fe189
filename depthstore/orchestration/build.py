"""Running whatever is missing or stale: stage by stage, a process a month, as many at once as there are cores."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, cast

import dagster as dg

from depthstore.assets.market import READABLE
from depthstore.assets.step import Stage, Step
from depthstore.errors import DepthstoreError
from depthstore.lake import Lake
from depthstore.lake.catalog import write_catalog
from depthstore.lake.workers import worker_pool, workers
from depthstore.operations.repair import repair
from depthstore.orchestration.graph import JOB, definitions, load_steps
from depthstore.orchestration.instance import build_instance, dagster_home, history_errors
from depthstore.orchestration.pending import Run, pending_runs
from depthstore.times import Month

_ABOUT_REFUSED = "(Options go to `depthstore ingest FILE`; `depthstore forget FILE` passes it over.)"
_Result = tuple[Run, list[str], float]
"""A run, its failures and its seconds."""


class Built(NamedTuple):
    runs: int
    problems: list[str]


def build(
    lake: Lake,
    first: Month | None = None,
    last: Month | None = None,
    select: Sequence[str] = (),
    progress: Callable[[str], None] = lambda line: None,
) -> Built:
    """`select` names assets, which are built with all that they depend on. A failure stops nothing else."""
    steps = _selected(load_steps(lake), select)
    count, problems = 0, repair(lake, progress)

    def wanted(step: Step, month: Month | None) -> bool:
        return month is None or (first or month) <= month <= (last or month)

    with _Workers(lake) as pool:
        for stage in Stage:
            runs = pending_runs(lake, [step for step in steps if step.stage == stage], wanted, problems)
            for number, (run, failures, seconds) in enumerate(pool.execute(runs), 1):
                name = f"{stage.name.lower()} {run.month or ', '.join(run.assets)}"
                progress(
                    f"[{number}/{len(runs)}] {name}: {'failed' if failures else 'done'} in {seconds:.1f} s"
                )
                problems += failures
            if runs:
                count += len(runs)
                lake.refresh()
                if stage in (Stage.MARKET, Stage.FEATURES):
                    # The stages that follow can take long, and outside readers need not wait for them.
                    write_catalog(lake)
    return Built(count, list(dict.fromkeys(problems)))


class _Workers(ExitStack):
    """This process while there is one run at a time, and then a pool whose processes serve all later stages."""

    def __init__(self, lake: Lake) -> None:
        super().__init__()
        self._lake, self._pool = lake, cast(ProcessPoolExecutor | None, None)
        self.callback(_worker.cache_clear)

    def execute(self, runs: list[Run]) -> Iterator[_Result]:
        if not runs:
            return
        address, home = self._lake.address, dagster_home(self._lake)
        if self._pool is None and min(len(runs), workers(self._lake)) > 1:
            self._pool = self.enter_context(worker_pool(workers(self._lake)))
        if self._pool is None:
            yield from (_execute(address, home, run) for run in runs)
            return
        futures = [self._pool.submit(_execute_in_pool, address, home, run) for run in runs]
        yield from (future.result() for future in as_completed(futures))


def _selected(steps: list[Step], select: Sequence[str]) -> list[Step]:
    by_name = {key.to_user_string(): step for step in steps for key in step.asset.keys}
    names = [
        name.strip().removeprefix("features.").removeprefix("labels.")
        for each in select
        for name in each.split(",")
    ]
    for name in names:
        if name not in by_name:
            raise DepthstoreError(f"There is no asset {name!r}. Choose from: {', '.join(sorted(by_name))}.")
    for name in names:
        upstream = (key.to_user_string() for key in by_name[name].asset.dependency_keys)
        names += [each for each in upstream if each in by_name and each not in names]
    return [step for step in steps if not select or any(by_name[name] is step for name in names)]


@lru_cache(maxsize=1)
def _worker(address: str, home: Path) -> tuple[dg.JobDefinition, dg.DagsterInstance]:
    lake = Lake(address)
    job = definitions(lake, load_steps(lake), update_catalog=False).resolve_job_def(JOB)
    return job, build_instance(home)


@lru_cache(maxsize=32)
def _subset(job: dg.JobDefinition, assets: tuple[str, ...]) -> dg.JobDefinition:
    return job.get_subset(asset_selection={dg.AssetKey.from_user_string(name) for name in assets})


def _execute(address: str, home: Path, run: Run) -> _Result:
    started = time.monotonic()
    with history_errors(home):
        job, instance = _worker(address, home)
        result = _subset(job, run.assets).execute_in_process(
            run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
            instance=instance,
            partition_key=run.month,
            raise_on_error=False,
            tags={"dagster/max_retries": "0"},
        )
    if any(event.is_job_failure and "interrupted" in (event.message or "") for event in result.all_events):
        raise KeyboardInterrupt
    problems = [_failure(run, event) for event in result.all_events if event.is_step_failure]
    if not result.success and not problems:
        problems.append(f"{run.month or run.assets[0]}: {result.all_events[-1].message}")
    for check in result.get_asset_check_evaluations():
        if check.check_name == READABLE:
            refused = cast(list[str], check.metadata["refused"].value)
            problems += (f"{problem} {_ABOUT_REFUSED}" for problem in refused)
    return run, problems, time.monotonic() - started


def _execute_in_pool(address: str, home: Path, run: Run) -> _Result:
    try:
        return _execute(address, home, run)
    except KeyboardInterrupt:
        os._exit(130)  # Or the pool would hand this process its next run.


def _failure(run: Run, event: dg.DagsterEvent) -> str:
    error = event.step_failure_data.error
    cause = (error.cause or error) if error else None
    expected = cause is not None and cause.message.startswith(("depthstore.", "OSError", "PermissionError"))
    text = "failed" if cause is None else cause.message.partition(": ")[2] if expected else cause.to_string()
    return f"{event.step_key} {run.month or ''}".rstrip() + f": {text.strip()}"
