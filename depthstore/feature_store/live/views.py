"""The rows of views over a rolling window: computed when a read needs them, and again from where a feed changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import polars as pl

from depthstore.feature_store.build.compute import compute
from depthstore.feature_store.build.inputs import Inputs, columns_of
from depthstore.feature_store.build.plan import Known, ViewPlan
from depthstore.feature_store.build.reach import InstrumentFeed
from depthstore.feature_store.live.books import PolledBooks
from depthstore.feature_store.live.feeds import LONGEST_WAIT
from depthstore.feature_store.live.market import Market
from depthstore.feature_store.live.past import Past, day_at, day_spans
from depthstore.feature_store.live.window import Window
from depthstore.features.arrays import micros
from depthstore.features.inputs import Input, Instrument
from depthstore.features.view import Definition, Span, View
from depthstore.lake import Day
from depthstore.market.size_units import size_unit_of_books
from depthstore.market.timeline import NEVER, default_max_age
from depthstore.times import DAY, MINUTE, SECOND, from_micros

if TYPE_CHECKING:
    from depthstore.feature_store.live.reader import LiveVersions

Predict = Callable[[View, Span], pl.DataFrame | None]
_LEAST_STEP = 30 * SECOND
"""A window is trimmed when it can lose this much."""


class LivePlan(ViewPlan):
    """The lake's plan, with the timelines of the live feeds."""

    def __init__(self, market: Market) -> None:
        super().__init__(market.past.lake, market.past.plan.definition)
        self.feeds = self.verdicts = cast(Any, market)
        self._known = Known(self.lake)
        self._arriving = market.arriving

    def open_ended(self, view: Definition, day: Day) -> list[InstrumentFeed]:
        """A read says that all frames up to its time have come. The lake's recordings promise no such thing."""
        return [feed for feed in super().open_ended(view, day) if feed not in self._arriving]


class LiveInputs(Inputs):
    def __init__(self, views: Views) -> None:
        super().__init__(LivePlan(views.market))
        self._views = views
        self._columns: dict[str, list[str]] = {}

    def rows_of(self, view: Definition, name: str, days: list[Day], start: int, end: int) -> pl.DataFrame:
        read, market = view.inputs[name], self._views.market
        if read.source == "gaps" and days:
            stored = Inputs(market.past.plan).rows_of(view, name, days, start, end)
            return market.gaps(Instrument(*days[0][:2]), stored)
        if not read.has_stamps:
            return super().rows_of(view, name, days, start, end)
        rows = (
            self._views.rows(read, Instrument(*days[0][:2]), start, end)
            if days
            else self._views.no_rows(read)
        )
        if (key := f"{read.source} {read.columns}") not in self._columns:
            self._columns[key] = columns_of(view, name, rows.columns)
        return rows if rows.columns == self._columns[key] else rows[self._columns[key]]


