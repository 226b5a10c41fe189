"""Rows of results: what the checks of market data and the expectations on views have in common."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.lake import Day, Lake, Table
from depthstore.lake.derivation import Made
from depthstore.lake.period import Period
from depthstore.market.verdicts import ERROR
from depthstore.times import Month, from_micros

Row = dict[str, Any]
Judged = Mapping[Day, Made | DepthstoreError]
"""Each day's tables, or the reason why it cannot be judged."""


def holds_back(result: Row) -> bool:
    return result["severity"] == ERROR and not (result["passed"] or result["accepted"])


def first_seen(first_at: int | None) -> str:
    return "" if first_at is None else f", first at {from_micros(first_at):%Y-%m-%dT%H:%M:%S.%f}Z"


def as_tables(results: list[Row], every: Table, held_back: Table) -> list[tuple[Table, pa.Table]]:
    """A day's results, and then those that hold it back."""
    tables = (every, results), (held_back, list(filter(holds_back, results)))
    return [(table, pa.Table.from_pylist(rows, table.schema)) for table, rows in tables]


def day_of_result(result: Row) -> Day:
    return Day(*(result[key] for key in Day._fields))


def results_in(lake: Lake, table: Table, month: Month | None) -> pl.LazyFrame:
    return lake.scan(table, filter(Period.of(month, month), lake.files(table.name)))


def failures_in(lake: Lake, table: Table, month: Month | None) -> list[Row]:
    """Errors come first."""
    failed = results_in(lake, table, month).filter(~pl.col("passed")).collect()
    return failed.sort("severity", maintain_order=True).to_dicts()


def in_batches(days: Sequence[Day], judge: Callable[[Sequence[Day]], Judged]) -> Callable[[Day], Made]:
    """A derivation's `make`. `judge` gets the days that are left, and judges as many of the first as it likes.

    Great Expectations takes about as long for hundreds of days as for one.
    """
    judged: dict[Day, Made | DepthstoreError] = {}

    def make(day: Day) -> Made:
        if day not in judged:
            left = days[days.index(day) :]
            try:
                judged.update(judge(left))
            except DepthstoreError as error:  # A mistake in the settings, which every day would meet again.
                judged.update(dict.fromkeys(left, error))
        if isinstance(made := judged.pop(day), DepthstoreError):
            raise made
        return made

    return make
