"""The sensor: it reads source files that have stopped growing, and then does what `build` would do for them.

It requests one stage a tick and waits for it. One pass over the stages is made for each change of sources or
settings, and after runs that others started, so what fails is not requested again and again.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import dagster as dg
import pydantic
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus
from dagster._core.storage.dagster_run import NOT_FINISHED_STATUSES

from depthstore.assets.step import Stage, Step
from depthstore.ingest.pipeline import changed_files
from depthstore.ingest.sources.registry import SOURCES, registered, stamp_of
from depthstore.lake import Lake, fingerprint, settings
from depthstore.lake.workers import BuildSettings
from depthstore.orchestration.pending import Run, pending_runs
from depthstore.times import Month

NAME = "source_files"
_OWN_TAG = "depthstore/sensor"


class Cursor(pydantic.BaseModel):
    first_seen: dict[str, float | None] = {}
    """For each state of a changed file, when it was first seen; None once it has been read, or refused."""
    sources_of: dict[str, str] | None = None
    """For each month, a fingerprint of the sources that cover it."""
    affected: set[str] = set()
    cause: str = ""
    """A fingerprint of what the present pass answers."""
    stage: int = len(Stage)
    """The next stage of the pass."""


def source_sensor(address: str, steps: Sequence[Step]) -> dg.SensorDefinition:
    @dg.sensor(
        name=NAME,
        description="Reads new and changed source files, and rebuilds the months that they affect.",
        asset_selection=dg.AssetSelection.all(),
        minimum_interval_seconds=10,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        lake, cursor = Lake(address), Cursor.model_validate_json(context.cursor or "{}")
        requests: list[dg.RunRequest] = []
        if _is_busy(context.instance):
            return dg.SensorResult(skip_reason="Waiting for the runs that are under way.")
        _follow_sources(lake, cursor)
        problems: list[str] = []
        # A pass is finished first, or files that keep arriving would hold it at its first stage for ever.
        runs = _next_stage(lake, steps, context.instance, cursor, problems)
        if not runs and (cause := _cause(lake, context.instance)) != cursor.cause:
            cursor.cause, cursor.stage = cause, Stage.MARKET
            runs = _next_stage(lake, steps, context.instance, cursor, problems)
        for problem in problems:
            context.log.error(problem)
        if runs:
            requests = [_request(run) for run in runs]
        else:
            cursor.affected = set()
            if files := _quiet_files(lake, cursor):
                config = {"ops": {SOURCES.name: {"config": {"only": [str(path) for path in files]}}}}
                requests = [_request(Run(None, (SOURCES.name,)), config)]
        growing = sum(at is not None for at in cursor.first_seen.values())
        idle = f"Waiting for {growing} files to stop changing." if growing else "No file has changed."
        return dg.SensorResult(requests, None if requests else idle, cursor.model_dump_json())

    return sensor


def _is_busy(instance: dg.DagsterInstance) -> bool:
    return bool(
        instance.get_run_ids(dg.RunsFilter(statuses=NOT_FINISHED_STATUSES), limit=1)
        or instance.get_backfills(BulkActionsFilter(statuses=[BulkActionStatus.REQUESTED]), limit=1)
    )


def _quiet_files(lake: Lake, cursor: Cursor) -> list[Path]:
    """Those not tried yet in their present state, which two ticks far enough apart have seen."""
    now, quiet = time.time(), lake.settings.section("build", BuildSettings).quiet_seconds
    chosen, earlier, options = [], cursor.first_seen, _settings_fingerprint(lake)
    cursor.first_seen = {}
    for path in changed_files(lake):
        state = fingerprint(path, stamp_of(path), options)
        since = cursor.first_seen[state] = earlier.get(state, now)
        if state in earlier and since is not None and now - since >= quiet:
            cursor.first_seen[state] = None
            chosen.append(path)
    return chosen


def _follow_sources(lake: Lake, cursor: Cursor) -> None:
    """Note the months whose sources have changed, be it by this sensor, `ingest`, `fetch` or `forget`."""
    covering = defaultdict(set)
    for source in registered(lake).values():
        for piece in source.pieces:
            covering[Month.of(piece.day.date)].add(source.fingerprint)
    now = {str(month): fingerprint(sorted(sources)) for month, sources in covering.items()}
    before = now if cursor.sources_of is None else cursor.sources_of
    cursor.affected |= {month for month, _ in now.items() ^ before.items()}
    cursor.sources_of = now


def _cause(lake: Lake, instance: dg.DagsterInstance) -> str:
    others = instance.get_runs_count() - instance.get_runs_count(dg.RunsFilter(tags={_OWN_TAG: NAME}))
    return fingerprint(list(lake.files(SOURCES.name)), _settings_fingerprint(lake), others)


def _settings_fingerprint(lake: Lake) -> str:
    return fingerprint(lake.storage.get(settings.FILE_NAME))


def _next_stage(
    lake: Lake, steps: Sequence[Step], instance: dg.DagsterInstance, cursor: Cursor, problems: list[str]
) -> list[Run]:
    """What is pending in or next to an affected month, or was built before. The rest waits for a backfill."""
    near = {Month.parse(month).shift(by) for month in cursor.affected for by in (-1, 0, 1)}
    built = cache(instance.get_materialized_partitions)

    def wanted(step: Step, month: Month | None) -> bool:
        if step.stage == Stage.MARKET:
            return True
        if month is None:
            return bool(near) or any(map(instance.get_latest_materialization_event, step.asset.keys))
        return month in near or any(str(month) in built(key) for key in step.asset.keys)

    while cursor.stage < len(Stage):
        stage, cursor.stage = cursor.stage, cursor.stage + 1
        if runs := pending_runs(lake, [step for step in steps if step.stage == stage], wanted, problems):
            if stage == Stage.MARKET:
                cursor.affected |= {run.month for run in runs if run.month}
            return runs
    return []


def _request(run: Run, config: dict | None = None) -> dg.RunRequest:
    return dg.RunRequest(
        asset_selection=[dg.AssetKey.from_user_string(name) for name in run.assets],
        partition_key=run.month,
        run_config=config,
        tags={_OWN_TAG: NAME},
    )
