"""The short-horizon direction study."""

from collections.abc import Iterator

import dagster as dg
from filelock import FileLock

from depthstore.assets.step import MONTHS, LakeResource, Stage, Step, month_of, schema_metadata
from depthstore.lake import Lake, Table
from depthstore.models.direction.plan import FitPlan
from depthstore.models.direction.tables import FITTED, NOTES, SCORED
from depthstore.times import Month

GROUP = "direction"


def _specs(tables: tuple[Table, ...], deps: list[str], months: bool) -> list[dg.AssetSpec]:
    return [
        dg.AssetSpec(
            table.name,
            deps=deps,
            description=table.description,
            group_name=GROUP,
            metadata=schema_metadata(table),
            partitions_def=MONTHS if months else None,
        )
        for table in tables
    ]


def _results(context: dg.AssetExecutionContext, lake: Lake, studies: int) -> Iterator[dg.MaterializeResult]:
    for key in sorted(context.selected_asset_keys):
        files = lake.files(key.to_user_string())
        metadata = {"dagster/row_count": sum(each.rows for each in files.values()), "studies_built": studies}
        if context.assets_def.partitions_def is not None:
            rows = (each.rows for (*_, month), each in files.items() if month == context.partition_key)
            metadata["dagster/partition_row_count"] = sum(rows)
        yield dg.MaterializeResult(asset_key=key, metadata=metadata)


@dg.multi_asset(specs=_specs(FITTED, ["books", "book_updates", "gaps", "held_back"], True), can_subset=True)
def direction_models(context: dg.AssetExecutionContext, lake: LakeResource) -> Iterator[dg.MaterializeResult]:
    """Each instrument's models, fitted and tested on the days of one month."""
    from depthstore.models.direction.study import fit_month

    opened = lake.open()
    yield from _results(context, opened, len(fit_month(opened, month_of(context), context.log.info)))


@dg.multi_asset(specs=_specs((*SCORED, NOTES), [table.name for table in FITTED], False), can_subset=True)
def direction_scores(context: dg.AssetExecutionContext, lake: LakeResource) -> Iterator[dg.MaterializeResult]:
    """Scores and markouts of each month that was fitted anew, and statements on those that could not be."""
    from depthstore.models.direction.scoring import score_lake

    opened = lake.open()
    with FileLock(opened.storage.workspace / "direction_scores.lock"):
        studies = score_lake(opened)
    yield from _results(context, opened, len(studies))


def steps(lake: Lake) -> list[Step]:
    return [
        Step(direction_models, Stage.MODELS, lambda lake: FitPlan(lake).months_to_fit()),
        Step(
            direction_scores,
            Stage.SCORES,
            lambda lake: [Month(1, 1)] if FitPlan(lake).needs_scoring() else [],
        ),
    ]
