"""Every feed of a live session. To a view's plan it stands in for the lake's timelines and verdicts."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from depthstore.feature_store.build.reach import InstrumentFeed, instrument_of
from depthstore.feature_store.live.books import Books, PolledBooks, StreamedBooks
from depthstore.feature_store.live.feeds import ArrivingFeed, StoredFeed
from depthstore.feature_store.live.past import Past
from depthstore.feature_store.live.records import Funding, LiveTrades, States
from depthstore.features.inputs import Instrument
from depthstore.ingest.batches import Series, Snapshots, Trades, Updates
from depthstore.ingest.days.choice import richness
from depthstore.ingest.sources.registry import SNAPSHOTS, UPDATES
from depthstore.lake import Day
from depthstore.market.series import EVENTS, FUNDING
from depthstore.market.timeline import NEVER, NO_SPANS, Timeline
from depthstore.market.trade_gaps import LOST_FRAMES
from depthstore.times import DAY, MINUTE, midnight

Rows = Updates | Snapshots | Trades | Series


def times_of(batch: Rows) -> np.ndarray:
    return (
        batch.messages["available_at"]
        if isinstance(batch, Updates)
        else batch.frame["available_at"].to_numpy()
    )


def key_of(batch: Rows) -> InstrumentFeed:
    table = batch.name if isinstance(batch, Series) else "trades" if isinstance(batch, Trades) else "books"
    return InstrumentFeed(table, Instrument(batch.venue, batch.symbol))


class _Start(NamedTuple):
    """Which stream a feed took, and its first batches for as long as it may have to begin again."""

    rank: tuple[Any, ...]
    batches: list[tuple[Rows, str]]


class Market:
    """`on_change` hears from which time a feed has changed, and whether it has begun again."""

    def __init__(self, past: Past, on_change: Callable[[InstrumentFeed, int, bool], None]) -> None:
        self.past, self._on_change = past, on_change
        self.arriving: dict[InstrumentFeed, ArrivingFeed] = {}
        self.passed_over: dict[InstrumentFeed, str] = {}
        """The name of a second stream of the same rows, which is not used."""
        self._stored: dict[InstrumentFeed, StoredFeed] = {}
        self._starts: dict[InstrumentFeed, _Start] = {}

    def __getitem__(self, key: InstrumentFeed) -> StoredFeed:
        if key not in self.arriving and key not in self._stored:
            self._stored[key] = StoredFeed(self.past, key)
        return self.arriving.get(key) or self._stored[key]

    def feeds(self) -> list[StoredFeed]:
        return [*self.arriving.values(), *self._stored.values()]

    def add(self, batch: Rows, origin: str) -> None:
        """Of two streams of one table, such as two depths, it takes the one that a backfill would."""
        key, feed = key_of(batch), self.arriving.get(key_of(batch))
        if key.table not in self.past.sources:
            return
        kind = (
            UPDATES
            if isinstance(batch, Updates)
            else SNAPSHOTS
            if isinstance(batch, Snapshots)
            else key.table
        )
        rank = (
            ()
            if key.table == FUNDING.name
            else (*richness(kind, batch.feed, batch.feed.depth), batch.feed.name)
        )
        if feed is None or (rank > self._starts[key].rank and feed.last < feed.seam + MINUTE):
            self._begin(key, _Start(rank, [(batch, origin)]))
        elif rank == self._starts[key].rank:
            if self._starts[key].batches:
                self._starts[key].batches.append((batch, origin))
            self._add(feed, batch, origin)
        else:
            self.passed_over[key] = batch.feed.name + (
                f" of depth {batch.feed.depth}" if batch.feed.depth else ""
            )

    def take_settlements(self, now: int) -> None:
        for key, feed in self.arriving.items():
            if isinstance(feed, Funding):
                self._on_change(key, feed.settle(now), False)

    def use(self, past: Past) -> None:
        """Take a newer lake. A feed begins again if that has rows between those that it had and its first frame."""
        self.past, self._stored = past, {}
        for key, feed in list(self.arriving.items()):
            feed.past, start = past, self._starts[key]
            since = max(feed.stored_last + 1, feed.seam - DAY)
            if start.batches and past.rows(key.table, key.instrument, since, feed.seam).height:
                self._begin(key, start)

    def forget_starts(self, keep: int) -> None:
        for key, feed in self.arriving.items():
            if feed.last > feed.seam + keep:
                self._starts[key].batches.clear()

    def timeline(self, table: str, days: Sequence[Day], ahead: bool = True) -> Timeline:
        return (
            self[InstrumentFeed(table, instrument_of(days[0]))].timeline(days, ahead)
            if days
            else Timeline(NO_SPANS)
        )

    def faults(self, table: str, day: Day) -> np.ndarray:
        return self[InstrumentFeed(table, instrument_of(day))].faults(day)

    def max_ages(self, table: str, day: Day, times: np.ndarray) -> np.ndarray:
        return self[InstrumentFeed(table, instrument_of(day))].max_ages(day, times)

    def is_held_back(self, day: Day) -> bool:
        """A day that frames have come for is judged only when it is backfilled."""
        if not self.past.plan.verdicts.is_held_back(day):
            return False
        seams = (feed.seam for key, feed in self.arriving.items() if key.instrument == instrument_of(day))
        return min(seams, default=NEVER) >= midnight(day.date) + DAY

    def require_judged(self, days: Iterable[Day]) -> None:
        """The lake's days are checked as they are read."""

    def gaps(self, instrument: Instrument, stored: pl.DataFrame) -> pl.DataFrame:
        """Rows of `gaps`, given the lake's."""
        if not isinstance(books := self.arriving.get(InstrumentFeed("books", instrument)), Books):
            return stored
        own = pl.DataFrame(books.gaps, stored.cast({pl.Datetime: pl.Int64}).schema, orient="row")
        return pl.concat(
            [stored.filter(pl.col("end_at").to_physical() < books.seam), own.cast(stored.schema)]
        )

    def _begin(self, key: InstrumentFeed, start: _Start) -> None:
        first = start.batches[0][0]
        feed: ArrivingFeed
        if isinstance(first, Updates):
            feed = StreamedBooks(self.past, key, first)
        elif isinstance(first, Snapshots):
            feed = PolledBooks(self.past, key, first)
        elif isinstance(first, Trades) or key.table in EVENTS:
            feed = LiveTrades(self.past, key, first)
        else:
            feed = (Funding if key.table == FUNDING.name else States)(self.past, key, first)
        self.arriving[key], self._starts[key] = feed, start
        self._stored.pop(key, None)
        self._on_change(key, feed.stored_until(feed.seam), True)
        for batch, origin in start.batches:
            self._add(feed, batch, origin)

    def _add(self, feed: ArrivingFeed, batch: Rows, origin: str) -> None:
        instrument = feed.key.instrument
        self._on_change(feed.key, feed.add(batch, origin), False)
        if not (
            isinstance(books := self.arriving.get(InstrumentFeed("books", instrument)), Books) and books.gaps
        ):
            return
        for table in EVENTS:
            events = self.arriving.get(InstrumentFeed(table, instrument))
            if isinstance(events, LiveTrades) and events.origins & books.origins:
                lost = [gap[:2] for gap in books.gaps if gap[3] in LOST_FRAMES]
                self._on_change(events.key, events.lose(np.array(lost, np.int64).reshape(-1, 2)), False)
