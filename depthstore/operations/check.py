"""All that `depthstore check` does: read every file back, judge the days, and audit the views."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.audit.audit import audit_lake
from depthstore.ingest.pipeline import rebuild
from depthstore.ingest.recovery import mend_logs, recover, unregistered_days
from depthstore.ingest.sources.registry import SOURCES
from depthstore.lake import Day, Lake
from depthstore.lake.damage import Damage, find_damage, record
from depthstore.lake.reconcile import reconcile
from depthstore.market.schemas import SNAPSHOT_CHECKS
from depthstore.market.series import series_names
from depthstore.market.verdicts import ERROR, JUDGED_TABLES, Verdicts
from depthstore.models.custom.derivations import derivations as model_derivations
from depthstore.progress import Progress
from depthstore.quality.derivations import QUALITY
from depthstore.quality.results import QUALITY_RESULTS
from depthstore.quality.view_expectations import view_expectations
from depthstore.times import Month

_COLUMNS = (
    "venue",
    "symbol",
    "date",
    "table_name",
    "check_name",
    "severity",
    "accepted",
    "observed",
    "detail",
)


class Inspection(NamedTuple):
    files: int
    days: int
    views: int
    failed: pl.DataFrame
    """The checks that did not pass, errors first."""
    problems: list[str]
    """What makes the command fail. Warnings are not among them."""
    damaged: bool


def mend(lake: Lake, progress: Progress) -> Lake:
    """Mend the table logs, and publish again the market days of any commit that was lost."""
    lake = lake.latest()
    if (mended := mend_logs(lake, progress)).state() != lake.state():
        # Damage that stands in the way is for `inspect` to name.
        with suppress(DepthstoreError):
            rebuild(recover(mended, progress))
    return mended.latest()


def inspect(lake: Lake, wanted: Callable[[Month], bool], progress: Progress) -> Inspection:
    """Files that belong to no day are read whatever months are wanted."""
    paths = {
        stored.path
        for name in lake.table_names()
        for key, stored in lake.files(name).items()
        if not isinstance(key, Day) or wanted(Month.of(key.date))
    }
    progress(f"Reading {len(paths):,} files")
    damaged = find_damage(lake, paths, progress)
    lake = record(lake, damaged)
    problems = [f"{each.describe(lake)}. Run `depthstore build`." for each in damaged]
    if not any(each.table == SOURCES.name for each in damaged):
        lake = recover(lake, progress)
        problems += unregistered_days(lake)
    unreadable = _days_of(damaged)
    days = [day for day in Verdicts.of(lake).days() if wanted(Month.of(day.date)) and day not in unreadable]
    judged = reconcile(QUALITY, lake, set(days).__contains__, progress)
    lake, problems = judged.lake, problems + judged.problems
    on_views = [] if damaged else view_expectations(lake)
    for each in on_views:
        judged = reconcile(each, lake, lambda day: wanted(Month.of(day.date)), progress)
        lake, problems = judged.lake, problems + judged.problems
    tables = QUALITY_RESULTS, *(each.results for each in on_views)
    results = pl.concat(lake.scan(each, days) for each in tables).filter(~pl.col("passed"))
    failed = results.select(_COLUMNS).collect().sort("severity", maintain_order=True)
    held = failed.filter(severity=ERROR, accepted=False).group_by(Day._fields, maintain_order=True)
    for *key, checks in held.agg("check_name").rows():
        problems.append(
            f'{Day(*key)} is held back by {", ".join(checks)}. Correct its source, or add "{Day(*key)}" to '
            "`accept` under [quality] in depthstore.toml."
        )
    audited = []
    # An audit that fails on damaged rows would mark a sound view as leaky.
    if not damaged:
        progress("Auditing the views")
        audited = audit_lake(lake, lambda day: wanted(Month.of(day.date)))
    problems += [each.problem for each in audited if each.problem]
    edits = (each.problem(lake.latest()) for each in model_derivations(lake) if not damaged)
    problems += [each for each in dict.fromkeys(edits) if each and each not in problems]
    return Inspection(
        len(paths),
        len(days),
        len(audited),
        failed,
        problems + _empty_tables(lake, wanted),
        bool(damaged),
    )


def _days_of(damaged: list[Damage]) -> set[Day]:
    """Those whose verdict cannot be reached or read."""
    days = {each.key for each in damaged if isinstance(each.key, Day) and "." not in each.table}
    following = (Day(*each.key) for each in damaged if each.table == SNAPSHOT_CHECKS.name)
    return days | {day.shifted(-1) for day in following}


def _empty_tables(lake: Lake, wanted: Callable[[Month], bool]) -> list[str]:
    rows = {
        name: [stored.rows for day, stored in lake.files(name).items() if wanted(Month.of(day.date))]
        for name in (*JUDGED_TABLES, *series_names(lake))
    }
    if not any(rows.values()):
        return ["There are no books or trades to check. Add some with `depthstore ingest`."]
    return [
        f"{name} is empty, though it has sources. `depthstore status` lists their days."
        for name, days in rows.items()
        if days and not any(days)
    ]
