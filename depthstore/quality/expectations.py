"""Run the suites with Great Expectations. Importing this takes seconds."""

from collections.abc import Mapping, Sequence
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations import expectations
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.datasource.fluent.interfaces import Batch

from depthstore.quality.suites import Check


def failures(
    rows: Sequence[Mapping[str, float | None]], suites: Mapping[str, Sequence[Check]]
) -> set[tuple[int, str]]:
    """The position and `Check.column` of each measure that fails its expectation. A row is an instrument-day."""
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(),
        analytics_enabled=False,
        progress_bars=ProgressBarsConfig(globally=False),
    )
    source = gx.get_context(config, mode="ephemeral").data_sources.add_pandas("depthstore")
    columns = [check.column for checks in suites.values() for check in checks]
    frame = pd.DataFrame(rows, columns=columns, dtype="float64")
    definition = source.add_dataframe_asset("measures").add_batch_definition_whole_dataframe("days")
    batch, failed = definition.get_batch({"dataframe": frame}), set()
    for name, checks in suites.items():
        # A null means that the check does not apply. A count of rows is never null, so an empty day still fails.
        applying = {check.column: check for check in checks if frame[check.column].notna().any()}
        # Judging a column's worst value costs a third of judging its rows, so rows are judged only if that fails.
        worst = _validate(batch, name, [_on_worst(check) for check in applying.values()])
        rows_of = [_on_rows(applying[column]) for column, result in worst.items() if not result.success]
        for column, result in _validate(batch, name, rows_of).items():
            if "unexpected_index_list" not in result.result:
                raise RuntimeError(f"Great Expectations could not judge {column}: {result.exception_info}")
            failed |= {(position, column) for position in result.result["unexpected_index_list"]}
    return failed


def _validate(batch: Batch, name: str, wanted: list[expectations.Expectation]) -> dict[str, Any]:
    """The result of each expectation, by its column."""
    if not wanted:
        return {}
    results: list[Any] = batch.validate(
        gx.ExpectationSuite(name, expectations=wanted), result_format="COMPLETE"
    ).results
    return {each.expectation_config.kwargs["column"]: each for each in results}


def _on_worst(check: Check) -> expectations.Expectation:
    if check.most is None:
        return expectations.ExpectColumnMinToBeBetween(column=check.column, min_value=check.least)
    return expectations.ExpectColumnMaxToBeBetween(column=check.column, max_value=check.most)


def _on_rows(check: Check) -> expectations.Expectation:
    return expectations.ExpectColumnValuesToBeBetween(
        column=check.column, min_value=check.least, max_value=check.most
    )
