"""The leakage audit of a lake's views. A version that fails is recorded, and is then served by no interface."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.feature_store.audit.experiments import depends_on_boundaries, sees_the_future
from depthstore.feature_store.audit.probe import scenes
from depthstore.feature_store.build.inputs import Inputs
from depthstore.feature_store.build.plan import ViewPlan, plan_for
from depthstore.feature_store.registry.declared import declared_views
from depthstore.feature_store.registry.registration import is_registered, verify
from depthstore.feature_store.registry.tables import LEAKY_VIEWS, leaks
from depthstore.features.view import Definition, Span, View
from depthstore.lake import Day, Lake, Provenance, fingerprint
from depthstore.times import DAY

_PROBE_CUTS = 12
_MOST_ROWS = 20_000
_DAYS_A_CHECK = 3


class Audited(NamedTuple):
    """`problem` is None if the view passed. `days` are the real days that it was run on."""

    view: str
    problem: str | None
    days: list[Day]


def audit_lake(lake: Lake, wanted: Callable[[Day], bool] = lambda day: True) -> list[Audited]:
    """Audit every declared view, on the probe and on a seeded few of its wanted days."""
    views, results = declared_views(lake), []
    for view in views.values():
        lake = lake.latest()
        try:
            if is_registered(lake, view):
                verify(lake, view, views)
            if problem := audit_probe(lake, view, views):
                results.append(Audited(str(view), problem, []))
            else:
                plan = plan_for(lake.latest(), views)
                files = lake.files(view.definition.table_name).items()
                built = {
                    day: each.rows
                    for day, each in files
                    if wanted(day) and plan.is_current(view.definition, day)
                }
                results.append(audit_days(plan, view, built, _DAYS_A_CHECK, cuts=4))
        except DepthstoreError as error:
            results.append(Audited(str(view), str(error), []))
    return results


def audit_probe(lake: Lake, view: View, views: Mapping[str, View]) -> str | None:
    """Look for leaks on the probe. Whether a lookback is long enough depends on the data, so is left to real days."""
    random = _random(view, "probe")
    runs = (
        sees_the_future(view, *scene, random, _PROBE_CUTS)
        for scene in scenes(view, views, lake.settings.depth)
    )
    if found := next(filter(None, runs), None):
        return mark_leaky(lake, view, None, found)
    if (leak := leaks(lake).get(view.definition.table_name)) and leak["date"] is None:
        _clear(lake, view)
    return None


def audit_days(plan: ViewPlan, view: View, rows: Mapping[Day, int], count: int = 1, cuts: int = 2) -> Audited:
    """Audit a seeded choice of these days. An earlier failure stands until the view passes on that same day."""
    lake, definition = plan.lake, view.definition
    built = sorted(filter(rows.get, rows), key=lambda day: (rows[day] < 10, fingerprint(str(view), day)))
    days = [day for day in built[: 4 * count] if plan.has_inputs(definition, day)][:count]
    if leak := leaks(lake).get(definition.table_name):
        failed = Day(leak["venue"], leak["symbol"], leak["date"])
        if failed.date is None or not plan.has_inputs(definition, failed):
            return Audited(str(view), leak["problem"], [])
        days, cuts = [failed, *(day for day in days if day != failed)], max(cuts, 4)
    inputs = Inputs(plan)
    for day in days:
        random = _random(view, day)
        span = _sample(inputs, definition, day, random)
        frames, (first, second) = inputs.load(definition, span), random.spawn(2)
        found = sees_the_future(view, frames, span, first, cuts) or depends_on_boundaries(
            view, frames, span, second, 2
        )
        if found:
            return Audited(str(view), mark_leaky(lake, view, day, found), [day])
    if leak:
        _clear(lake, view)
    return Audited(str(view), None, days)


def _random(view: View, place: object) -> np.random.Generator:
    return np.random.default_rng(int(fingerprint(str(view), place), 16))


def _sample(inputs: Inputs, view: Definition, day: Day, random: np.random.Generator) -> Span:
    """Of a large day, a stretch of some thousands of input rows, so that the audit costs less than the build."""
    span, largest = inputs.whole_day(view, day), inputs.largest(view, day)
    if largest is None or largest.rows <= _MOST_ROWS:
        return span
    starts = inputs.plan.lookup.starts(largest)
    start = int(starts[0] if view.restarts_daily else random.choice(starts))
    length = max(DAY * _MOST_ROWS // largest.rows, 10 * (view.cadence or 0))
    return span._replace(start=start, end=min(span.end, start + length))


def mark_leaky(lake: Lake, view: View, day: Day | None, found: str) -> str:
    problem = (
        f"{view} failed the leakage audit on {day or 'a synthetic probe input'} and is not served: {found}."
    )
    if is_registered(lake, view):
        problem += " Declare the corrected view under a new version."
    row = {"problem": problem} | (day._asdict() if day else {})
    key, provenance = (view.definition.table_name,), Provenance(str(view), {"problem": problem})
    if not (lake := lake.latest()).is_current(LEAKY_VIEWS.name, key, provenance):
        rows = pa.Table.from_pylist([row], LEAKY_VIEWS.schema)
        lake.commit(LEAKY_VIEWS, [lake.stage(LEAKY_VIEWS, key, provenance, rows)])
    return problem


def _clear(lake: Lake, view: View) -> None:
    lake.commit(LEAKY_VIEWS, [], [(view.definition.table_name,)])