class Views:
    """Every view's window for every instrument. `keep` is how far back a read may go."""

    def __init__(self, past: Past, versions: LiveVersions, predict: Predict, keep: int) -> None:
        self.market, self.versions, self.predict, self._keep = (
            Market(past, self._on_change),
            versions,
            predict,
            keep,
        )
        self.inputs = LiveInputs(self)
        self._windows: dict[tuple[str, Instrument], ViewWindow] = {}
        self._readers: dict[InstrumentFeed, list[ViewWindow]] = {}

    def window(self, view: str, instrument: Instrument) -> ViewWindow:
        if (view, instrument) not in self._windows:
            window = self._windows[view, instrument] = ViewWindow(
                self, self.market.past.views[view], instrument
            )
            for feed in window.feeds:
                self._readers.setdefault(feed, []).append(window)
        return self._windows[view, instrument]

    def rows(self, read: Input, instrument: Instrument, start: int, end: int) -> pl.DataFrame:
        if read.feed:
            return self.market[InstrumentFeed(read.feed, instrument)].rows(read.source, start, end)
        return self.window(read.source, instrument).up_to(start, end).between(start, end)

    def no_rows(self, read: Input) -> pl.DataFrame:
        past = self.market.past
        if read.feed:
            return past.rows(read.source, Instrument("", ""), 0, 0)
        return pl.DataFrame(self.versions.table(past.views[read.source].definition).schema.empty_table())

    def use(self, past: Past) -> None:
        """Take a newer lake, which may have more of a calendar, a series or a model's folds."""
        self.market.use(past)
        self.inputs = LiveInputs(self)
        for window in self._windows.values():
            window.rewind(max(window.settled, window.opened_at))

    def trim(self, served: list[str], now: int) -> None:
        """Compute the rows that can no longer change, and drop those that nothing can need again."""
        for instrument in {key.instrument for key in self.market.arriving}:
            for view in served:
                self.window(view, instrument)
        needed: dict[tuple[str, Instrument], int] = {}
        for view in reversed(self.market.past.views):
            for (name, instrument), window in list(self._windows.items()):
                if name == view:
                    window.settle(now, self._keep, needed.get((view, instrument), NEVER))
                    for key, since in window.needs():
                        needed[key] = min(since, needed.get(key, NEVER))
        for feed in self.market.feeds():
            own = {source: since for (source, each), since in needed.items() if each == feed.key.instrument}
            feed.trim(own, (min(now, feed.last) if feed.last > 0 else now) - self._keep)
        self.market.forget_starts(self._keep)

    def problems(self, now: int) -> Iterator[str]:
        for key, name in self.market.passed_over.items():
            yield f"The {key.table} of {key.instrument} also come as {name}, which is not used."
        for (view, instrument), window in self._windows.items():
            if window.lacks_before > now - DAY:
                yield (
                    f"{view} of {instrument} lacks rows before {from_micros(window.lacks_before).isoformat()}, as a "
                    "feed came later than its window stays open. What reaches back there is null."
                )

    def _on_change(self, feed: InstrumentFeed, since: int, begins: bool) -> None:
        for window in self._readers.get(feed, ()):
            if begins and (since < window.settled or window.can_reopen):
                window.close()
            else:
                window.rewind(since)


