"""Each version of a view as a derivation, whose rows are audited before they are committed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.feature_store.audit.audit import audit_days, audit_probe
from depthstore.feature_store.build.inputs import Inputs
from depthstore.feature_store.build.plan import ViewPlan, plan_for
from depthstore.feature_store.build.reach import instrument_of
from depthstore.feature_store.registry.declared import declared_views
from depthstore.feature_store.registry.registration import (
    is_edited,
    is_registered,
    is_restated,
    register,
    verify,
)
from depthstore.feature_store.registry.tables import unserved
from depthstore.feature_store.registry.versions import Versions
from depthstore.features.inputs import CALENDAR_INPUTS, Input
from depthstore.features.view import Definition, View
from depthstore.ingest.ahead import ahead
from depthstore.lake import Day, Derivation, Lake, Staged, Table, Upstream
from depthstore.lake.derivation import Among, CheckSpec, Finding, Made, Wanted
from depthstore.lake.pending import pending
from depthstore.market.series import is_series, stored_series
from depthstore.market.trade_gaps import TRADE_GAPS
from depthstore.market.verdicts import HELD_BACK, Verdicts
from depthstore.progress import Progress
from depthstore.times import DAY, Month

AUDIT = "sees_no_future"
_AUDIT_DESCRIPTION = (
    "The leakage audit, which runs before any rows are committed: with later inputs cut off or changed, and with "
    "other partition boundaries, the view gives the same rows."
)
ROW_GROUP_ROWS = 32_768


def derivations(lake: Lake) -> list[Derivation]:
    views = declared_views(lake)
    return [DeclaredView(view, views) for view in views.values() if not view.definition.training]


class StoredView(Derivation):
    """A version of a view without its code. It can be read and go stale, but not be built."""

    def __init__(self, definition: Definition) -> None:
        self.definition, self.name = definition, str(definition)
        self.group = "labels" if definition.is_label else "features"
        # Its columns are known once it has run.
        self.tables = (Table(definition.table_name, definition.description, pa.schema([])),)

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        return self.plan(lake).wanted(self.definition, among)

    def problem(self, lake: Lake) -> str | None:
        return unserved(lake).get(self.definition.table_name)

    def plan(self, lake: Lake) -> ViewPlan:
        return ViewPlan(lake, Versions(lake).get)


class DeclaredView(StoredView):
    def __init__(self, view: View, views: Mapping[str, View]) -> None:
        super().__init__(view.definition)
        self._view, self._views = view, views
        self.upstream = upstream_of(view.definition, views)
        self.checks = (CheckSpec(view.definition.table_name, AUDIT, _AUDIT_DESCRIPTION),)

    def plan(self, lake: Lake) -> ViewPlan:
        return plan_for(lake, self._views)

    def problem(self, lake: Lake) -> str | None:
        try:
            if not self._view.built_in and is_edited(lake, self._view):
                verify(lake, self._view, self._views)
        except DepthstoreError as error:
            return str(error)
        return super().problem(lake)

    def prepare(self, lake: Lake, among: Among) -> None:
        """Register a new version, refuse a known one that has changed, and audit again one that failed."""
        view, known = self._view, is_registered(lake, self._view)
        if not (Verdicts.of(lake).days() or self.plan(lake).candidates(view.definition)):
            return
        if not view.built_in and (problem := _unknown_instrument(lake, view.definition)):
            raise DepthstoreError(problem)
        # Built-in views pass the probe in the test suite.
        if not (view.built_in or known) and (problem := audit_probe(lake, view, self._views)):
            raise DepthstoreError(problem)
        if not (view.built_in and known) or is_restated(lake, view) or pending(self, lake, among).build:
            register(lake.latest(), view, self._views)
        self.admit(lake.latest(), [])

    @contextmanager
    def session(self, lake: Lake, keys: Sequence[Day], progress: Progress) -> Iterator[Callable[[Day], Made]]:
        plan = self.plan(lake)
        table, inputs = Versions(lake).table(self.definition), Inputs(plan)

        def make(day: Day) -> Made:
            with lake.writer(table, day, plan.provenance(self.definition, day)) as writer:
                for rows in ahead(inputs.parts(self._view, day), 1):
                    if sorted(rows.columns) != sorted(table.schema.names):
                        raise DepthstoreError(
                            f"{self.name} returned the columns {rows.columns} for {day}, but has "
                            f"{table.schema.names}. A view must return the same columns for every day."
                        )
                    writer.write(rows.to_arrow(), ROW_GROUP_ROWS)
            yield table, writer.staged

        yield make

    def admit(self, lake: Lake, staged: Sequence[Staged]) -> None:
        audited = audit_days(self.plan(lake), self._view, {Day(*file.key): file for file in staged})
        if problem := audited.problem or self.problem(lake.latest()):
            raise DepthstoreError(problem)

    def findings(self, lake: Lake, month: Month | None) -> Mapping[str, Finding]:
        problem = self.problem(lake)
        return {AUDIT: Finding([problem], is_error=True) if problem else Finding()}


def _unknown_instrument(lake: Lake, view: Definition) -> str | None:
    """A misspelt name would otherwise give no rows, and no reason."""
    named = [each for each in view.inputs.values() if not each.is_own]
    tables = ["books", "trades", *stored_series(lake)] if named or view.instruments else []
    known = sorted({instrument_of(day) for name in tables for day in lake.files(name)})
    own = [each for each in known if view.is_for(each)]
    if known and not own:
        wanted = " or ".join(view.instruments)
    elif absent := [read for read in named if {*map(read.instrument, own)}.isdisjoint(known)]:
        wanted = str(absent[0])
    else:
        return None
    return (
        f"{view} needs {wanted}, which the lake does not have. Ingest it, or correct the name. The lake has: "
        f"{', '.join(map(str, known[:20]))}."
    )


def upstream_of(view: Definition, views: Mapping[str, View]) -> list[Upstream]:
    found = []
    for read in view.inputs.values():
        first, end = view.reach(0, DAY, read)
        before, after = -(first // DAY), (end - 1) // DAY
        # One more day of verdicts: whether a day has a partition can depend on the day before.
        found.append(Upstream(HELD_BACK.name, before + 1, after))
        if read.is_view:
            found.append(Upstream(views[read.source].definition.table_name, before, after))
        elif read.source in CALENDAR_INPUTS:
            found.append(Upstream(read.source))
        else:
            found.append(
                Upstream(read.feed if read.feed and read.is_coverage else read.source, before, after)
            )
        needs_timelines = view.is_guarded or view.joins
        if read.source == "trade_coverage" or needs_timelines:
            found.append(Upstream(TRADE_GAPS.name, before, after))
        if read.source == "book_coverage" or needs_timelines:
            found.append(Upstream("books", before + 1, after + 1))
        if read.is_coverage or needs_timelines:
            found += [Upstream(table, before + 1, after + 1) for table in _series_behind(read, views)]
    return list(dict.fromkeys(found))


def _series_behind(read: Input, views: Mapping[str, View]) -> list[str]:
    if read.is_view:
        reads = views[read.source].definition.inputs.values()
        return [table for each in reads for table in _series_behind(each, views)]
    return [read.feed] if read.feed and is_series(read.feed) else []
