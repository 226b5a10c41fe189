"""Reporting to Dagster whatever the lake has that Dagster's record lacks, by whichever route it was built."""

import time
from collections.abc import Collection, Sequence
from typing import get_args

import dagster as dg

from depthstore.assets.mount import AssetStep, Mount
from depthstore.assets.reports import DIGEST, Report, Reports, month_of_run
from depthstore.lake import Lake
from depthstore.operations.states import State, month_states, months_in
from depthstore.times import Month

UNFINISHED = [
    dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")
]
# A check counts only if it names the materialization that it ran on. Dagster exports the field, but not its type.
_Target = get_args(dg.AssetCheckEvaluation.__annotations__["target_materialization_data"])[0]


def mirror(
    mount: Mount,
    lake: Lake,
    instance: dg.DagsterInstance,
    own_run: str | None = None,
    seconds: float = float("inf"),
) -> bool:
    """False if there is more to report after so many seconds. A month that another run has is left to that run."""
    deadline = time.monotonic() + seconds
    # Runs first: what a run commits after this has read the lake is then never reported as older than it is.
    busy = {month_of_run(run) for run in mount.runs(instance, *UNFINISHED) if run.run_id != own_run}
    reports = Reports(mount, lake := lake.latest(), month_states(mount.graph, lake), instance)
    set_months(mount, instance, months_in(reports.states))
    sources = reports.of_sources()
    if _reported(instance, sources.key, False).get(None) != sources.tags[DIGEST]:
        _report(instance, [sources], reports.checks_of_sources(), None)
    for step in mount.steps:
        reported = [_reported(instance, mount.key(name), step.main.monthly) for name in step.main.assets]
        for month in reports.states[step.main]:
            partition = month and str(month)
            if partition in busy:
                continue
            if reports.state(step, month) == State.UNBUILT and not any(
                partition in each for each in reported
            ):
                _report_refusal(instance, reports, step, month)
            elif {each.get(partition) for each in reported} != {reports.digest(step, month)}:
                _report(
                    instance, reports.of_step(step, month), reports.checks_of_step(step, month), partition
                )
            if time.monotonic() > deadline:
                return False
    return True


def set_months(mount: Mount, instance: dg.DagsterInstance, months: Collection[Month]) -> None:
    """Dagster keeps partitions in the order in which they were added, and a range of them goes by that order."""
    name, wanted = str(mount.months.name), list(map(str, months))
    present = instance.get_dynamic_partitions(name)
    kept = [each for each in present if each in wanted]
    in_place = next((i for i, each in enumerate(kept) if each != wanted[i]), len(kept))
    for each in set(present) - set(wanted[:in_place]):
        instance.delete_dynamic_partition(name, each)
    if wanted[in_place:]:
        instance.add_dynamic_partitions(name, wanted[in_place:])


def _reported(instance: dg.DagsterInstance, key: dg.AssetKey, monthly: bool) -> dict[str | None, str | None]:
    """The digest of the last report of each partition that has been materialized."""
    found: dict[str | None, str | None] = {}
    left = instance.get_materialized_partitions(key) if monthly else set()
    while left or not (monthly or found):
        asked = dg.AssetRecordsFilter(key, asset_partitions=sorted(left) or None)
        records = instance.fetch_materializations(asked, limit=len(left) or 1).records
        if not records:
            break
        for record in reversed(records):
            found[record.partition_key if monthly else None] = (record.event_log_entry.tags or {}).get(DIGEST)
        left = left - found.keys()
    return found


def _report_refusal(
    instance: dg.DagsterInstance, reports: Reports, step: AssetStep, month: Month | None
) -> None:
    """A view that failed its audit before its first commit has no rows, and its check must still say why."""
    if not step.main.checks:
        return
    keys = [dg.AssetCheckKey(reports.mount.key(spec.table), spec.name) for spec in step.main.checks]
    shown = instance.event_log_storage.get_asset_check_partition_info(keys, partition_keys=[str(month)])
    failing = any(each.latest_execution_status.name == "FAILED" for each in shown)
    if failing != any(each.problem(reports.lake) for each in step.derivations):
        _report(instance, [], reports.checks_of_step(step, month), month and str(month))


def _report(
    instance: dg.DagsterInstance,
    reports: Sequence[Report],
    checks: Sequence[dg.AssetCheckResult],
    partition: str | None,
) -> None:
    for each in reports:
        event = dg.AssetMaterialization(each.key, metadata=each.metadata, partition=partition, tags=each.tags)
        instance.report_runless_asset_event(event)
    for check in checks:
        assert check.asset_key and check.check_name
        asked = dg.AssetRecordsFilter(check.asset_key, asset_partitions=[partition] if partition else None)
        records = instance.fetch_materializations(asked, limit=1).records
        targets = (_Target(storage_id=each.storage_id, run_id=each.run_id, timestamp=each.timestamp) for each in records)
        instance.report_runless_asset_event(
            dg.AssetCheckEvaluation(
                check.asset_key,
                check.check_name,
                check.passed,
                metadata=check.metadata,
                target_materialization_data=next(targets, None),
                severity=check.severity,
                blocking=False,
                partition=partition,
            )
        )
