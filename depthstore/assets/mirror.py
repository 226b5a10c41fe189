"""Bring Dagster's event log up to date with the lake, whether a run or a command changed it."""

import time
from collections.abc import Collection, Iterator, Sequence

import dagster as dg

from depthstore.assets.mount import AssetStep, Mount
from depthstore.assets.reports import DIGEST, SOURCE_CHECKS, Reports, month_of_run
from depthstore.lake import Lake
from depthstore.lake.derivation import CheckSpec
from depthstore.operations.states import State, month_states, months_in
from depthstore.times import Month

UNFINISHED = [
    dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")
]
_NEVER = "never materialized"


def mirror(
    mount: Mount,
    lake: Lake,
    instance: dg.DagsterInstance,
    own_run: str | None = None,
    seconds: float = float("inf"),
) -> bool:
    """Report all that has changed, except months that another run is building. Return False if `seconds` run out."""
    deadline = time.monotonic() + seconds
    # List the runs before reading the lake, so that a finishing run's report is not replaced by an older state.
    busy = {month_of_run(run) for run in mount.runs(instance, *UNFINISHED) if run.run_id != own_run}
    reports = Reports(mount, lake := lake.latest(), month_states(mount.graph, lake), instance)
    set_months(mount, instance, months_in(reports.states))
    sources = reports.of_sources()
    reported = {key: _reported(instance, key, monthly) for key, monthly in mount.keys.items()}
    if reported[sources.asset_key].get(None) != (sources.tags or {})[DIGEST]:
        instance.report_runless_asset_event(sources)
    for month in (None, *reversed(months_in(reports.states))):
        if time.monotonic() > deadline:
            return False
        partition = str(month) if month else None
        steps = [step for step in mount.steps if month in reports.states[step.main] and partition not in busy]
        unbuilt = []
        for step in steps:
            digests = {reported[mount.key(name)].get(partition, _NEVER) for name in step.main.assets}
            if digests == {_NEVER} and reports.state(step, month) == State.UNBUILT:
                unbuilt.append(step)
            elif digests != {reports.digest(step, month)}:
                for event in reports.of_step(step, month):
                    instance.report_runless_asset_event(event)
        _run_checks(mount, instance, _checks_due(instance, reports, steps, unbuilt, month), partition)
    return True


def set_months(mount: Mount, instance: dg.DagsterInstance, months: Collection[Month]) -> None:
    """Set the partitions, in date order: Dagster keeps them in the order added, and resolves ranges by it."""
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


def _checks_due(
    instance: dg.DagsterInstance,
    reports: Reports,
    steps: Sequence[AssetStep],
    unbuilt: Sequence[AssetStep],
    month: Month | None,
) -> list[dg.AssetCheckResult]:
    """Evaluate the checks that have no result for their asset's latest materialization."""

    def keys(specs: Sequence[CheckSpec]) -> list[dg.AssetCheckKey]:
        return [dg.AssetCheckKey(reports.mount.key(spec.table), spec.name) for spec in specs]

    asked = keys([*(() if month else SOURCE_CHECKS), *(spec for step in steps for spec in step.main.checks)])
    found = (
        instance.event_log_storage.get_asset_check_partition_info(asked, None, month and [str(month)])
        if asked
        else []
    )
    shown = {each.check_key: each.latest_execution_status.name for each in found if each.is_current}
    with_result = {key for key, status in shown.items() if status in ("SUCCEEDED", "FAILED")}
    due = [] if month or with_result.issuperset(keys(SOURCE_CHECKS)) else reports.checks_of_sources()
    for step in steps:
        if step in unbuilt:
            # A view that failed its audit before its first commit has no rows, and its check must still say why.
            failing = "FAILED" in map(shown.get, keys(step.main.checks))
            is_due = failing != any(each.problem(reports.lake) for each in step.derivations)
        else:
            is_due = not with_result.issuperset(keys(step.main.checks))
        due += reports.checks_of_step(step, month) if is_due else []
    return due


def _run_checks(
    mount: Mount, instance: dg.DagsterInstance, results: Sequence[dg.AssetCheckResult], partition: str | None
) -> None:
    """Record the results in a short run: outside a run, Dagster accepts only one for each check and partition."""
    if not results:
        return
    months = mount.months if partition else None
    specs = [
        dg.AssetCheckSpec(str(each.check_name), asset=each.asset_key or "", partitions_def=months)
        for each in results
    ]

    @dg.multi_asset_check(specs=specs)
    def checks() -> Iterator[dg.AssetCheckResult]:
        yield from results

    assets = [dg.AssetSpec(key, partitions_def=months) for key in {spec.asset_key for spec in specs}]
    job = dg.define_asset_job(mount.name("report_checks"), dg.AssetSelection.all_asset_checks())
    dg.Definitions(assets, jobs=[job], asset_checks=[checks]).resolve_job_def(job.name).execute_in_process(
        run_config={"loggers": {"console": {"config": {"log_level": "ERROR"}}}},
        instance=instance,
        tags={"dagster/max_retries": "0", **({"dagster/partition": partition} if partition else {})},
    )
