"""Build a Dagster asset from each derivation, and the root asset `sources`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import dagster as dg
from pydantic import Field

from depthstore.assets.mirror import set_months
from depthstore.assets.mount import AssetStep, Mount
from depthstore.assets.reports import SOURCE_CHECKS, Reports, column_schema
from depthstore.assets.run import RunLake
from depthstore.ingest.pipeline import register_changes
from depthstore.ingest.sources.growth import only_adds_later_rows
from depthstore.ingest.sources.registry import SOURCES
from depthstore.lake import Derivation, Lake
from depthstore.lake.derivation import CheckSpec
from depthstore.lake.hold import hold
from depthstore.lake.period import Period
from depthstore.operations.states import month_states, months_in, period_of
from depthstore.times import Month

Results = Iterator[dg.MaterializeResult | dg.AssetCheckResult]


class Files(dg.Config):
    only: list[str] | None = Field(None, description="The files to read. By default, all that have changed.")
    hold_readers: bool = Field(
        False,
        description="If recordings only grew, reads get the state before until the sensor has built them.",
    )


def sources_asset(mount: Mount) -> dg.AssetsDefinition:
    spec = dg.AssetSpec(
        mount.key(SOURCES.name),
        description="Each vendor file in the source folders, with its format, its hash and the days that it covers.",
        group_name=mount.name("sources"),
        metadata=column_schema(SOURCES),
    )

    @dg.multi_asset(
        name=mount.name(SOURCES.name),
        specs=[spec],
        check_specs=_check_specs(mount, SOURCE_CHECKS, monthly=False),
        required_resource_keys={mount.name("lake")},
        can_subset=True,
    )
    def sources(context: dg.AssetExecutionContext, config: Files) -> Results:
        run: RunLake = getattr(context.resources, mount.name("lake"))
        if context.selected_asset_keys:
            before, only = run.latest(), None if config.only is None else map(Path, config.only)
            read = register_changes(before, context.log.info, only).read
            if config.hold_readers and read and only_adds_later_rows(before, read):
                hold(before.storage, before.versions, run.latest().versions, before.settings.content)
        reports = Reports(mount, lake := run.latest(), month_states(mount.graph, lake), context.instance)
        set_months(mount, context.instance, months_in(reports.states))
        yield from _selected(context, [reports.of_sources()], reports.checks_of_sources())

    return sources


def derived_asset(mount: Mount, step: AssetStep) -> dg.AssetsDefinition:
    """Each month depends on the same month of its parents, so a backfill runs just the months that were chosen.

    A run builds any neighbouring days that it needs, and reports them when it ends.
    """
    specs = [
        dg.AssetSpec(
            mount.key(table.name),
            deps=list(map(mount.key, step.parents)),
            description=table.description or None,
            group_name=mount.name(step.main.group),
            metadata=column_schema(table),
            partitions_def=mount.months if step.main.monthly else None,
        )
        for table in step.main.tables
    ]

    @dg.multi_asset(
        name=mount.name(step.main.name.partition("@")[0].replace(".", "_")),
        specs=specs,
        check_specs=_check_specs(mount, step.main.checks, step.main.monthly),
        required_resource_keys={mount.name("lake")},
        can_subset=True,
    )
    def asset(context: dg.AssetExecutionContext) -> Results:
        run: RunLake = getattr(context.resources, mount.name("lake"))
        month = Month.parse(context.partition_key) if step.main.monthly else None
        needs = _needs(mount, step.derivations, run.latest(), month)
        problems = run.build(needs, context.log) if context.selected_asset_keys else {}
        failed = [problem for each in step.derivations for problem in problems.get(each, ())]
        # The report needs the state of every version of each parent, even those that this step does not read.
        parents = [each for each in mount.graph.order if set(each.assets) & set(step.parents)]
        described = _needs(mount, [*step.derivations, *parents], lake := run.latest(), month)
        states = month_states(mount.graph, lake, described, month)
        reports = Reports(mount, lake, states, context.instance)
        materialized = [] if failed else reports.of_step(step, month)
        yield from _selected(context, materialized, reports.checks_of_step(step, month))
        if failed:
            raise dg.Failure("\n".join(failed), allow_retries=False)

    return asset


def _needs(
    mount: Mount, chosen: Sequence[Derivation], lake: Lake, month: Month | None
) -> dict[Derivation, Period]:
    """An asset without months, such as the scores, reads the months that are built and builds none."""
    needs = mount.graph.needs(chosen, period_of(lake, month))
    return {each: period for each, period in needs.items() if month or not each.monthly}


def _check_specs(mount: Mount, checks: Sequence[CheckSpec], monthly: bool) -> list[dg.AssetCheckSpec]:
    """No check is blocking: Dagster would skip the whole month downstream, and the lake holds back only the bad day."""
    return [
        dg.AssetCheckSpec(
            each.name,
            asset=mount.key(each.table),
            description=each.description,
            partitions_def=mount.months if monthly else None,
        )
        for each in checks
    ]


def _selected(
    context: dg.AssetExecutionContext,
    events: list[dg.AssetMaterialization],
    checks: list[dg.AssetCheckResult],
) -> Results:
    for each in events:
        if each.asset_key in context.selected_asset_keys:
            version = dg.DataVersion((each.tags or {})["dagster/data_version"])
            yield dg.MaterializeResult(
                asset_key=each.asset_key, metadata=each.metadata, data_version=version, tags=each.tags
            )
    selected = {(key.asset_key, key.name) for key in context.selected_asset_check_keys}
    yield from (each for each in checks if (each.asset_key, each.check_name) in selected)
