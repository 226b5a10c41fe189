"""An asset for each view, built-in or a user's, with the leakage audit as its check."""

from collections.abc import Iterator

import dagster as dg

from depthstore.assets.step import MONTHS, LakeResource, Stage, Step, month_of, row_counts, schema_metadata
from depthstore.errors import DepthstoreError
from depthstore.feature_store.audit.audit import Audited, audit_days
from depthstore.feature_store.build.derivation import materialize
from depthstore.feature_store.build.plan import ViewPlan
from depthstore.feature_store.registry.declared import declared_views
from depthstore.feature_store.registry.tables import leaks
from depthstore.feature_store.registry.versions import Versions
from depthstore.feature_store.schedule import Schedule, between
from depthstore.features.view import View
from depthstore.ingest.days import derivations
from depthstore.lake import Lake
from depthstore.quality.judge import judge
from depthstore.times import Month

AUDIT = "sees_no_future"
_ASSET_OF = {"trade_coverage": "trades", "calendar_coverage": "calendar"}


def steps(lake: Lake) -> list[Step]:
    schedule = Schedule(declared_views(lake))
    versions: dict[str, list[View]] = {}
    for view in sorted(schedule.views.values(), key=lambda view: view.definition.version):
        versions.setdefault(view.definition.name, []).append(view)
    return [_step(schedule, name, views) for name, views in versions.items()]


def _step(schedule: Schedule, name: str, versions: list[View]) -> Step:
    newest = versions[-1].definition
    audit = (
        "With later inputs cut off or perturbed, and with other partition boundaries, its rows are the same."
    )

    @dg.asset(
        name=name,
        description=newest.description or None,
        group_name="labels" if newest.is_label else "features",
        partitions_def=MONTHS,
        deps=_dependencies(schedule, name, versions),
        code_version=",".join(str(view.definition.version) for view in versions),
        check_specs=[dg.AssetCheckSpec(AUDIT, asset=name, description=audit, partitions_def=MONTHS)],
    )
    def asset(
        context: dg.AssetExecutionContext, lake: LakeResource
    ) -> Iterator[dg.MaterializeResult | dg.AssetCheckResult]:
        month, problems, audits, built = month_of(context), [], [], 0
        wanted = between(month.first, month.last)
        for view in versions:
            plan = _ready(schedule, lake.address, view, month)
            try:
                built += len(materialize(plan, view, schedule.views, wanted))
                audits.append(audit_days(plan, view, wanted))
            except DepthstoreError as error:
                problems.append(str(error))
                if leak := leaks(plan.lake).get(view.definition.table_name):
                    audits.append(Audited(str(view), leak["problem"], []))
        failed = [each.problem for each in audits if each.problem]
        if audits:
            days = [f"{each.view} on {day}" for each in audits for day in each.days]
            yield dg.AssetCheckResult(passed=not failed, metadata={"audited": days, "problems": failed})
        if problems or failed:
            raise DepthstoreError("\n  ".join(dict.fromkeys([*problems, *failed])))
        table = Versions(plan.lake).table(newest)
        yield dg.MaterializeResult(
            metadata=schema_metadata(table) | row_counts(plan.lake, table, month) | {"days_built": built}
        )

    def pending(lake: Lake) -> set[Month]:
        return {month for view in versions for month in schedule.pending(lake.address, view)}

    return Step(asset, Stage.FEATURES, pending)


def _ready(schedule: Schedule, address: str, view: View, month: Month) -> ViewPlan:
    """Build and judge the market days in the month's reach, as its neighbours may not have run yet."""
    plan, in_reach = schedule.plan(address), between(*schedule.reach(view, month))
    if not schedule.market_is_built:
        stale = derivations.stale_days(plan.lake)
        schedule.market_is_built = not stale
        if any(in_reach(day) for _, day in stale):
            derivations.update(Lake(address), lambda table, day: in_reach(day))
            plan = schedule.plan(address)
    if unjudged := plan.verdicts.unjudged(filter(in_reach, plan.verdicts.days())):
        judge(Lake(address), unjudged)
        plan = schedule.plan(address)
    return plan


def _dependencies(schedule: Schedule, name: str, versions: list[View]) -> list[dg.AssetDep]:
    # February is the shortest month, so no month's reach crosses more months than that of its neighbours.
    before, after = Month(2023, 3), Month(2023, 1)
    first = Month.of(min(schedule.reach(view, before)[0] for view in versions))
    last = Month.of(max(schedule.reach(view, after)[1] for view in versions))
    mapping = dg.TimeWindowPartitionMapping(
        start_offset=(first.year - before.year) * 12 + first.month - before.month,
        end_offset=(last.year - after.year) * 12 + last.month - after.month,
        allow_nonexistent_upstream_partitions=True,
    )
    inputs = (each.partition("@")[0] for view in versions for each in view.definition.inputs)
    keys = sorted({"held_back", *(_ASSET_OF.get(each, each) for each in inputs)} - {name})
    return [dg.AssetDep(key, partition_mapping=None if key == "calendar" else mapping) for key in keys]
