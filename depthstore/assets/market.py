"""Source files, and the market tables that are read from them."""

from collections.abc import Iterator
from pathlib import Path

import dagster as dg
from filelock import FileLock
from pydantic import Field

from depthstore.assets.step import MONTHS, LakeResource, Stage, Step, month_of, row_counts, schema_metadata
from depthstore.ingest import pipeline
from depthstore.ingest.days import derivations
from depthstore.ingest.sources.registry import SOURCES, registered
from depthstore.lake import Lake, Table
from depthstore.market import schemas
from depthstore.times import Month

READABLE = "every_file_is_readable"


class Files(dg.Config):
    only: list[str] | None = Field(None, description="The files to read. By default, all that have changed.")


@dg.asset(
    group_name="sources",
    metadata=schema_metadata(SOURCES),
    check_specs=[dg.AssetCheckSpec(READABLE, asset="sources")],
)
def sources(context: dg.AssetExecutionContext, config: Files, lake: LakeResource) -> dg.MaterializeResult:
    """Each vendor file in the source folders, with its format, its hash and the days that it covers."""
    opened, only = lake.open(), None if config.only is None else map(Path, config.only)
    with FileLock(opened.storage.workspace / "sources.lock"):
        outcome = pipeline.register_changes(opened, context.log.info, only)
    refused = dg.MetadataValue.json([str(error) for error in outcome.failed])
    return dg.MaterializeResult(
        metadata={"dagster/row_count": len(registered(opened)), "files_read": len(outcome.read)},
        check_results=[dg.AssetCheckResult(passed=not outcome.failed, metadata={"refused": refused})],
    )


@dg.asset(deps=[sources], group_name="market", metadata=schema_metadata(schemas.CALENDAR))
def calendar(lake: LakeResource) -> dg.MaterializeResult:
    """One row for each scheduled release, from all calendar files."""
    opened = lake.open()
    pipeline.update_calendar(opened)
    return dg.MaterializeResult(
        metadata={"dagster/row_count": sum(each.rows for each in opened.files("calendar").values())}
    )


def _market_step(main: Table, *beside: Table) -> Step:
    """Tables that one pass over a month's sources writes together."""
    tables = (main, *beside)
    specs = [
        dg.AssetSpec(
            table.name,
            deps=[sources],
            description=table.description,
            group_name="market",
            metadata=schema_metadata(table),
            partitions_def=MONTHS,
        )
        for table in tables
    ]

    @dg.multi_asset(name=main.name, specs=specs, can_subset=True)
    def asset(context: dg.AssetExecutionContext, lake: LakeResource) -> Iterator[dg.MaterializeResult]:
        opened, month = lake.open(), month_of(context)
        built = derivations.update(
            opened, lambda name, day: name == main.name and Month.of(day.date) == month
        )
        for table in tables:
            if dg.AssetKey(table.name) in context.selected_asset_keys:
                metadata = row_counts(opened, table, month) | {"days_built": len(built)}
                yield dg.MaterializeResult(asset_key=table.name, metadata=metadata)

    return Step(
        asset,
        Stage.MARKET,
        lambda lake: {Month.of(day.date) for _, day in derivations.stale_days(lake, main.name)},
    )


def steps(lake: Lake) -> list[Step]:
    books = schemas.books_table(lake.settings.depth)
    return [
        Step(sources, Stage.SOURCES, lambda lake: [Month(1, 1)] if pipeline.changed_files(lake) else []),
        Step(
            calendar, Stage.MARKET, lambda lake: [] if pipeline.calendar_is_current(lake) else [Month(1, 1)]
        ),
        _market_step(books, schemas.BOOK_UPDATES, schemas.GAPS),
        _market_step(schemas.TRADES),
    ]
