"""Check instrument-days: take their measures, and let the suites compare them with their bounds."""

from collections.abc import Sequence

import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.lake import Day, Lake
from depthstore.lake.derivation import Made
from depthstore.market.thresholds import HOURLY
from depthstore.market.verdicts import HELD_BACK, Verdicts
from depthstore.quality.head_start import run_suites
from depthstore.quality.measures import FIRST_AT, measure, repeat_shares
from depthstore.quality.outcomes import Row, as_tables, first_seen
from depthstore.quality.own import own_results
from depthstore.quality.results import LEVEL_COMPLETENESS, QUALITY_RESULTS
from depthstore.quality.suites import OWN_HOURLY, Check, suites


def judge(lake: Lake, days: Sequence[Day]) -> dict[Day, Made | DepthstoreError]:
    """Each day's rows of the quality tables, or the reason why it cannot be read."""
    verdicts, repeats = Verdicts.of(lake), repeat_shares(lake, days)
    judged: dict[Day, Made | DepthstoreError] = {}
    measured: dict[Day, tuple[Row, list[Row]]] = {}
    for day in days:
        try:
            measured[day] = measure(lake, day, repeats)
        except DepthstoreError as error:
            judged[day] = error
    checks = suites(verdicts.settings)
    failed = run_suites(lake, [row for row, _ in measured.values()], checks)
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


def _result(suite: str, check: Check, row: Row, passed: bool, accepted: bool) -> Row:
    observed, first_at = row[check.column], row.get(check.column + FIRST_AT)
    return {
        "table_name": check.table,
        "suite": suite,
        "check_name": check.name,
        "severity": check.severity,
        "passed": passed,
        # The last digits of a quotient are noise.
        "observed": float(f"{observed:.12g}"),
        "threshold": check.least if check.most is None else check.most,
        "first_at": first_at,
        "accepted": accepted,
        "detail": None if passed else check.describe(observed) + first_seen(first_at),
    }
