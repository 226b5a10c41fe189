"""The liquidity-state study: a fold for each month, its shuffle nulls, and the scores of all folds."""

import sys
from collections.abc import Iterator

import dagster as dg

from depthstore.assets.events import asset_name, ensure_market, results, specs
from depthstore.assets.step import FIRST_MONTH, LakeResource, Stage, Step, month_of
from depthstore.features.events.measures import OUTCOMES, SUMMARIES
from depthstore.lake import Lake
from depthstore.models.liquidity import study, tables
from depthstore.models.liquidity.provenance import FoldPlan, months_of
from depthstore.times import Month

_UP_TO_THIS_MONTH = dg.TimeWindowPartitionMapping(
    start_offset=-1200, allow_nonexistent_upstream_partitions=True
)
_MEASURES = [
    dg.AssetDep(asset_name(table), partition_mapping=_UP_TO_THIS_MONTH) for table in (SUMMARIES, OUTCOMES)
]


@dg.multi_asset(specs=specs(tables.FOLD_TABLES, "liquidity", _MEASURES), can_subset=True)
def liquidity_folds(context: dg.AssetExecutionContext, lake: LakeResource) -> Iterator[dg.MaterializeResult]:
    opened, month = lake.open(), month_of(context)
    ensure_market(opened, FIRST_MONTH.first, month.last)
    study.update_folds(opened, month)
    yield from results(context, opened, tables.FOLD_TABLES, month)


@dg.multi_asset(specs=specs((tables.NULLS,), "liquidity", [tables.FOLDS.name]))
def liquidity_nulls(context: dg.AssetExecutionContext, lake: LakeResource) -> Iterator[dg.MaterializeResult]:
    def progress(line: str) -> None:
        # A month can take minutes, and `build` shows none of Dagster's log.
        context.log.info(line)
        print(line, file=sys.stderr, flush=True)

    opened, month = lake.open(), month_of(context)
    study.update_nulls(opened, month, progress)
    yield from results(context, opened, (tables.NULLS,), month)


@dg.multi_asset(
    specs=specs(
        tables.SCORE_TABLES, "liquidity", [tables.PREDICTIONS.name, tables.NULLS.name], monthly=False
    ),
    can_subset=True,
)
def liquidity_scores(context: dg.AssetExecutionContext, lake: LakeResource) -> Iterator[dg.MaterializeResult]:
    opened = lake.open()
    study.update_scores(opened)
    yield from results(context, opened, tables.SCORE_TABLES)


def _pending_folds(lake: Lake) -> set[Month]:
    plan = FoldPlan(lake)
    return months_of(
        [*plan.stale_folds(), *(key for table in tables.FOLD_TABLES for key in plan.obsolete(table.name))]
    )


def _pending_nulls(lake: Lake) -> set[Month]:
    plan = FoldPlan(lake)
    return months_of([*plan.stale_nulls(), *plan.obsolete(tables.NULLS.name)])


def steps(lake: Lake) -> list[Step]:
    return [
        Step(liquidity_folds, Stage.MODELS, _pending_folds),
        Step(liquidity_nulls, Stage.MODELS, _pending_nulls),
        Step(
            liquidity_scores,
            Stage.SCORES,
            lambda lake: [] if FoldPlan(lake).scores_are_current() else [Month(1, 1)],
        ),
    ]
