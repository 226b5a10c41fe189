"""Judging instrument-days by the user's own expectations. Each expectation is of one day's rows."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from depthstore.lake import Day, Lake, Table
from depthstore.market.thresholds import Expectation, QualitySettings
from depthstore.market.verdicts import ERROR, WARNING
from depthstore.quality.outcomes import Row, first_seen
from depthstore.times import HOUR, midnight

if TYPE_CHECKING:
    from great_expectations.core import ExpectationValidationResult

_ROW_BY_ROW = re.compile(r"expect_column_(pair_values_.*|values_to_(not_)?be_(between|in_set|null))")
"""Whether a row meets one of these depends on no other row, so many days can be validated together."""
_EXAMPLES = 3


def columns_read(expectations: Sequence[Expectation], table: Table) -> list[str]:
    """Those of the table that these need. It raises if one names a column that is not there."""
    from depthstore.quality.expectations import mistake, to_gx

    present, needed = table.schema.names, {"available_at", "hour"}
    for each in expectations:
        counts_rows, given = "row_count" in to_gx(each).expectation_type, each.arguments
        named = [given[key] for key in ("column", "column_A", "column_B") if key in given]
        named += given.get("column_list") or ()
        if absent := [name for name in named if name not in present]:
            raise mistake(each, f"there is no column {absent[0]!r}. There are: {', '.join(present)}")
        needed.update(named if (named or counts_rows) and "row_condition" not in given else present)
    return [name for name in present if name in needed]


def own_results(
    lake: Lake, suite: str, expectations: Sequence[Expectation], table: Table, days: Mapping[Day, pa.Table]
) -> dict[Day, list[Row]]:
    """Each day's rows of results, from its rows of `table`. A day with no rows has none."""
    results: dict[Day, list[Row]] = {day: [] for day in days}
    if not expectations:
        return results
    from depthstore.quality.expectations import Validator, exception_of, mistake, save_suite, to_gx

    columns, validate = columns_read(expectations, table), Validator()
    accepted = lake.settings.section("quality", QualitySettings).accept
    save_suite(lake.storage, suite, expectations)
    made = {each.name: to_gx(each) for each in expectations}
    frame = pa.concat_tables(
        rows.select(columns) for rows in [table.schema.empty_table(), *days.values()]
    ).to_pandas()
    ends = np.cumsum([rows.num_rows for rows in days.values()])

    # A day needs no validation of its own where none of its rows is unexpected among those of all the days.
    screened = [name for name in made if len(days) > 1 and _ROW_BY_ROW.fullmatch(made[name].expectation_type)]
    suspects = {
        name: set(np.searchsorted(ends, result.result["unexpected_index_list"], "right").tolist())
        for name, result in zip(
            screened, validate(frame, [made[name] for name in screened], "COMPLETE"), strict=True
        )
        if "unexpected_index_list" in result.result
    }
    for number, (day, rows) in enumerate(days.items()):
        applying = [each for each in expectations if rows.num_rows and each.applies_to(day)]
        names = [each.name for each in applying if number in suspects.get(each.name, [number])]
        own = frame[ends[number] - rows.num_rows : ends[number]].reset_index(drop=True)
        found = dict(zip(names, validate(own, [made[name] for name in names]), strict=True))
        for each in applying:
            if each.name in found and (problem := exception_of(found[each.name])):
                raise mistake(each, f"it cannot be evaluated for {day} ({problem})")
            about = {"table_name": table.name, "suite": suite, "check_name": each.name}
            about["severity"] = ERROR if each.hold_back else WARNING
            outcome = (
                _outcome(found[each.name], day, rows)
                if each.name in found
                else {"passed": True, "observed": 0}
            )
            results[day].append(about | outcome | {"accepted": str(day) in accepted})
    return results


def _outcome(result: ExpectationValidationResult, day: Day, rows: pa.Table) -> Row:
    found: Any = result.to_json_dict()["result"]
    first_at = None
    if "unexpected_count" in found:
        observed = (found.get("unexpected_percent") or 0) / 100
        examples = ", ".join(dict.fromkeys(map(_short, found.get("partial_unexpected_list", [])[:_EXAMPLES])))
        detail = f"{found['unexpected_count']:,} of {found['element_count']:,} rows are unexpected"
        detail += f", such as {examples}" if examples else ""
        if places := found.get("partial_unexpected_index_list"):
            first_at = _time_of(day, rows, min(places))
    else:
        observed = found.get("observed_value")
        detail = f"the observed value is {_short(observed)}"
    return {
        "passed": bool(result.success),
        "observed": float(observed) if isinstance(observed, int | float) else None,
        "first_at": first_at,
        "detail": None if result.success else detail + first_seen(first_at),
    }


def _time_of(day: Day, rows: pa.Table, position: int) -> int:
    if "available_at" in rows.column_names:
        return int(rows["available_at"][position].value)
    return midnight(day.date) + HOUR * int(rows["hour"][position].as_py())


def _short(value: object) -> str:
    return "null" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)[:200]
