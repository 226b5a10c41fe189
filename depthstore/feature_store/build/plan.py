"""Which partitions a view should have and what each should be made from, worked out from the table logs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from depthstore.errors import DepthstoreError
from depthstore.feature_store.build.sparse import SparseDays
from depthstore.features.settings import feature_settings
from depthstore.features.view import CALENDAR_INPUTS, COVERAGE_INPUTS, MARKET_INPUTS, Definition, View
from depthstore.lake import Day, Lake, Provenance, Stored
from depthstore.lake.derivation import Among
from depthstore.market.feeds import Feeds
from depthstore.market.lookup import Lookup
from depthstore.market.verdicts import Verdicts
from depthstore.times import DAY, midnight

if TYPE_CHECKING:
    from depthstore.feature_store.build.releases import CalendarReach

_KEPT_BYTES = 128 << 20
"""Room for a month of minute snapshots, which several views read in turn."""


def days_in_reach(view: Definition, day: Day) -> list[Day]:
    first, end = view.reach(0, DAY)
    return [day.shifted(offset) if offset else day for offset in range(first // DAY, (end - 1) // DAY + 1)]


def looks_ahead(view: Definition) -> bool:
    """Whether the next day's books are evidence for it. A view with a row for each book needs only earlier ones."""
    return view.cadence is not None or view.is_label


class _Kind(NamedTuple):
    """What decides which days a view has. Many views share one."""

    anchors: frozenset[str]
    """The tables on whose days it has rows. For a view of the calendar alone, both market tables."""
    spills: bool
    """A day's last window closes at midnight, so its row belongs to the next day."""
    streams_only: bool
    dense_only: bool


