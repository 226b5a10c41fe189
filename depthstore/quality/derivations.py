"""The derivation that checks each instrument-day, and summarises a month's results for Dagster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.registry.declared import declared_views
from depthstore.ingest.days.plan import offered_plans
from depthstore.lake import Day, Derivation, Lake, Upstream
from depthstore.lake.derivation import Among, CheckSpec, Finding, Made, Wanted
from depthstore.market.thresholds import BOUNDS, HOURLY, QualitySettings
from depthstore.market.verdicts import Verdicts
from depthstore.progress import Progress
from depthstore.quality.drift import DRIFT
from depthstore.quality.judge import judge
from depthstore.quality.outcomes import (
    Judged,
    Row,
    day_of_result,
    failures_in,
    holds_back,
    in_batches,
    results_in,
)
from depthstore.quality.profiles import PROFILES
from depthstore.quality.results import LEVEL_COMPLETENESS, QUALITY_RESULTS, TABLES
from depthstore.quality.sketches import Sketches
from depthstore.quality.suites import DESCRIPTIONS, LEVELS, OWN_HOURLY, suites
from depthstore.quality.view_expectations import view_expectations
from depthstore.times import Month

_DAYS_A_VALIDATION = 400


class Quality(Derivation):
    name = group = "quality"
    tables = TABLES
    # A day's first snapshot can show that the day before was replayed wrongly.
    upstream = (
        Upstream("books"),
        Upstream("gaps"),
        Upstream("trades"),
        Upstream("snapshot_checks", days_after=1),
    )
    checks = (
        *(
            CheckSpec(
                QUALITY_RESULTS.name,
                name,
                f"{DESCRIPTIONS[name]} Checks: {', '.join(c.name for c in checks)}.",
            )
            for name, checks in suites(QualitySettings()).items()
        ),
        CheckSpec(QUALITY_RESULTS.name, OWN_HOURLY, DESCRIPTIONS[OWN_HOURLY]),
    )

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        verdicts = Verdicts.of(lake)
        return {day: verdicts.provenance(day) for day in verdicts.days() if among(day)}

    @contextmanager
    def session(self, lake: Lake, keys: Sequence[Day], progress: Progress) -> Iterator[Callable[[Day], Made]]:
        def judge_some(days: Sequence[Day]) -> Judged:
            progress(f"Judging {len(days):,} instrument-days, from {days[0]}")
            return judge(lake, days[:_DAYS_A_VALIDATION])

        yield in_batches(keys, judge_some)

    def findings(self, lake: Lake, month: Month | None) -> Mapping[str, Finding]:
        failed, shares, found = failures_in(lake, QUALITY_RESULTS, month), _level_shares(lake, month), {}
        for check in self.checks:
            rows = [row for row in failed if row["suite"] == check.name]
            figures = shares if check.name == LEVEL_COMPLETENESS.name else {}
            found[check.name] = Finding(
                [_explain(lake, row) for row in rows], any(map(holds_back, rows)), figures
            )
        return found

    def figures(self, lake: Lake, month: Month | None) -> Mapping[str, Mapping[str, float]]:
        return {LEVEL_COMPLETENESS.name: _level_shares(lake, month)}


QUALITY = Quality()


def derivations(lake: Lake) -> list[Derivation]:
    views = [view.definition for view in declared_views(lake).values()]
    on_views = view_expectations(lake, views)
    known = {HOURLY, *(name for each in on_views for name in (each.view.name, str(each.view)))}
    if unknown := [each for each in Verdicts.of(lake).settings.expectations if each.on not in known]:
        choices = ", ".join(sorted({each.name for each in views}))
        raise DepthstoreError(
            f"{lake.settings.place}: the expectation {unknown[0].name!r} is on {unknown[0].on!r}, which is neither "
            f"{HOURLY} nor a view that the lake builds. Choose from: {choices}."
        )
    return [QUALITY, *on_views, Sketches(views), PROFILES, DRIFT]


def _level_shares(lake: Lake, month: Month | None) -> dict[str, float]:
    books = pl.col("books")
    shares = {f"share_with_{k}_levels": (books * pl.col(f"levels_{k}")).sum() / books.sum() for k in LEVELS}
    hours = results_in(lake, LEVEL_COMPLETENESS, month).collect()
    return hours.select(**shares).row(0, named=True) if hours.height else {}


def _explain(lake: Lake, result: Row) -> str:
    """A failed check as a sentence that names the day, its source files and the remedy."""
    day, name = day_of_result(result), result["check_name"]
    day_plan = offered_plans(lake).get(("trades" if result["table_name"] == "trades" else "books", day))
    files = ", ".join(part.source.path for part in day_plan.parts) if day_plan else "forgotten"
    if holds_back(result):
        what = "is held back by"
        remedy = f'Correct the file, or add "{day}" to `accept` under [quality] in depthstore.toml.'
    else:
        what = "is served, but fails"
        remedy = "Supply a better file if there is one"
        remedy += (
            f", or change `{BOUNDS[name]}` under [quality] in depthstore.toml." if name in BOUNDS else "."
        )
    return f"{day} {what} {name}: {result['detail']}. Source: {files}. {remedy}"
