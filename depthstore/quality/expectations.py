"""The suites as Great Expectations runs them. Importing this takes seconds."""

from collections.abc import Mapping, Sequence

import great_expectations as gx
import pandas as pd
from great_expectations import expectations
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)

from depthstore.quality.checks import ERROR, Check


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
        # A range passes a null, which here means that the check does not apply. A count of rows is never null.
        applying = [_expectation(check) for check in checks if frame[check.column].notna().any()]
        if not applying:
            continue
        suite = gx.ExpectationSuite(name, expectations=applying)
        for result in batch.validate(suite, result_format="COMPLETE").results:
            assert result.expectation_config is not None
            column = result.expectation_config.kwargs["column"]
            if "unexpected_index_list" not in result.result:
                raise RuntimeError(f"Great Expectations could not judge {column}: {result.exception_info}")
            failed |= {(position, column) for position in result.result["unexpected_index_list"]}
    return failed


def _expectation(check: Check) -> expectations.Expectation:
    return expectations.ExpectColumnValuesToBeBetween(
        column=check.column,
        min_value=check.least,
        max_value=check.most,
        severity="critical" if check.severity == ERROR else "warning",
    )
