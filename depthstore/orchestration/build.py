"""Running whatever is missing or stale: stage by stage, a process a month, as many at once as there are cores."""

import multiprocessing
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import dagster as dg

from depthstore.assets.market import READABLE
from depthstore.assets.step import MONTHS, Stage, Step
from depthstore.errors import DepthstoreError
from depthstore.lake import Lake
from depthstore.orchestration.graph import JOB, definitions, load_steps
from depthstore.orchestration.instance import dagster_home, workers
from depthstore.times import Month


class Run(NamedTuple):
    month: str | None
    assets: tuple[str, ...]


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
    months = [Month.parse(key) for key in MONTHS.get_partition_keys()]
    wanted = {month for month in months if (first or month) <= month <= (last or month)}
    count, problems, home = 0, [], None
    with ExitStack() as stack:
        pool = None
        for stage in Stage:
            runs = _runs(lake, [step for step in steps if step.stage == stage], wanted, months, problems)
            if not runs:
                continue
            home = home or dagster_home(lake)
            results: Iterable[tuple[Run, list[str], float]]
            if len(runs) > 1 and workers(lake) > 1:
                spawn = multiprocessing.get_context("spawn")
                pool = pool or stack.enter_context(ProcessPoolExecutor(workers(lake), spawn))
                stack.callback(pool.shutdown, cancel_futures=True)
                futures = [pool.submit(_execute, lake.address, home, run) for run in runs]
                results = (future.result() for future in as_completed(futures))
            else:
                results = (_execute(lake.address, home, run) for run in runs)
            for number, (run, failures, seconds) in enumerate(results, 1):
                name = f"{stage.name.lower()} {run.month or ', '.join(run.assets)}"
                progress(
                    f"[{number}/{len(runs)}] {name}: {'failed' if failures else 'done'} in {seconds:.1f} s"
                )
                problems += failures
            count += len(runs)
            lake.refresh()
    _worker.cache_clear()
    return Built(count, list(dict.fromkeys(problems)))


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


def _runs(
    lake: Lake, steps: list[Step], wanted: set[Month], months: list[Month], problems: list[str]
) -> list[Run]:
    assets: dict[str | None, list[str]] = defaultdict(list)
    for step in steps:
        try:
            pending = set(step.pending(lake))
        except DepthstoreError as error:
            problems.append(str(error))
            continue
        keys = [key.to_user_string() for key in step.asset.keys]
        if step.asset.partitions_def is None:
            assets[None] += keys if pending else []
            continue
        for month in sorted(pending & wanted):
            assets[str(month)] += keys
        if step.stage <= Stage.FEATURES and len(wanted) == len(months) and (outside := pending - wanted):
            problems.append(
                f"{min(outside)} has market data, but assets have the months {months[0]} to {months[-1]}."
            )
    return [Run(month, tuple(sorted(assets[month]))) for month in sorted(assets, key=str) if assets[month]]


@lru_cache(maxsize=1)
def _worker(address: str, home: Path) -> tuple[dg.JobDefinition, dg.DagsterInstance]:
    lake = Lake(address)
    return definitions(lake, load_steps(lake)).resolve_job_def(JOB), dg.DagsterInstance.from_config(str(home))


@lru_cache(maxsize=32)
def _subset(job: dg.JobDefinition, assets: tuple[str, ...]) -> dg.JobDefinition:
    return job.get_subset(asset_selection={dg.AssetKey.from_user_string(name) for name in assets})


def _execute(address: str, home: Path, run: Run) -> tuple[Run, list[str], float]:
    started = time.monotonic()
    job, instance = _worker(address, home)
    result = _subset(job, run.assets).execute_in_process(
        run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
        instance=instance,
        partition_key=run.month,
        raise_on_error=False,
    )
    problems = [_failure(run, event) for event in result.all_events if event.is_step_failure]
    for check in result.get_asset_check_evaluations():
        if check.check_name == READABLE:
            problems += map(str, check.metadata["refused"].value)  # type: ignore[arg-type]
    return run, problems, time.monotonic() - started


def _failure(run: Run, event: dg.DagsterEvent) -> str:
    error = event.step_failure_data.error
    cause = (error.cause or error) if error else None
    expected = cause is not None and cause.message.startswith("depthstore.")
    text = "failed" if cause is None else cause.message.partition(": ")[2] if expected else cause.to_string()
    return f"{event.step_key} {run.month or ''}".rstrip() + f": {text.strip()}"
