"""The two sensors of a lake: one rebuilds when source files change, and one reports the lake's state to Dagster."""

import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import dagster as dg

from depthstore.assets.mirror import UNFINISHED, mirror, set_months
from depthstore.assets.mount import Mount
from depthstore.ingest.pipeline import changed_files
from depthstore.ingest.sources.growth import is_recording
from depthstore.ingest.sources.refusals import file_state, refusals
from depthstore.ingest.sources.registry import SOURCES
from depthstore.lake import Lake, fingerprint
from depthstore.lake.catalog import write_catalog
from depthstore.lake.hold import release
from depthstore.lake.workers import BuildSettings
from depthstore.operations.settings_check import missing_sources
from depthstore.operations.states import month_states, months_in
from depthstore.orchestration.agenda import Agenda

_MIRROR_SECONDS = 30
"""Dagster stops a tick after a minute."""


def mirror_sensor(mount: Mount) -> dg.SensorDefinition:
    @dg.sensor(
        name=mount.name("lake_state"),
        minimum_interval_seconds=5,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Reports what commands have built, and what has gone stale. It starts no run."""
        lake, instance = Lake(mount.address), context.instance
        last_event = instance.event_log_storage.get_maximum_record_id()
        changed = changed_files(lake)
        files, refused = [file_state(lake, path) for path in changed], list(refusals(lake, changed))
        seen = fingerprint(lake.state(), files, refused, missing_sources(lake), last_event, mount.graph.order)
        if seen == context.cursor or mirror(mount, lake, instance, seconds=_MIRROR_SECONDS):
            return dg.SensorResult(skip_reason="Dagster agrees with the lake.", cursor=seen)
        return dg.SensorResult(skip_reason="There is more to report.")

    return sensor


def source_sensor(mount: Mount, job: Any) -> dg.SensorDefinition:
    @dg.sensor(
        name=mount.name("source_files"),
        job=job,
        minimum_interval_seconds=10,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Reads new and changed source files, and rebuilds the months that they affect."""
        instance = context.instance
        backfills = [
            each
            for each in instance.get_backfills(limit=100)
            if mount.keys.keys() & (each.asset_selection or ())
        ]
        if mount.runs(instance, *UNFINISHED) or any(
            each.status.name in ("REQUESTED", "CANCELING") for each in backfills
        ):
            return dg.SensorResult(skip_reason="Waiting for the runs that are under way.")
        lake, agenda = Lake(mount.address), Agenda.model_validate_json(context.cursor or "{}")
        cancelled = _last_cancelled(mount, instance, backfills)
        # Finish pending work before reading new files, or a steady flow of them would starve the later waves.
        requests = _next_wave(mount, lake, instance, agenda, cancelled)
        if not requests and release(lake.storage):
            write_catalog(lake)
        if not requests and (files := _due_files(lake, agenda)):
            chosen = {"only": list(map(str, files)), "hold_readers": True}
            config = {"ops": {mount.name(SOURCES.name): {"config": chosen}}}
            requests = [dg.RunRequest(asset_selection=[mount.key(SOURCES.name)], run_config=config)]
        growing = len(agenda.waiting_since)
        idle = f"Waiting for {growing} files to stop changing." if growing else "No file has changed."
        return dg.SensorResult(requests, None if requests else idle, agenda.model_dump_json())

    return sensor


def _last_cancelled(mount: Mount, instance: dg.DagsterInstance, backfills: list[Any]) -> list[str]:
    """The ids of the last cancelled run and backfill. A run that only reads source files does not count."""
    runs = mount.runs(instance, dg.DagsterRunStatus.CANCELED)
    run_ids = [run.run_id for run in runs if mount.keys_of(run) != {mount.key(SOURCES.name)}]
    return run_ids[:1] + [each.backfill_id for each in backfills if each.status.name == "CANCELED"][:1]


def _next_wave(
    mount: Mount, lake: Lake, instance: dg.DagsterInstance, agenda: Agenda, cancelled: list[str]
) -> list[dg.RunRequest]:
    """Request the next wave of work, as one run for each month."""
    seen = fingerprint(lake.state(), cancelled)
    if seen == agenda.idle_at:
        return []
    states = month_states(mount.graph, lake)
    set_months(mount, instance, months_in(states))
    assets: dict[str | None, set[dg.AssetKey]] = defaultdict(set)
    for derivation, month in agenda.next_wave(mount.graph, lake, states, cancelled):
        assets[str(month) if month else None].update(map(mount.key, derivation.assets))
    agenda.idle_at = "" if assets else seen
    return [
        dg.RunRequest(asset_selection=sorted(assets[month]), partition_key=month)
        for month in sorted(assets, key=str)
    ]


def _due_files(lake: Lake, agenda: Agenda) -> list[Path]:
    """The changed files that have been quiet for `quiet_seconds`, and recordings that grew for `growing_seconds`.

    Refused files are left out. Requesting a file restarts its wait, so it is requested again if its run is terminated.
    """
    now, settings = time.time(), lake.settings.section("build", BuildSettings)
    changed, chosen = changed_files(lake), []
    refused, same_since, changed_since = refusals(lake, changed), agenda.waiting_since, agenda.changed_since
    agenda.waiting_since, agenda.changed_since = {}, {}
    for path in (each for each in changed if each not in refused):
        state, name = file_state(lake, path), str(path)
        is_quiet = state in same_since and now - same_since[state] >= settings.quiet_seconds
        has_grown = name in changed_since and now - changed_since[name] >= settings.growing_seconds
        if is_quiet or (has_grown and is_recording(lake, path)):
            chosen.append(path)
        else:
            agenda.waiting_since[state] = same_since.get(state, now)
            agenda.changed_since[name] = changed_since.get(name, now)
    return chosen
