"""Event windows, and what each instrument did before and after them."""

from collections.abc import Iterator
from datetime import date, timedelta

import dagster as dg

from depthstore.assets.step import MONTHS, LakeResource, Stage, Step, month_of, schema_metadata
from depthstore.features.events import measures, windows
from depthstore.features.events.inputs import WindowInputs
from depthstore.ingest.days import derivations
from depthstore.lake import Lake, Table
from depthstore.market.verdicts import Verdicts
from depthstore.quality.judge import judge
from depthstore.times import Month

ALL_IMPORTANCES = "calendar_lists_all_importances"
_WINDOW_TABLES = (windows.EVENT_WINDOWS, windows.EVENT_CONTROLS, windows.EVENT_MATCHING)
_NEIGHBOURS = dg.TimeWindowPartitionMapping(
    start_offset=-1, end_offset=1, allow_nonexistent_upstream_partitions=True
)


def asset_name(table: Table) -> str:
    return table.name.rpartition(".")[2]


def specs(tables: tuple[Table, ...], group: str, deps: list, monthly: bool = True) -> list[dg.AssetSpec]:
    """Of tables that are written together."""
    return [
        dg.AssetSpec(
            asset_name(table),
            deps=deps,
            description=table.description,
            group_name=group,
            metadata=schema_metadata(table),
            partitions_def=MONTHS if monthly else None,
        )
        for table in tables
    ]


def results(
    context: dg.AssetExecutionContext, lake: Lake, tables: tuple[Table, ...], month: Month | None = None
) -> Iterator[dg.MaterializeResult]:
    """For tables that have no partitions, or whose last key is a month."""
    for table in tables:
        if dg.AssetKey(asset_name(table)) in context.selected_asset_keys:
            files = lake.files(table.name)
            counts = {"dagster/row_count": sum(stored.rows for stored in files.values())}
            if month is not None:
                counts["dagster/partition_row_count"] = sum(
                    stored.rows for key, stored in files.items() if key[-1] == str(month)
                )
            yield dg.MaterializeResult(asset_key=asset_name(table), metadata=counts)


def ensure_market(lake: Lake, first: date, last: date) -> None:
    """Build and judge the days that windows from `first` to `last` can reach, as a backfill may not have yet."""
    day = timedelta(days=1)
    derivations.update(lake, lambda table, each: first - day <= each.date <= last + day)
    judge(lake, [each for each in Verdicts(lake).days() if first - day <= each.date <= last + day])


@dg.multi_asset(
    specs=specs(_WINDOW_TABLES, "events", ["calendar"], monthly=False),
    check_specs=[dg.AssetCheckSpec(ALL_IMPORTANCES, asset=windows.EVENT_WINDOWS.name)],
    can_subset=True,
)
def event_windows(
    context: dg.AssetExecutionContext, lake: LakeResource
) -> Iterator[dg.MaterializeResult | dg.AssetCheckResult]:
    opened = lake.open()
    windows.update_windows(opened)
    yield from results(context, opened, _WINDOW_TABLES)
    if context.selected_asset_check_keys:
        warnings = windows.matching_warnings(opened)
        yield dg.AssetCheckResult(
            passed=not warnings, severity=dg.AssetCheckSeverity.WARN, description=" ".join(warnings)
        )


@dg.multi_asset(
    specs=specs(
        measures.TABLES,
        "events",
        [
            windows.EVENT_WINDOWS.name,
            *(dg.AssetDep(name, partition_mapping=_NEIGHBOURS) for name in ("books", "trades", "held_back")),
        ],
    ),
    can_subset=True,
)
def event_measures(context: dg.AssetExecutionContext, lake: LakeResource) -> Iterator[dg.MaterializeResult]:
    opened, month = lake.open(), month_of(context)
    ensure_market(opened, month.first, month.last)
    measures.update_measures(opened, lambda each: each == month)
    yield from results(context, opened, measures.TABLES, month)


def steps(lake: Lake) -> list[Step]:
    return [
        Step(
            event_windows,
            Stage.WINDOWS,
            lambda lake: [] if windows.windows_are_current(lake) else [Month(1, 1)],
        ),
        Step(
            event_measures,
            Stage.WINDOWS,
            lambda lake: {Month.parse(key.month) for key in measures.stale_measures(WindowInputs(lake))},
        ),
    ]
