"""What Great Expectations makes for the pages: each expectation's wording, and a month's validation result."""

from typing import Any

import great_expectations as gx
import polars as pl
from great_expectations.core import ExpectationSuiteValidationResult, ExpectationValidationResult
from great_expectations.render.renderer.content_block import ExpectationSuiteBulletListContentBlockRenderer

from depthstore.market.thresholds import Expectation
from depthstore.quality.data_docs.site import Page
from depthstore.quality.expectations import to_gx
from depthstore.quality.outcomes import day_of_result


def wording(expectation: Expectation) -> Any:
    """As content blocks. Its description is left out, since the renderer would take that for a template."""
    config = to_gx(expectation).copy(update={"description": None, "notes": None}).configuration
    blocks: Any = ExpectationSuiteBulletListContentBlockRenderer.render([config], include_column_name=True)
    return blocks.to_json_dict()["bullet_list"]


def validation_result(page: Page, rows: pl.DataFrame) -> ExpectationSuiteValidationResult:
    """Of each expectation that applied in the month. It succeeds if it did on every instrument-day."""
    results = []
    for each in page.suite.expectations:
        days = rows.filter(check_name=each.name)
        failed = {str(day_of_result(row)): row["detail"] for row in days.filter(passed=False).to_dicts()}
        found = {"details": {"name": each.name, "instrument_days": days.height, "failed": failed}}
        if days.height:
            results.append(ExpectationValidationResult(not failed, to_gx(each).configuration, found))
    passed = sum(bool(each.success) for each in results)
    statistics = {
        "evaluated_expectations": len(results),
        "successful_expectations": passed,
        "unsuccessful_expectations": len(results) - passed,
        "success_percent": 100 * passed / len(results) if results else None,
    }
    meta = {"great_expectations_version": gx.__version__, "run_id": {"run_name": str(page.month)}}
    return ExpectationSuiteValidationResult(
        passed == len(results), results, page.suite.name, statistics=statistics, meta=meta
    )
