"""What live features take from the lake."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from datetime import date
from functools import cached_property, lru_cache

import polars as pl

from depthstore.feature_store.build.inputs import Inputs
from depthstore.feature_store.build.plan import ViewPlan
from depthstore.feature_store.read.features import FeatureReader
from depthstore.features.inputs import Input, Instrument
from depthstore.features.settings import feature_settings
from depthstore.features.view import REVISION, Definition, Span, View
from depthstore.lake import Day, Lake
from depthstore.times import DAY, day_of

_OWN_USE = {
    "books": ["sequence", "after_gap", "source_depth"],
    "book_updates": ["sequence"],
}
"""The columns that a feed needs itself. Trades and series are narrow, and keep all of theirs."""


def day_spans(instrument: Instrument, start: int, end: int) -> Iterator[Span]:
    """The half-open span, cut at each midnight."""
    while start < end:
        yield Span(*instrument, start, start := min(end, start // DAY * DAY + DAY))


def day_at(instrument: Instrument, time: int) -> Day:
    return Day(*instrument, _date(time // DAY))


@lru_cache(256)
def _date(number: int) -> date:
    return day_of(number * DAY)


class Past:
    """`views` are those that are served and all that they read, each after its inputs. `declared` has them all."""

    def __init__(self, lake: Lake, views: dict[str, View], declared: Mapping[str, View]) -> None:
        self.lake, self.views, self._declared = lake, views, declared
        self.plan = ViewPlan(lake, lambda key: declared[key].definition)
        self.accepts_unproven = feature_settings(lake).accept_unproven_levels

    @cached_property
    def reader(self) -> FeatureReader:
        return FeatureReader(self.lake)

    @cached_property
    def sources(self) -> dict[str, list[str] | None]:
        """The market tables that are kept, with their columns; None is all. Books always are."""
        reads: dict[str, list[Input]] = defaultdict(list, books=[])
        for read in (read for view in self.views.values() for read in view.definition.inputs.values()):
            if read.feed and read.has_stamps:
                reads[read.source].append(read)
            elif read.feed:
                reads.setdefault(read.feed, [])
        columns: dict[str, list[str] | None] = dict.fromkeys(reads)
        for source in reads.keys() & _OWN_USE.keys():
            if all(read.columns is not None for read in reads[source]):
                asked = (name for read in reads[source] for name in read.columns or ())
                columns[source] = list(dict.fromkeys([*asked, *_OWN_USE[source]]))
        return columns

    def rows(self, source: str, instrument: Instrument, start: int, end: int) -> pl.DataFrame:
        """Those of a market table or a view in a half-open span, as a view would be given them."""
        read = {source: Input(source, self.sources.get(source))}
        alone = Definition(
            "live", 1, "", read, 0, None, None, accepts_unproven=self.accepts_unproven, revision=REVISION
        )
        inputs, spans = (
            Inputs(self.plan),
            list(day_spans(instrument, start, end)) or [Span(*instrument, 0, 0)],
        )
        return pl.concat([inputs.load(alone, span)[source] for span in spans])

    def of(self, lake: Lake) -> Past:
        return Past(lake, self.views, self._declared)

    def is_built(self, instruments: Container[tuple[str, str]], since: int) -> bool:
        """Whether these instruments' days from a time on are judged, and their views up to date."""
        plan, first = self.plan, day_of(max(since, 0))
        return not any(
            plan.verdicts.unjudged([day]) or (plan.expects(view, day) and not plan.is_current(view, day))
            for view in (each.definition for each in self.views.values())
            for day in plan.candidates(view)
            if day.date >= first and day[:2] in instruments
        )

    def has(self, table: str, day: Day) -> bool:
        return day in self.lake.files(table) and not self.plan.verdicts.is_held_back(day)
