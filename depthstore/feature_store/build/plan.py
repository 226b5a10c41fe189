"""Which partitions a view should have and what each should be made from, worked out from the table logs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from depthstore.errors import DepthstoreError
from depthstore.feature_store.build.folds import prediction_marks
from depthstore.feature_store.build.reach import InstrumentFeed, days_in_reach, instrument_of, looks_ahead
from depthstore.feature_store.build.sparse import SparseDays
from depthstore.features.inputs import CALENDAR_INPUTS, MARKET_INPUTS, Input, Instrument
from depthstore.features.settings import feature_settings
from depthstore.features.view import Definition, View
from depthstore.lake import Day, Lake, Provenance, Stored, fingerprint
from depthstore.lake.derivation import Among
from depthstore.market.feeds import Feeds
from depthstore.market.lookup import Lookup
from depthstore.market.series import FUNDING, series_names
from depthstore.market.size_units import size_unit_of_books
from depthstore.market.timeline import NO_SPANS
from depthstore.market.verdicts import VERDICT_TABLES, Verdicts
from depthstore.times import DAY, midnight

if TYPE_CHECKING:
    from depthstore.feature_store.build.releases import CalendarReach
    from depthstore.feature_store.holds import Holds

_DECIDING = (*VERDICT_TABLES, *CALENDAR_INPUTS, "book_messages", "gaps", "sources")
_KEPT_BYTES = 64 << 20
"""Room for a month of minute snapshots, which several views read in turn."""


class _Kind(NamedTuple):
    """What decides which days a view has. Many views share one."""

    anchors: frozenset[str]
    """The tables on whose days it has rows. Books and trades, if it reads nothing of its own instrument."""
    spills: bool
    """A day's last window closes at midnight, so its row belongs to the next day."""
    streams_only: bool
    dense_only: bool


class Known:
    """What has been worked out for each day. All plans share it while the `_DECIDING` tables stay as they are."""

    def __init__(self, lake: Lake) -> None:
        self.provenances: dict[str, dict[Day, Provenance]] = {}
        self.market_inputs: dict[tuple[str, Day], str | None] = {}
        self.candidates: dict[tuple[frozenset[str], bool], list[Day]] = {}
        self.expected: dict[_Kind, dict[Day, bool]] = {}


