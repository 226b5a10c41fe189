"""What all assets share: monthly partitions, the lake resource, and how `build` knows what is left to do."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

import dagster as dg

from depthstore.lake import Lake, Table
from depthstore.times import Month

FIRST_MONTH = Month(2017, 1)
MONTHS = dg.MonthlyPartitionsDefinition(start_date=str(FIRST_MONTH), fmt="%Y-%m", end_offset=1)


class LakeResource(dg.ConfigurableResource):
    """The lake that the assets read and write."""

    address: str

    def open(self) -> Lake:
        return Lake(self.address)


class Stage(IntEnum):
    """`build` finishes one stage for all months, several at once, before it starts the next."""

    SOURCES = 0
    MARKET = 1
    QUALITY = 2
    FEATURES = 3
    WINDOWS = 4
    MODELS = 5
    SCORES = 6


@dataclass(frozen=True)
class Step:
    """An asset, with the months in which it is missing or stale once the earlier stages are done.

    `pending` goes by provenance and reads no rows. For an asset with no partitions, any month means that it
    must run. Steps of one stage run in one process, in the order of their dependencies.
    """

    asset: dg.AssetsDefinition
    stage: Stage
    pending: Callable[[Lake], Iterable[Month]]
    checks: Sequence[dg.AssetChecksDefinition] = ()


def month_of(context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext) -> Month:
    return Month.parse(context.partition_key)


def schema_metadata(table: Table) -> dict[str, dg.TableSchema]:
    """An asset's `metadata`, which shows the table's columns in the UI."""
    columns = [dg.TableColumn(field.name, str(field.type)) for field in table.full_schema]
    return {"dagster/column_schema": dg.TableSchema(columns=columns)}


def row_counts(lake: Lake, table: Table, month: Month) -> dict[str, int]:
    """A materialization's `metadata`, for a table that is partitioned by instrument-day."""
    files = lake.files(table.name)
    rows = [stored.rows for day, stored in files.items() if Month.of(day.date) == month]
    return {
        "dagster/row_count": sum(stored.rows for stored in files.values()),
        "dagster/partition_row_count": sum(rows),
        "instrument_days": len(rows),
    }
