"""Check instrument-days: Polars computes the measures, and the suites compare them with their bounds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import polars as pl
import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.lake import Day, Lake
from depthstore.lake.derivation import Made
from depthstore.market.thresholds import HOURLY
from depthstore.market.verdicts import HELD_BACK, JUDGED_TABLES, Verdicts
from depthstore.quality.measures import FIRST_AT, measure
from depthstore.quality.outcomes import Row, as_tables, first_seen
from depthstore.quality.own import own_results
from depthstore.quality.results import LEVEL_COMPLETENESS, QUALITY_RESULTS
from depthstore.quality.stream_measures import repeat_shares, with_stream
from depthstore.quality.suites import OWN_HOURLY, Check, suites

_ROWS_AT_ONCE = 250_000


def judge(lake: Lake, days: Sequence[Day]) -> dict[Day, Made | DepthstoreError]:
    """Each day's rows of the quality tables, or the reason why it cannot be read."""
    from depthstore.quality.expectations import failures, save_suite

    verdicts, repeats = Verdicts.of(lake), repeat_shares(lake, days)
    judged: dict[Day, Made | DepthstoreError] = {}
    measured: dict[Day, tuple[Row, list[Row]]] = {}
    batches = list(_batches(lake, days))
    for batch in batches:
        try:
            measured |= _reduce(lake, batch, repeats)
        except DepthstoreError as error:
            if len(batch) > 1:
                batches += ([day] for day in batch)
            else:
                judged[batch[0]] = error
    checks = suites(verdicts.settings)
    failed = failures([row for row, _ in measured.values()], checks)
    for name, each in checks.items():
        save_suite(lake, name, [check.expectation for check in each])
    hourly = {
        day: pa.Table.from_pylist(hours, LEVEL_COMPLETENESS.schema) for day, (_, hours) in measured.items()
    }
    own = own_results(lake, OWN_HOURLY, verdicts.settings.on(HOURLY), LEVEL_COMPLETENESS, hourly)
    for position, (day, (row, _)) in enumerate(measured.items()):
        results = [
            _result(suite, check, row, (position, check.column) not in failed, verdicts.is_accepted(day))
            for suite in checks
            for check in checks[suite]
            if row.get(check.column) is not None
        ]
        judged[day] = [
            (LEVEL_COMPLETENESS, hourly[day]),
            *as_tables(results + own[day], QUALITY_RESULTS, HELD_BACK),
        ]
    return judged


def _tables_of(lake: Lake, day: Day) -> list[str]:
    return [name for name in JUDGED_TABLES if day in lake.files(name)]


def _reduce(
    lake: Lake, days: Sequence[Day], repeats: Mapping[tuple[str, Day], float]
) -> dict[Day, tuple[Row, list[Row]]]:
    """Each day's measures by `Check.column`, and its hours. The days are of one instrument."""
    try:
        found = measure(lake, days, Verdicts.of(lake).settings)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise DepthstoreError(
            f"The books or trades of {days[0]} cannot be read ({error}). Run `depthstore check`, then "
            "`depthstore build`."
        ) from None
    by_date = {name: {row["date"]: row for row in getattr(found, name).to_dicts()} for name in JUDGED_TABLES}
    hours, reduced = defaultdict(list), {}
    for hour in found.hours.to_dicts():
        hours[hour["date"]].append(hour)
    for day in days:
        row: Row = {}
        for name in _tables_of(lake, day):
            own = by_date[name].get(day.date, {"not_empty": 0, "coverage": 0})
            own = with_stream(lake, day, own) if name == "books" else own
            row |= {f"{name}.{key}": value for key, value in own.items()}
            row[f"{name}.duplicates"] = repeats.get((name, day))
        reduced[day] = row, hours[day.date]
    return reduced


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
        "detail": None if passed else check.describe(observed) + first_seen(first_at),
    }
