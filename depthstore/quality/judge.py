"""Judging instrument-days: Polars reduces them, the suites judge the measures, and the verdicts are committed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import polars as pl
import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.lake import Day, Lake
from depthstore.market.verdicts import HELD_BACK, JUDGED_TABLES, Verdicts
from depthstore.quality.measures import FIRST_AT, measure
from depthstore.quality.results import LEVEL_COMPLETENESS, QUALITY_RESULTS, TABLES, pending_days
from depthstore.quality.stream_measures import repeat_shares, with_stream
from depthstore.quality.suites import ERROR, Check, suites
from depthstore.times import from_micros

_ROWS_AT_ONCE = 250_000
_DAYS_A_VALIDATION = 400
_ROUNDS = 10
Row = dict[str, Any]


def judge(
    lake: Lake, days: Iterable[Day] | None = None, progress: Callable[[str], None] = lambda line: None
) -> list[Day]:
    """Bring the verdicts on these days, or on all, up to date. Gives the days that needed it."""
    among = None if days is None else set(days)
    done: set[Day] = set()
    # Another writer may commit new books, or an older verdict, meanwhile. So look again until settled.
    for _ in range(_ROUNDS):
        pending = pending_days(lake, among)
        if not pending:
            return sorted(done)
        for start in range(0, len(pending), _DAYS_A_VALIDATION):
            progress(f"Judging {len(pending) - start:,} instrument-days, from {pending[start]}")
            _judge(lake, pending[start : start + _DAYS_A_VALIDATION])
        done.update(pending)
        lake.refresh()
    raise DepthstoreError("Another writer with other settings keeps judging these days. Stop it, and retry.")


def _judge(lake: Lake, pending: Sequence[Day]) -> None:
    verdicts = Verdicts(lake)
    days = [day for day in pending if _tables_of(lake, day)]
    staged = defaultdict(list)
    if days:
        from depthstore.quality.expectations import failures

        checks = suites(verdicts.settings)
        rows, hours = _reduce(verdicts, days)
        failed = failures(rows, checks)
        for position, (day, row) in enumerate(zip(days, rows, strict=True)):
            results = [
                _result(suite, check, row, (position, check.column) not in failed, verdicts.is_accepted(day))
                for suite in checks
                for check in checks[suite]
                if row.get(check.column) is not None
            ]
            held = [
                each
                for each in results
                if each["severity"] == ERROR and not (each["passed"] or each["accepted"])
            ]
            written = {
                LEVEL_COMPLETENESS.name: hours[day],
                QUALITY_RESULTS.name: results,
                HELD_BACK.name: held,
            }
            provenance = verdicts.provenance(day)
            for table in TABLES:
                arrow = pa.Table.from_pylist(written[table.name], table.schema)
                staged[table.name].append(lake.stage(table, day, provenance, arrow))
    for table in TABLES:
        lake.commit(table, staged[table.name], set(pending) - set(days))


def _tables_of(lake: Lake, day: Day) -> list[str]:
    return [name for name in JUDGED_TABLES if day in lake.files(name)]


def _reduce(verdicts: Verdicts, days: Sequence[Day]) -> tuple[list[Row], dict[Day, list[Row]]]:
    """Each day's measures by `Check.column`, and its hours."""
    lake, rows, hours = verdicts.lake, [], defaultdict(list)
    repeats = repeat_shares(lake, days)
    for batch in _batches(lake, days):
        try:
            found = measure(lake, batch, verdicts.settings)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise DepthstoreError(
                f"The books or trades of {batch[0]} to {batch[-1].date} cannot be read ({error}). Run "
                "`depthstore check`, then `depthstore build`."
            ) from None
        by_date = {
            name: {row["date"]: row for row in getattr(found, name).to_dicts()} for name in JUDGED_TABLES
        }
        for hour in found.hours.to_dicts():
            hours[batch[0]._replace(date=hour["date"])].append(hour)
        for day in batch:
            row: Row = {}
            for name in _tables_of(lake, day):
                own = by_date[name].get(day.date, {"not_empty": 0, "coverage": 0})
                own = (with_stream(lake, day, own) if name == "books" else own) | {
                    "duplicates": repeats.get((name, day))
                }
                row |= {f"{name}.{key}": value for key, value in own.items()}
            rows.append(row)
    return rows, hours


def _batches(lake: Lake, days: Sequence[Day]) -> Iterator[list[Day]]:
    """Small days of one instrument share a query, and a large one has its own, which bounds memory."""
    for _, own in groupby(days, key=lambda day: day[:2]):
        batch: list[Day] = []
        total = 0
        for day in own:
            rows = sum(lake.files(name)[day].rows for name in _tables_of(lake, day))
            if batch and total + rows > _ROWS_AT_ONCE:
                yield batch
                batch, total = [], 0
            batch.append(day)
            total += rows
        yield batch


def _result(suite: str, check: Check, row: Row, passed: bool, accepted: bool) -> Row:
    observed, first_at = row[check.column], row.get(check.column + FIRST_AT)
    place = "" if first_at is None else f", first at {from_micros(first_at):%Y-%m-%dT%H:%M:%S.%f}Z"
    return {
        "table_name": check.table,
        "suite": suite,
        "check_name": check.name,
        "severity": check.severity,
        "passed": passed,
        # The last digits of a quotient depend on how many days shared its query.
        "observed": float(f"{observed:.12g}"),
        "threshold": check.least if check.most is None else check.most,
        "first_at": first_at,
        "accepted": accepted,
        "detail": None if passed else check.describe(observed) + place,
    }
