"""The leakage audit of a lake's views. A version that fails is recorded, and is then served by no interface."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.feature_store.audit.aim import aimed_times
from depthstore.feature_store.audit.experiments import changes_in_pieces, sees_the_future
from depthstore.feature_store.audit.probe import scenes
from depthstore.feature_store.audit.purity import holds_data, watching_reads
from depthstore.feature_store.build.compute import Frames, compute
from depthstore.feature_store.build.inputs import Inputs
from depthstore.feature_store.build.plan import ViewPlan, plan_for
from depthstore.feature_store.registry.declared import declared_views
from depthstore.feature_store.registry.registration import is_registered, verify
from depthstore.feature_store.registry.tables import LEAKY_VIEWS, leaks
from depthstore.features.arrays import micros
from depthstore.features.view import Span, View
from depthstore.lake import Day, Lake, Provenance, Staged, Stored, fingerprint
from depthstore.progress import Progress, counted, quiet
from depthstore.times import DAY, HOUR

_PROBE_CUTS = 12
_MOST_ROWS = 20_000
_CHANGES_A_ROW = 5
"""So many level changes cost about as much as one row of another input."""
_DAYS_A_CHECK = 3


class Audited(NamedTuple):
    """`problem` is None if the view passed. `days` are the real days that it was run on."""

    view: str
    problem: str | None
    days: list[Day]


def audit_lake(
    lake: Lake, wanted: Callable[[Day], bool] = lambda day: True, progress: Progress = quiet
) -> list[Audited]:
    """Audit every declared view, on the probe and on a seeded few of its wanted days."""
    views, results = declared_views(lake), []
    for view in counted([each for each in views.values() if not each.definition.training], progress):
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
                    day: each for day, each in files if wanted(day) and plan.is_current(view.definition, day)
                }
                results.append(audit_days(plan, view, built, _DAYS_A_CHECK, cuts=4))
        except DepthstoreError as error:
            results.append(Audited(str(view), str(error), []))
    return results


def audit_probe(lake: Lake, view: View, views: Mapping[str, View]) -> str | None:
    """Look for leaks on the probe. Whether a lookback is long enough depends on the data, so is left to real days."""
    random = _random(view, "probe")
    runs = (
        _experiments(view, *scene, random, _PROBE_CUTS, judge_lookback=False)
        for scene in scenes(view, views, lake)
    )
    if found := next(filter(None, runs), None):
        return mark_leaky(lake, view, None, found)
    if (leak := leaks(lake).get(view.definition.table_name)) and leak["date"] is None:
        _clear(lake, view)
    return None


def audit_days(
    plan: ViewPlan, view: View, files: Mapping[Day, Stored | Staged], count: int = 1, cuts: int = 2
) -> Audited:
    """Audit a seeded choice of these days. An earlier failure stands until the view passes on that same day."""
    lake, definition = plan.lake, view.definition
    built = sorted(
        (day for day in files if files[day].rows),
        key=lambda day: (files[day].rows < 10, fingerprint(str(view), day)),
    )
    days = [day for day in built[: 4 * count] if plan.has_inputs(definition, day)][:count]
    if leak := leaks(lake).get(definition.table_name):
        failed = Day(leak["venue"], leak["symbol"], leak["date"])
        if failed.date is None or not plan.has_inputs(definition, failed):
            return Audited(str(view), leak["problem"], [])
        days, cuts = [failed, *(day for day in days if day != failed)], max(cuts, 4)
    inputs = Inputs(plan)
    for day in days:
        if found := next(filter(None, _on_day(inputs, view, day, files.get(day), cuts)), None):
            return Audited(str(view), mark_leaky(lake, view, day, found), [day])
    if leak:
        _clear(lake, view)
    return Audited(str(view), None, days)


def _random(view: View, place: object) -> np.random.Generator:
    return np.random.default_rng(int(fingerprint(str(view), place), 16))


def _on_day(
    inputs: Inputs, view: View, day: Day, file: Stored | Staged | None, cuts: int
) -> Iterator[str | None]:
    """A large day is audited in stretches of some thousands of input rows, so that this costs less than its build."""
    definition, random = view.definition, _random(view, day)
    span, largest = inputs.whole_day(day), inputs.largest(definition, day)
    updates = inputs.lake.files("book_updates")
    streams = (updates.get(Day(*read.instrument(span.instrument), day.date)) for read in definition.streamed)
    count = max([largest.rows if largest else 0, *(each.rows // _CHANGES_A_ROW for each in streams if each)])
    if largest is None or not largest.rows or count <= _MOST_ROWS:
        yield _experiments(view, inputs.load(definition, span), span, random, cuts)
        return
    starts = inputs.plan.lookup.starts(largest)
    start = int(starts[0] if definition.restarts_daily else random.choice(starts))
    length = max(DAY * _MOST_ROWS // count, 10 * (definition.cadence or 0))
    stretch = span._replace(start=start, end=min(span.end, start + length))
    yield _experiments(view, inputs.load(definition, stretch), stretch, random, cuts)
    if view.built_in or definition.is_label:
        return
    rows = pl.DataFrame(inputs.lake.parquet(file).read()) if file else inputs.rows(view, day)
    aimed = [] if rows is None else aimed_times(micros(rows), rows, span.start, span.end)
    for cut in aimed[: _pieces(view) // 2]:
        near = span._replace(
            start=cut, end=min(span.end, cut + max(length // 8, 10 * (definition.cadence or 0)))
        )
        yield sees_the_future(view, inputs.load(definition, near), near, random, [cut])


def _experiments(
    view: View,
    frames: Frames,
    span: Span,
    random: np.random.Generator,
    cuts: int,
    judge_lookback: bool = True,
) -> str | None:
    if not view.built_in:
        with watching_reads(view) as reads, suppress(DepthstoreError):
            compute(view, frames, span)
        if found := next(iter(reads), None) or holds_data(view):
            return found
    first, second = random.spawn(2)
    return sees_the_future(view, frames, span, first, cuts) or changes_in_pieces(
        view, frames, span, second, _pieces(view), judge_lookback
    )


def _pieces(view: View) -> int:
    """Few for a built-in view, which the test suite covers, or where each piece costs as much as the whole."""
    if view.built_in:
        return 2
    definition = view.definition
    return 16 if definition.restarts_daily or definition.streamed or definition.lookback > 4 * HOUR else 96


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
