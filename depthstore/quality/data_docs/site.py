"""Which pages there are, and what each is made from. This reads only the table logs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from depthstore.lake import Derivation, Lake, Table, fingerprint
from depthstore.lake.pending import pending
from depthstore.lake.period import month_of
from depthstore.market.schemas import is_synthetic
from depthstore.market.thresholds import HOURLY, Expectation
from depthstore.market.verdicts import Verdicts
from depthstore.quality.derivations import QUALITY
from depthstore.quality.results import QUALITY_RESULTS
from depthstore.quality.suites import DESCRIPTIONS, OWN_HOURLY, suites
from depthstore.quality.view_expectations import CHECK, view_expectations
from depthstore.times import Month

FOLDER, INDEX = "quality/data_docs", "index.html"
_EDITION = 1
"""Raise it when pages change, so that existing ones are written again."""


class Suite(NamedTuple):
    name: str
    description: str
    expectations: Sequence[Expectation]
    derivation: Derivation
    results: Table
    check: str
    """The name of its Dagster check, on the asset of `results`."""

    def page(self, month: Month | str | None = None) -> str:
        """That of the suite itself or of a month's results, relative to `FOLDER`."""
        return f"{self.name}/{month or 'suite'}.html"


class Page(NamedTuple):
    """The results of one suite in one month."""

    suite: Suite
    month: Month
    waiting: int
    """The days that have not been judged by the suite as it is now."""
    stamp: str
    """A fingerprint of all that the page shows."""


def suites_of(lake: Lake) -> list[Suite]:
    settings = Verdicts.of(lake).settings
    daily = {name: [check.expectation for check in checks] for name, checks in suites(settings).items()}
    found = [
        Suite(name, DESCRIPTIONS[name], expectations, QUALITY, QUALITY_RESULTS, name)
        for name, expectations in (daily | {OWN_HOURLY: settings.on(HOURLY)}).items()
    ]
    found += [
        Suite(each.suite, each.checks[0].description, each.expectations(lake), each, each.results, CHECK)
        for each in view_expectations(lake)
    ]
    return [suite for suite in found if suite.expectations]


def stamp_of(lake: Lake, suite: Suite) -> str:
    return fingerprint(_EDITION, is_synthetic(lake), [each.model_dump() for each in suite.expectations])


def pages_of(lake: Lake, chosen: Sequence[Suite]) -> list[Page]:
    months = {Month.of(day.date) for day in Verdicts.of(lake).days()}
    states: dict[Derivation, dict[Month, tuple[list[str], list[object]]]] = {}
    for derivation, table in {suite.derivation: suite.results.name for suite in chosen}.items():
        by_month = states[derivation] = defaultdict(lambda: ([], []), {month: ([], []) for month in months})
        for day, stored in lake.files(table).items():
            by_month[month_of(day)][0].append(stored.path)
        for day in pending(derivation, lake).keys:
            by_month[month_of(day)][1].append(day)
    return [
        Page(suite, month, len(waiting), fingerprint(stamp_of(lake, suite), files, len(waiting)))
        for suite in chosen
        for month, (files, waiting) in sorted(states[suite.derivation].items())
    ]
