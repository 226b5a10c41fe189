"""The verdicts on each month's books and trades, with a check for each suite."""

from collections.abc import Iterator
from datetime import timedelta

import dagster as dg
import polars as pl

from depthstore.assets.step import MONTHS, LakeResource, Stage, Step, month_of, row_counts, schema_metadata
from depthstore.lake import Lake
from depthstore.market.thresholds import QualitySettings
from depthstore.market.verdicts import HELD_BACK, Verdicts
from depthstore.quality.judge import judge
from depthstore.quality.results import QUALITY_RESULTS, TABLES, pending_days
from depthstore.quality.suites import ERROR, suites
from depthstore.times import Month

_SUITES = suites(QualitySettings())
_LISTED = ("venue", "symbol", "date", "check_name", "severity", "accepted", "detail")
_MOST_LISTED = 200


@dg.multi_asset(
    specs=[
        dg.AssetSpec(
            table.name,
            deps=["books", "book_updates", "gaps", "trades"],
            description=table.description,
            group_name="quality",
            metadata=schema_metadata(table),
            partitions_def=MONTHS,
        )
        for table in TABLES
    ],
    check_specs=[
        dg.AssetCheckSpec(
            name,
            asset=QUALITY_RESULTS.name,
            description=f"The Great Expectations suite of {', '.join(check.name for check in checks)}.",
            blocking=False,
            partitions_def=MONTHS,
        )
        for name, checks in _SUITES.items()
    ],
    can_subset=True,
)
def quality(
    context: dg.AssetExecutionContext, lake: LakeResource
) -> Iterator[dg.MaterializeResult | dg.AssetCheckResult]:
    opened, month = lake.open(), month_of(context)
    # A month's first snapshot can speak of the last day of the month before.
    first, known = month.first - timedelta(days=1), {*Verdicts(opened).days(), *pending_days(opened)}
    days = sorted(day for day in known if first <= day.date <= month.last)
    judged = judge(opened, days, context.log.info)
    for table in TABLES:
        if dg.AssetKey(table.name) in context.selected_asset_keys:
            metadata = row_counts(opened, table, month) | {"days_judged": len(judged)}
            yield dg.MaterializeResult(asset_key=table.name, metadata=metadata)
    results = opened.scan(QUALITY_RESULTS, [day for day in days if day.date > first]).collect()
    for key in sorted(context.selected_asset_check_keys):
        yield _check_result(key, results.filter(suite=key.name))


def _check_result(key: dg.AssetCheckKey, results: pl.DataFrame) -> dg.AssetCheckResult:
    failed = results.filter(~pl.col("passed")).sort("severity", maintain_order=True)
    held = failed.filter(severity=ERROR, accepted=False).n_unique(HELD_BACK.partition_by)
    listed = failed.head(_MOST_LISTED).select(pl.col(_LISTED).cast(pl.String)).to_dicts()
    schema = dg.TableSchema([dg.TableColumn(name) for name in _LISTED])
    return dg.AssetCheckResult(
        asset_key=key.asset_key,
        check_name=key.name,
        passed=failed.is_empty(),
        severity=dg.AssetCheckSeverity.ERROR if held else dg.AssetCheckSeverity.WARN,
        metadata={
            "results": results.height,
            "failed": failed.height,
            "days_held_back": held,
            "offending_rows": dg.MetadataValue.table([dg.TableRecord(row) for row in listed], schema),
        },
    )


def steps(lake: Lake) -> list[Step]:
    return [Step(quality, Stage.QUALITY, lambda lake: {Month.of(day.date) for day in pending_days(lake)})]