class ViewWindow:
    """One view's rows for one instrument. The first come from the lake, as far as its feeds had got there."""

    def __init__(self, views: Views, view: View, instrument: Instrument) -> None:
        self._views, self._market, self.view, self.instrument = views, views.market, view, instrument
        self.feeds = sorted(views.inputs.plan.feeds_of(view.definition, instrument))
        self.close()

    def close(self) -> None:
        self._window: Window | None = None
        self.opened_at = self._until = -NEVER
        self.settled = -NEVER
        """Rows before this time are final, and their inputs may be gone."""
        self.lacks_before = -NEVER
        """Rows before this time were settled, or their inputs dropped, before a feed had caught up."""

    @property
    def can_reopen(self) -> bool:
        return all(self._market[feed].is_intact for feed in self.feeds)

    @property
    def complete_from(self) -> int:
        dropped = self._window.since if self._window and not self.can_reopen else -NEVER
        return max(self.lacks_before, dropped)

    @cached_property
    def max_age(self) -> int:
        view = self.view.definition
        return default_max_age(view.cadence or 0) if view.max_age is None else view.max_age

    def up_to(self, start: int, end: int) -> Window:
        """The window, once it has the rows of this half-open span."""
        window = self._window
        if window is None or (not window.since <= start <= self._until + LONGEST_WAIT and self.can_reopen):
            window = self._window = self._open(start, end)
        if end > self._until:
            if self._may_have_rows(self._until, end):
                self._compute(window, end)
            self._until = end
        return window

    def rewind(self, time: int) -> None:
        if time < self.settled:
            time = self.lacks_before = self.settled
        if self._window and time < self._until:
            self._until = time
            self._window.drop_from(time)

    def settle(self, now: int, keep: int, needed_from: int) -> None:
        """It waits for its slowest feed, as that one's next row can change what follows its last."""
        lasts = [self._market[feed].last for feed in self.feeds]
        now = min(now, max(lasts)) if lasts and min(lasts) > 0 else now
        settled = max(now - LONGEST_WAIT, min([now, *lasts])) - keep
        if settled >= self.settled + _LEAST_STEP:
            start = min(settled - self.max_age, needed_from)
            self.up_to(min(start, self._until) if self._window else start, settled).drop_before(start)
            self.settled = settled

    def needs(self) -> list[tuple[tuple[str, Instrument], int]]:
        """From when it may yet read each input."""
        since = max(self.settled, 0)
        return [
            ((read.source, read.instrument(self.instrument)), self._reach(since, read))
            for read in self._reads
        ]

    @cached_property
    def _reads(self) -> list[Input]:
        return [read for read in self.view.definition.inputs.values() if read.has_stamps]

    def _reach(self, start: int, read: Input) -> int:
        """A model reads only the last row of each view."""
        return start if self.view.definition.training else self.view.definition.reach(start, start, read)[0]

    def _open(self, start: int, end: int) -> Window:
        past, view = self._market.past, self.view.definition
        until = min((self._market[feed].stored_until(end) for feed in self.feeds), default=end)
        until = min(until, end + LONGEST_WAIT)
        if not past.plan.expects(view, day_at(self.instrument, until)):
            until = until // DAY * DAY
        since, rows = min(start, until), self._views.no_rows(Input(str(view)))
        if past.plan.candidates(view):
            rows = past.rows(str(view), self.instrument, since, until)
            for reach in (MINUTE, DAY):
                if not rows.height or micros(rows)[0] > since:
                    rows = pl.concat(
                        [past.rows(str(view), self.instrument, since - reach, since).tail(1), rows]
                    )
        self.opened_at = self._until = until
        self.lacks_before = -NEVER
        return Window(rows, since)

    def _may_have_rows(self, start: int, end: int) -> bool:
        """False between two bars or two books. A countdown's rows, and a user's, may lie anywhere."""
        view = self.view.definition
        if not view.is_for(self.instrument):
            return False
        if view.cadence and (view.training or (self.view.built_in and not view.per_second)):
            return -start % view.cadence < end - start
        if self.view.built_in and not view.cadence and [read.source for read in self._reads] == ["books"]:
            return self._views.rows(self._reads[0], self.instrument, start, end).height > 0
        return True

    def _compute(self, window: Window, end: int) -> None:
        view = self.view.definition
        if view.streams_only and isinstance(
            self._market[InstrumentFeed("books", self.instrument)], PolledBooks
        ):
            return
        for span in day_spans(self.instrument, self._until, end):
            if (first := self._first_computable(span.start)) > span.start:
                span = span._replace(start=min(first, span.end))
                self.lacks_before = span.start
                window.drop_from(-NEVER)
            rows = self._views.predict(self.view, span) if view.training else self._computed(span)
            if rows is not None and rows.height:
                window.append(self._as_stored(window, rows))
            self._until = span.end

    def _first_computable(self, start: int) -> int:
        """No row is made from an input that lacks part of its reach."""
        first, view = start, self.view.definition
        for read in self._reads:
            instrument = read.instrument(self.instrument)
            if read.feed:
                since = self._market[InstrumentFeed(read.feed, instrument)].complete_from(read.source)
            else:
                upstream = self._views.window(read.source, instrument)
                since = upstream.complete_from
            if since > self._reach(start, read):
                since += 0 if view.training else view.lookback_of(read)
                first = max(first, -(-since // DAY) * DAY if view.restarts_daily else since)
        return first

    def _computed(self, span: Span) -> pl.DataFrame | None:
        view, inputs = self.view.definition, self._views.inputs
        if view.takes_size_unit:
            span = span._replace(
                size_unit=size_unit_of_books(inputs.lake, day_at(self.instrument, span.start))
            )
        rows = compute(self.view, inputs.load(view, span), span)
        return inputs.completed(view, span, rows) if rows is not None and rows.height else None

    def _as_stored(self, window: Window, rows: pl.DataFrame) -> pl.DataFrame:
        """With the table's columns and types. Rows with no `sequence` are numbered on from the day's last."""
        follows = len(window.times) > 0 and window.times[-1] // DAY == micros(rows)[0] // DAY
        if self.view.definition.training and follows and window.rows["prediction"][-1] is None:
            # Only the first null of a run is stored.
            rows = rows.slice(int(rows["prediction"][0] is None))
        if "sequence" not in rows.columns:
            first = window.rows["sequence"][-1] + 1 if follows else 0
            rows = rows.insert_column(2, pl.Series("sequence", np.arange(first, first + rows.height)))
        if rows.columns == window.columns and rows.dtypes == window.types:
            return rows
        return rows[window.columns].cast(window.rows.schema)
