"""Passing the lines of connections and files to the feeds, and keeping the session's clock."""

import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from depthstore.feature_store.live.follow import Followed
from depthstore.feature_store.live.market import Rows, key_of, times_of
from depthstore.feature_store.live.origins import Origin, Tally
from depthstore.feature_store.live.views import Views
from depthstore.features.inputs import Instrument
from depthstore.ingest.sources.options import IngestSettings, Options
from depthstore.ingest.sources.registry import registered
from depthstore.ingest.sources.scanner import SourceScanner
from depthstore.market.timeline import NEVER
from depthstore.times import MILLISECOND, MINUTE, SECOND

_MOST_WAITING_BYTES, _MOST_WAITING_SECONDS = 256 << 10, 0.5


class Connection:
    """Its lines wait, to be read together when a read needs them."""

    def __init__(self, origin: Origin) -> None:
        self.origin, self.waiting, self.waiting_since = origin, bytearray(), 0.0


class Intake:
    """`served` are the views that are kept up to date. `latency` replaces that of the settings."""

    def __init__(self, views: Views, served: list[str], latency: int | None) -> None:
        self._views, self._market, self._served, self._latency = views, views.market, served, latency
        self.tally = Tally()
        self.fed_until: dict[Instrument, int] = {}
        self.read_until: dict[Instrument, int] = {}
        self.clock, self._moved_at = 0, time.monotonic()
        """The latest time of a frame or a read."""
        self._connections: dict[tuple[str | None, str | None, str], Connection] = {}
        self._followed: list[Followed] = []
        self._is_untidy = False

    def now(self) -> int:
        return self.clock + int((time.monotonic() - self._moved_at) * SECOND)

    def feed(self, line: bytes, venue: str | None, symbol: str | None, name: str) -> None:
        if (key := (venue, symbol, name)) not in self._connections:
            settings = self._market.past.lake.settings.section("ingest", IngestSettings)
            options = Options(venue, symbol, mappings=settings.mappings)
            latency = self._latency or round(settings.latency_ms * MILLISECOND)
            origin = Origin(" ".join(filter(None, ["feed", *key])), options, latency, self.tally)
            self._connections[key] = Connection(origin)
        connection, now = self._connections[key], time.monotonic()
        try:
            is_due = now > connection.waiting_since + _MOST_WAITING_SECONDS
            if connection.waiting and (is_due or len(connection.waiting) > _MOST_WAITING_BYTES):
                self._take_waiting()
                self._tidy(NEVER)
        finally:
            connection.waiting_since = connection.waiting_since if connection.waiting else now
            connection.waiting += line
            connection.origin.heard_at = now
        # The first lines are read at once, so that a lacking venue is reported where it is lacking.
        if not connection.origin.has_begun:
            self._take_waiting()

    def follow(self, place: Path, given: Mapping[str, str]) -> None:
        ingested = {path for path, each in registered(self._market.past.lake).items() if each.is_unchanged()}
        self._followed.append(Followed(place, partial(self._origin_of, given), self.tally, ingested))

    def catch_up(self, until: int = NEVER, needed_from: int = NEVER) -> None:
        """Take the waiting lines, and the followed files' up to a time. Files take turns in order of time."""
        self._take_waiting()
        tails = [tail for each in self._followed for tail in each.tails()]
        while waiting := [(at, i) for i, tail in enumerate(tails) if (at := tail.first_time()) is not None]:
            at, i = min(waiting)
            self._tidy(min(at, needed_from))
            if at > until:
                break
            batches, tails[i].batches = tails[i].batches, []
            self._take(batches, tails[i].origin)

    def prepare_read(self, first: int, until: Mapping[Instrument, int]) -> None:
        """For requests from `first` on, with each instrument's last."""
        for instrument, last in until.items():
            self._advance(self.read_until, instrument, last, time.monotonic())
        self._market.take_settlements(max(until.values()))
        self._tidy(first)

    def close(self) -> None:
        for each in self._followed:
            each.close()

    def _origin_of(self, given: Mapping[str, str], path: Path) -> Origin:
        """A file's venue, symbol and latency are those that an ingest would give it."""
        known = registered(lake := self._market.past.lake)
        earlier = known[str(path)].given if str(path) in known else {}
        options, latency = SourceScanner(lake, known).options(path, {**earlier, **given})
        return Origin(str(path), options, self._latency or latency, self.tally)

    def _take_waiting(self) -> None:
        for connection in self._connections.values():
            if lines := bytes(connection.waiting):
                connection.waiting.clear()
                self._take(connection.origin.read(lines), connection.origin)

    def _take(self, batches: list[Rows], origin: Origin) -> None:
        for batch in batches:
            key, times = key_of(batch), times_of(batch)
            if key in self._market.arriving and times.min() <= self.read_until.get(key.instrument, 0):
                self.tally.late += 1
            self._advance(self.fed_until, key.instrument, int(times.max()), origin.heard_at)
            self._market.add(batch, origin.key)

    def _advance(self, times: dict[Instrument, int], instrument: Instrument, to: int, at: float) -> None:
        before = times.get(instrument, 0)
        times[instrument] = max(before, to)
        self._is_untidy |= to // MINUTE > before // MINUTE
        if to > self.clock:
            self.clock, self._moved_at = to, at

    def _tidy(self, needed_from: int) -> None:
        """Once a minute of each instrument's time. A read ahead of all frames drops nothing."""
        if self._is_untidy:
            self._is_untidy = False
            now = min(needed_from, max(self.fed_until.values(), default=self.clock))
            self._market.take_settlements(now)
            self._views.trim(self._served, now)