class ViewPlan:
    """`definition` gives a view by `name@version`."""

    def __init__(
        self, lake: Lake, definition: Callable[[str], Definition], lookup: Lookup | None = None
    ) -> None:
        self.lake, self.definition = lake, definition
        self.lookup, self.verdicts = lookup or Lookup(lake), Verdicts.of(lake)
        self.feeds = Feeds.of(lake)
        self._asked = feature_settings(lake).from_minute_snapshots
        self._provenances: dict[tuple[str, int, Day], Provenance] = {}
        self._market_inputs: dict[tuple[str, Day], dict[str, str]] = {}
        self._roots: dict[str, frozenset[str]] = {}
        self._candidates: dict[tuple[frozenset[str], bool], list[Day]] = {}
        self._kinds: dict[tuple[str, int], _Kind] = {}
        self._expected: dict[_Kind, dict[Day, bool]] = {}

    @cached_property
    def releases(self) -> CalendarReach:
        from depthstore.feature_store.build.releases import CalendarReach

        return self.lake.cached(CalendarReach, *CALENDAR_INPUTS)

    @cached_property
    def _sparse(self) -> SparseDays:
        return self.lake.cached(SparseDays, "books", "book_messages")

    def roots(self, view: Definition) -> frozenset[str]:
        """The market tables, `books` and `trades`, that it reads directly or through other views."""
        if view.table_name not in self._roots:
            own = frozenset(MARKET_INPUTS[name] for name in view.inputs if name in MARKET_INPUTS)
            self._roots[view.table_name] = own.union(
                *(self.roots(self.definition(each)) for each in view.upstream)
            )
        return self._roots[view.table_name]

    def timelines(self, view: Definition) -> frozenset[str]:
        """The market tables whose timelines its rows depend on."""
        asked = frozenset(COVERAGE_INPUTS[name] for name in view.inputs if name in COVERAGE_INPUTS)
        return asked | self.roots(view) if view.is_guarded else asked

    def candidates(self, view: Definition) -> list[Day]:
        """Every day that could have a partition, in order."""
        key = self._kind(view)[:2]
        if key not in self._candidates:
            days = {day for name in key[0] for day in self.lake.files(name)}
            self._candidates[key] = sorted(days | {day.shifted(1) for day in days if key[1]})
        return self._candidates[key]

    def wanted(self, view: Definition, among: Among) -> dict[Day, Provenance]:
        days = [day for day in self.candidates(view) if among(day) and self.expects(view, day)]
        if view.sub_minute:
            self._sparse.save()
        return {day: self.provenance(view, day) for day in days}

    def expects(self, view: Definition, day: Day) -> bool:
        """Whether the day should have a partition."""
        kind = self._kind(view)
        known = self._expected.setdefault(kind, {})
        if day not in known:
            fed = self._has_input(kind, day) or (kind.spills and self._has_input(kind, day.shifted(-1)))
            known[day] = fed and not self.verdicts.is_held_back(day)
        return known[day]

    def provenance(self, view: Definition, day: Day) -> Provenance:
        key = view.name, view.version, day
        if key not in self._provenances:
            inputs: dict[str, str] = {}
            reach = days_in_reach(view, day)
            for table in {MARKET_INPUTS[name] for name in view.inputs if name in MARKET_INPUTS}:
                for each in reach:
                    inputs.update(self._market_input(table, each))
            for upstream in map(self.definition, view.upstream):
                made = (each for each in reach if self.expects(upstream, each))
                inputs |= {
                    f"{upstream} {each.date}": self.provenance(upstream, each).fingerprint for each in made
                }
            if view.revision:
                inputs["revision"] = f"{view.revision}{' with unproven levels' * view.accepts_unproven}"
                for table, each in product(self.timelines(view), reach):
                    mark = self.feeds.fingerprint(table, each, looks_ahead(view))
                    inputs[f"timeline of {table} {each.date}"] = f"{mark} {self.verdicts.is_held_back(each)}"
            if any(name in CALENDAR_INPUTS for name in view.inputs):
                start = midnight(day.date)
                inputs["calendar"] = self.releases.fingerprint(*view.reach(start, start + DAY))
            self._provenances[key] = Provenance(str(view), dict(sorted(inputs.items())))
        return self._provenances[key]

    def _market_input(self, table: str, day: Day) -> dict[str, str]:
        """Kept, as most views read the same days."""
        found = self._market_inputs.get((table, day))
        if found is None:
            stored = self.lake.files(table).get(day)
            served = stored is not None and not self.verdicts.is_held_back(day)
            found = {f"{table} {day.date}": stored.fingerprint} if stored and served else {}
            self._market_inputs[table, day] = found
        return found

    def is_current(self, view: Definition, day: Day) -> bool:
        stored = self.lake.files(view.table_name).get(day)
        return stored is not None and stored.fingerprint == self.provenance(view, day).fingerprint

    def has_inputs(self, view: Definition, day: Day) -> bool:
        """Whether the day should have a partition, and all that it is made from is built and judged."""
        reach = days_in_reach(view, day)
        upstream = ((each, near) for each in map(self.definition, view.upstream) for near in reach)
        ready = all(self.is_current(*each) or not self.expects(*each) for each in upstream)
        return ready and self.expects(view, day) and not self.verdicts.unjudged(reach)

    def can_remake(self, view: Definition, day: Day) -> bool:
        return self.is_current(view, day) and self.has_inputs(view, day)

    def served(self, view: Definition, day: Day) -> Stored | None:
        """The partition that a read may use, or None if the day has no rows. It raises if there should be one."""
        self.verdicts.require_judged([day])
        stored = self.lake.files(view.table_name).get(day)
        if self.verdicts.is_held_back(day):
            return None
        if self.is_current(view, day):
            return stored
        if self.expects(view, day):
            state = "has not been built" if stored is None else "is stale, as its inputs have changed"
            raise DepthstoreError(
                f"{view} for {day} {state}. Run `depthstore build`, with that version declared."
            )
        if self._has_input(self._kind(view)._replace(dense_only=False), day):
            raise DepthstoreError(
                f"{view} is not built for {day}, whose books are a minute or more apart. Use a one-minute view, or "
                f'set from_minute_snapshots = ["{view.name}"] under [features] and run `depthstore build`.'
            )
        return None

    def paced_by(self, view: Definition) -> str | None:
        """The table whose pace can keep its rows good for longer: books, or trades if it has a row for each."""
        roots = self.roots(view)
        return "books" if "books" in roots else "trades" if roots and view.cadence is None else None

    def _kind(self, view: Definition) -> _Kind:
        if (view.name, view.version) not in self._kinds:
            roots, upstream = self.roots(view), (self._kind(self.definition(each)) for each in view.upstream)
            windowed = view.cadence is not None or any(each.spills for each in upstream)
            self._kinds[view.name, view.version] = _Kind(
                anchors=roots or frozenset(MARKET_INPUTS.values() if self.lake.files("calendar") else ()),
                spills=windowed and bool(roots) and not view.is_label,
                streams_only=view.streams_only,
                dense_only=view.sub_minute and view.name not in self._asked,
            )
        return self._kinds[view.name, view.version]

    def _has_input(self, kind: _Kind, day: Day) -> bool:
        if kind.streams_only and day not in self.lake.files("book_messages"):
            return False
        if not any(day in self.lake.files(name) for name in kind.anchors) or self.verdicts.is_held_back(day):
            return False
        return not (kind.dense_only and day in self._sparse)


def plan_for(lake: Lake, views: Mapping[str, View]) -> ViewPlan:
    """A plan for building declared views. The rows that it reads are kept for the next one."""
    return ViewPlan(lake, lambda key: views[key].definition, lake.cached(_lookup, "books", "trades"))


def _lookup(lake: Lake) -> Lookup:
    return Lookup(lake, _KEPT_BYTES)
