"""Run suites with Great Expectations, and keep them in the lake. Importing this takes seconds."""

import difflib
import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import great_expectations as gx
import pandas as pd
from great_expectations import expectations as library
from great_expectations.core import ExpectationValidationResult
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.exceptions import GreatExpectationsError

from depthstore.errors import DepthstoreError
from depthstore.lake.storage import Storage
from depthstore.market.thresholds import Expectation
from depthstore.quality.suites import Check, suite_path

_CLASSES = {name.lower(): each for name, each in vars(library).items() if name.startswith("Expect")}
del _CLASSES["expectation"]


class Validator:
    """Validates frames in memory. It sends no analytics, and writes nothing."""

    def __init__(self) -> None:
        config = DataContextConfig(
            store_backend_defaults=InMemoryStoreBackendDefaults(),
            analytics_enabled=False,
            progress_bars=ProgressBarsConfig(globally=False),
        )
        source = gx.get_context(config, mode="ephemeral").data_sources.add_pandas("depthstore")
        self._definition = source.add_dataframe_asset("rows").add_batch_definition_whole_dataframe("all")

    def __call__(
        self,
        frame: pd.DataFrame,
        wanted: Sequence[library.Expectation],
        result_format: Literal["SUMMARY", "COMPLETE"] = "SUMMARY",
    ) -> list[ExpectationValidationResult]:
        """The results, in the order of `wanted`."""
        if not wanted:
            return []
        numbered = [each.copy(update={"meta": {"number": n}}) for n, each in enumerate(wanted)]
        batch = self._definition.get_batch({"dataframe": frame})
        found: list[Any] = batch.validate(
            gx.ExpectationSuite("rows", numbered), result_format=result_format
        ).results
        return sorted(found, key=lambda each: each.expectation_config.meta["number"])


def exception_of(result: ExpectationValidationResult) -> str | None:
    """Why an expectation could not be evaluated. The reasons are given either alone or for each metric."""
    info = result.exception_info or {}
    reasons = [info] if "raised_exception" in info else info.values()
    return next((each["exception_message"] for each in reasons if each["raised_exception"]), None)


def to_gx(expectation: Expectation) -> library.Expectation:
    kind = _CLASSES.get(expectation.expect.replace("_", "").lower())
    if kind is None:
        names = [each.__name__ for each in _CLASSES.values()]
        nearest = ", ".join(difflib.get_close_matches(expectation.expect, names, 3, 0))
        raise mistake(expectation, f"Great Expectations has no {expectation.expect}. Nearest: {nearest}")
    notes = (
        f"{expectation.name}: a failure {'holds the day back' if expectation.hold_back else 'only warns'}."
    )
    if "severity" in expectation.arguments:
        raise mistake(expectation, "in place of `severity`, set `hold_back` to true or false")
    try:
        severity = "critical" if expectation.hold_back else "warning"
        return kind(**{"notes": notes} | expectation.arguments, severity=severity)
    except (ValueError, TypeError, GreatExpectationsError) as error:
        raise mistake(expectation, " ".join(str(error).split())) from None


def mistake(expectation: Expectation, problem: str) -> DepthstoreError:
    return DepthstoreError(
        f"The expectation {expectation.name!r} on {expectation.on}: {problem.rstrip('.')}. Correct it under "
        "[[quality.expectations]] in depthstore.toml."
    )


def save_suite(storage: Storage, name: str, expectations: Sequence[Expectation]) -> None:
    suite = gx.ExpectationSuite(name, list(map(to_gx, expectations)))
    content = json.dumps(suite.to_json_dict(), indent=2).encode()
    if storage.get(suite_path(name)) != content:
        storage.put(suite_path(name), content)


def failures(
    rows: Sequence[Mapping[str, float | None]], suites: Mapping[str, Sequence[Check]]
) -> set[tuple[int, str]]:
    """The position and `Check.column` of each measure that fails its expectation. A row is an instrument-day."""
    checks = [check for each in suites.values() for check in each]
    frame = pd.DataFrame(rows, columns=[each.column for each in checks], dtype="float64")
    validate = Validator()
    # A null means that the check does not apply. A count of rows is never null, so an empty day still fails.
    checks = [check for check in checks if frame[check.column].notna().any()]
    # Judging a column's worst value costs a third of judging its rows, so rows are judged only if that fails.
    worst = validate(frame, list(map(_on_worst, checks)))
    checks = [check for check, result in zip(checks, worst, strict=True) if not result.success]
    failed = set()
    by_row = validate(frame, [to_gx(each.expectation) for each in checks], "COMPLETE")
    for check, result in zip(checks, by_row, strict=True):
        if problem := exception_of(result):
            raise RuntimeError(f"Great Expectations could not judge {check.column}: {problem}")
        failed |= {(position, check.column) for position in result.result["unexpected_index_list"]}
    return failed


def _on_worst(check: Check) -> library.Expectation:
    if check.most is None:
        return library.ExpectColumnMinToBeBetween(column=check.column, min_value=check.least)
    return library.ExpectColumnMaxToBeBetween(column=check.column, max_value=check.most)