class ViewPlan:
    """`definition` gives a view by `name@version`."""

    def __init__(
        self, lake: Lake, definition: Callable[[str], Definition], lookup: Lookup | None = None
    ) -> None:
        self.lake, self.definition = lake, definition
        self.lookup, self.verdicts = lookup or Lookup(lake), Verdicts.of(lake)
        self.feeds = Feeds.of(lake)
        self._asked = feature_settings(lake).from_minute_snapshots
        self._provenances: dict[tuple[str, int], dict[Day, Provenance]] = {}
        self._feeds: dict[tuple[str, Instrument], frozenset[InstrumentFeed]] = {}
        self._roots: dict[str, frozenset[str]] = {}
        self._kinds: dict[tuple[str, int], _Kind] = {}

    @cached_property
    def _known(self) -> Known:
        return self.lake.cached(Known, *_DECIDING, *series_names(self.lake))

    @cached_property
    def releases(self) -> CalendarReach:
        from depthstore.feature_store.build.releases import CalendarReach

        return self.lake.cached(CalendarReach, *CALENDAR_INPUTS)

    @cached_property
    def holds(self) -> Holds:
        from depthstore.feature_store.holds import Holds

        return Holds.of(self.lake)

    @cached_property
    def _sparse(self) -> SparseDays:
        return self.lake.cached(SparseDays, "books", "book_messages")

    def roots(self, view: Definition) -> frozenset[str]:
        """The tables of its own instrument, such as `books`, that it reads directly or through other views."""
        if view.table_name not in self._roots:
            own = [each for each in view.inputs.values() if each.is_own]
            self._roots[view.table_name] = frozenset(each.feed for each in own if each.feed).union(
                *(self.roots(self.definition(each.source)) for each in own if each.is_view)
            )
        return self._roots[view.table_name]

    def feeds_of(self, view: Definition, own: Instrument) -> frozenset[InstrumentFeed]:
        """The feeds of any instrument that it reads when it is computed for `own`."""
        if (key := (view.table_name, own)) not in self._feeds:
            self._feeds[key] = frozenset().union(*(self.behind(each, own) for each in view.inputs.values()))
        return self._feeds[key]

    def behind(self, read: Input, own: Instrument) -> frozenset[InstrumentFeed]:
        """The feeds that one input comes from."""
        if read.is_view:
            return self.feeds_of(self.definition(read.source), read.instrument(own))
        return frozenset([InstrumentFeed(read.feed, read.instrument(own))] if read.feed else [])

    def faults(self, view: Definition, day: Day) -> np.ndarray:
        """The losses on record for that date in any feed that it reads. No row is served across one."""
        feeds = self.feeds_of(view, instrument_of(day))
        return np.concatenate([NO_SPANS, *(self.feeds.faults(each.table, each.on(day)) for each in feeds)])

    def open_ended(self, view: Definition, day: Day) -> list[InstrumentFeed]:
        """The feeds with no rows on the next day, past whose end the view may have rows of this one.

        A settlement of funding is good for hours, so its end says nothing of a recording's.
        """
        feeds = self.feeds_of(view, instrument_of(day)) if looks_ahead(view) and not view.is_label else ()
        return sorted(
            feed
            for feed in feeds
            if feed.table != FUNDING.name and feed.on(day).shifted(1) not in self.lake.files(feed.table)
        )

    def days_to_judge(self, view: Definition, day: Day) -> list[Day]:
        """The instrument-days whose verdicts decide the rows of a view's day."""
        own = instrument_of(day)
        return sorted(
            {
                feed.on(near)
                for read in view.inputs.values()
                for feed in self.behind(read, own)
                for near in days_in_reach(view, day, read)
            }
        )

    def candidates(self, view: Definition) -> list[Day]:
        """Every day that could have a partition, in order."""
        key = self._kind(view)[:2]
        if key not in self._known.candidates:
            days = {day for name in key[0] for day in self.lake.files(name)}
            self._known.candidates[key] = sorted(days | {day.shifted(1) for day in days if key[1]})
        return self._known.candidates[key]

    def wanted(self, view: Definition, among: Among) -> dict[Day, Provenance]:
        days = [day for day in self.candidates(view) if among(day) and self.expects(view, day)]
        if view.sub_minute:
            self._sparse.save()
        return {day: self.provenance(view, day) for day in days}

    def expects(self, view: Definition, day: Day) -> bool:
        """Whether the day should have a partition."""
        if not self._applies(view, day):
            return False
        kind = self._kind(view)
        known = self._known.expected.setdefault(kind, {})
        if day not in known:
            fed = self._has_input(kind, day) or (kind.spills and self._has_input(kind, day.shifted(-1)))
            known[day] = fed and not self.verdicts.is_held_back(day)
        return known[day]

    def provenance(self, view: Definition, day: Day) -> Provenance:
        if (known := self._provenances.get(key := (view.name, view.version))) is None:
            identity = self._identity(view)
            known = self._provenances[key] = (
                self._known.provenances.setdefault(identity, {}) if identity else {}
            )
        if day not in known:
            inputs: dict[str, str] = {}
            for read in view.inputs.values():
                inputs |= self._marks(view, day, read)
            if view.revision:
                inputs["revision"] = f"{view.revision}{' with unproven levels' * view.accepts_unproven}"
                inputs |= {
                    f"end of {feed.table} {feed.instrument}": "open"
                    for feed in self.open_ended(view, day)
                    if self._served(feed.table, feed.on(day))
                }
            if any(each.source in CALENDAR_INPUTS for each in view.inputs.values()):
                start = midnight(day.date)
                inputs["calendar"] = self.releases.fingerprint(*view.reach(start, start + DAY))
            if view.takes_size_unit:
                inputs["size unit"] = str(size_unit_of_books(self.lake, day))
            if view.training:
                inputs |= prediction_marks(self, view, day)
            known[day] = Provenance(str(view), dict(sorted(inputs.items())))
        return known[day]

    def _identity(self, view: Definition) -> str | None:
        """A fingerprint of the view and all that it reads. None behind a model, which depends on other tables too."""
        upstream = [self._identity(self.definition(each)) for each in view.upstream]
        return None if view.training or None in upstream else fingerprint(view.as_json(), upstream)

    def _marks(self, view: Definition, day: Day, read: Input) -> dict[str, str]:
        """The fingerprints of one input's partitions, and of its timelines if the rows depend on them."""
        own, reach, marks = instrument_of(day), days_in_reach(view, day, read), {}

        def place(near: Day) -> object:
            return near.date if near[:2] == own else near

        if read.feed:
            marks = {
                f"{read.feed} {place(near)}": mark
                for near in reach
                if (mark := self._served(read.feed, near))
            }
        elif read.is_view:
            upstream = self.definition(read.source)
            made = (near for near in reach if self.expects(upstream, near))
            marks = {
                f"{upstream} {place(near)}": self.provenance(upstream, near).fingerprint for near in made
            }
        if view.revision and (read.is_coverage or view.joins or view.is_guarded):
            ahead = looks_ahead(view)
            for feed in self.behind(read, own):
                for near in map(feed.on, reach):
                    mark = self.feeds.fingerprint(feed.table, near, ahead)
                    marks[f"timeline of {feed.table} {place(near)}"] = (
                        f"{mark} {self.verdicts.is_held_back(near)}"
                    )
        return marks

    def _served(self, table: str, day: Day) -> str | None:
        """The fingerprint of a market partition that is not held back. Kept, as most views read the same days."""
        if (table, day) not in self._known.market_inputs:
            stored = None if self.verdicts.is_held_back(day) else self.lake.files(table).get(day)
            self._known.market_inputs[table, day] = stored.fingerprint if stored else None
        return self._known.market_inputs[table, day]

    def is_current(self, view: Definition, day: Day) -> bool:
        stored = self.lake.files(view.table_name).get(day)
        return stored is not None and stored.fingerprint == self.provenance(view, day).fingerprint

    def has_inputs(self, view: Definition, day: Day) -> bool:
        """Whether the day should have a partition, and all that it is made from is built and judged."""
        upstream = (
            (self.definition(read.source), near)
            for read in view.inputs.values()
            if read.is_view
            for near in days_in_reach(view, day, read)
        )
        ready = all(self.is_current(*each) or not self.expects(*each) for each in upstream)
        return ready and self.expects(view, day) and not self.verdicts.unjudged(self.days_to_judge(view, day))

    def can_remake(self, view: Definition, day: Day) -> bool:
        return self.is_current(view, day) and self.has_inputs(view, day)

    def served(self, view: Definition, day: Day) -> Stored | None:
        """The partition that a read may use, or None if the day has no rows. It raises if there should be one."""
        self.verdicts.require_judged([day])
        stored = self.lake.files(view.table_name).get(day)
        if self.verdicts.is_held_back(day) or not view.is_for(instrument_of(day)):
            return None
        if self.is_current(view, day):
            return stored
        if self.expects(view, day):
            state = "has not been built" if stored is None else "is stale, as its inputs have changed"
            raise DepthstoreError(
                f"{view} for {day} {state}. Run `depthstore build`, with that version declared."
            )
        if self._applies(view, day) and self._has_input(self._kind(view)._replace(dense_only=False), day):
            raise DepthstoreError(
                f"{view} is not built for {day}, whose books are a minute or more apart. Use a one-minute view, or "
                f'set from_minute_snapshots = ["{view.name}"] under [features] and run `depthstore build`.'
            )
        return None

    def paced_by(self, view: Definition) -> str | None:
        """The table whose pace can keep its rows good for longer: books, or another if it has a row for each."""
        roots = self.roots(view)
        if "books" in roots:
            return "books"
        return None if view.cadence else "trades" if "trades" in roots else min(roots, default=None)

    def _applies(self, view: Definition, day: Day) -> bool:
        """False for an instrument that it does not name, and where every row would be null for lack of another's."""
        own = instrument_of(day)
        needed = (
            feed
            for read in view.inputs.values()
            if not read.is_own and not view.handles_gaps
            for feed in self.behind(read, own)
            if feed.instrument != own
        )
        streams = (Day(*read.instrument(own), day.date) for read in view.streamed)
        return (
            view.is_for(own)
            and not any(map(self._has_only_snapshots, streams))
            and all(
                any(self._served(feed.table, feed.on(day).shifted(by)) for by in (0, -1)) for feed in needed
            )
        )

    def _has_only_snapshots(self, day: Day) -> bool:
        return day in self.lake.files("books") and day not in self.lake.files("book_messages")

    def _kind(self, view: Definition) -> _Kind:
        if (view.name, view.version) not in self._kinds:
            roots, upstream = self.roots(view), (self._kind(self.definition(each)) for each in view.upstream)
            market = frozenset(MARKET_INPUTS.values())
            is_fed = self.lake.files("calendar") or self.feeds_of(view, Instrument("", ""))
            windowed = view.cadence is not None or any(each.spills for each in upstream)
            self._kinds[view.name, view.version] = _Kind(
                anchors=roots & market or roots or (market if is_fed else frozenset()),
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
