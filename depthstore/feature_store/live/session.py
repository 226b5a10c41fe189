"""What `store.live` gives."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.build.plan import Feed
from depthstore.feature_store.live.books import Books
from depthstore.feature_store.live.feeds import LONGEST_WAIT
from depthstore.feature_store.live.follow import Followed
from depthstore.feature_store.live.log import ServedLog
from depthstore.feature_store.live.market import Rows, key_of, times_of
from depthstore.feature_store.live.origins import Origin, Tally, wall_clock
from depthstore.feature_store.live.reader import LiveReader
from depthstore.feature_store.live.status import Status, feed_states
from depthstore.feature_store.read import requests as request_frames
from depthstore.feature_store.read.features import age_limit
from depthstore.features.arrays import TIME
from depthstore.features.inputs import Instrument
from depthstore.features.view import Duration
from depthstore.ingest.sources.options import IngestSettings, Options
from depthstore.ingest.sources.registry import registered
from depthstore.ingest.sources.scanner import SourceScanner
from depthstore.lake import Lake
from depthstore.market.schemas import LEVEL_FIELDS
from depthstore.market.timeline import NEVER
from depthstore.times import (
    DAY,
    MILLISECOND,
    MINUTE,
    SECOND,
    duration,
    from_micros,
    instant,
    to_micros,
)

_REFRESH_SECONDS = 10
_MOST_WAITING_BYTES = 256 << 10
_CLOCK_SLACK = SECOND
_BOOK: dict[str, Any] = {
    "ts": TIME,
    "available_at": TIME,
    "sequence": pl.Int64,
    "update_id": pl.Int64,
    "proven_levels": pl.Int32,
}


class Live:
    """Frames go in by `feed` or `follow`, and features come out by `get_features`. Threads may share one."""

    def __init__(
        self,
        lake: Lake,
        features: Sequence[str],
        *,
        venue: str | None,
        symbol: str | None,
        log: str | os.PathLike[str] | None,
        keep: Duration,
        latency: Duration | None,
    ) -> None:
        self._keep, self._latency = (
            duration(keep, "keep"),
            None if latency is None else duration(latency, "latency"),
        )
        if not MINUTE <= self._keep <= DAY:
            raise DepthstoreError(f"keep must be from 1m to 1d; got {keep!r}.")
        if self._latency is not None and self._latency <= 0:
            raise DepthstoreError(f"latency must be above 0s; got {latency!r}.")
        self._reader = LiveReader(lake, features, self._keep)
        self._views, self._market = self._reader.views, self._reader.views.market
        self._served = list(dict.fromkeys(str(column.view) for column in self._reader.served))
        self._columns = lru_cache(64)(self._reader.asked)
        self._venue, self._symbol = venue, symbol
        self._log = None if log is None else ServedLog(Path(log))
        self._lock, self._is_closed, self._tally, self._late = threading.RLock(), False, Tally(), 0
        self._connections: dict[tuple[str | None, str | None, str], tuple[Origin, bytearray]] = {}
        self._followed: list[Followed] = []
        self._is_untidy = False
        self._fed_until: dict[Instrument, int] = {}
        self._read_until: dict[Instrument, int] = {}
        self._minutes: dict[object, int] = {}
        self._clock, self._moved_at, self._refreshed_at = 0, time.monotonic(), time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Write the rest of the log, and close the files."""
        with self._lock:
            self._is_closed = True
            for each in self._followed:
                each.close()
            if self._log:
                self._log.write()

    def feed(
        self,
        line: bytes | str | Mapping[str, Any] | list[Any],
        received_at: datetime | int | float | None = None,
        *,
        venue: str | None = None,
        symbol: str | None = None,
        connection: str = "",
    ) -> None:
        """Take one line as a recorder writes it, or one frame with the time at which it was received.

        received_at: a datetime with a zone, `time.time()` or `time.time_ns()`.
        venue, symbol: in place of the session's. Each venue's frames must be told apart, by this or by `connection`.
        connection: a name for frames that are recorded in a file of their own.
        """
        text = _as_line(line, received_at)
        with self._in_use():
            key = venue or self._venue, symbol or self._symbol, connection
            if key not in self._connections:
                ingest = self._reader.lake.settings.section("ingest", IngestSettings)
                latency = self._latency or round(ingest.latency_ms * MILLISECOND)
                name = " ".join(filter(None, ["feed", *key]))
                origin = Origin(name, Options(*key[:2], mappings=ingest.mappings), latency, self._tally)
                self._connections[key] = origin, bytearray()
            origin, waiting = self._connections[key]
            waiting += text
            # Lines are read together when a read needs them. The first are read at once, to report a lacking venue.
            if len(waiting) > _MOST_WAITING_BYTES or not origin.has_begun:
                self._take_lines()
                self._tidy(NEVER)

    def follow(
        self, path: str | os.PathLike[str], *, venue: str | None = None, symbol: str | None = None
    ) -> None:
        """Take the lines of a file, of a folder's files or of those that match a pattern, from their start on.

        It returns at once. Each read first takes what has been written up to its time.
        """
        place = Path(path).expanduser().absolute()
        if not any(mark in str(path) for mark in "*?[") and not place.exists():
            raise DepthstoreError(
                f"There is no file or folder {place}. To wait for files, give a pattern with *."
            )
        given = {
            name: value
            for name, value in (("venue", venue or self._venue), ("symbol", symbol or self._symbol))
            if value
        }
        with self._in_use():
            ingested = {
                path for path, source in registered(self._reader.lake).items() if source.is_unchanged()
            }
            self._followed.append(Followed(place, partial(self._origin_of, given), self._tally, ingested))

    def get_features(
        self,
        requests: Any,
        features: Sequence[str] | None = None,
        *,
        max_age: Duration | None = None,
        with_age: bool = False,
    ) -> pl.DataFrame:
        """As the store's, by default for all of the session's features.

        Every frame that was received by a request's `ts` must have been fed, or written to its file.
        """
        frame, limit = request_frames.as_frame(requests), age_limit(max_age)
        times, instruments = request_frames.times_of(frame), self._reader.instruments(frame)
        if limit is not None and limit > DAY:
            raise DepthstoreError(f"A live read's max_age must be at most 1d; got {max_age!r}.")
        with self._in_use():
            names = (
                None if features is None else (features,) if isinstance(features, str) else tuple(features)
            )
            columns = self._columns(names, tuple(frame.columns))
            if len(times):
                self._prepare(frame, times, instruments)
            served = frame.hstack(self._reader.at(times, instruments, columns, limit, with_age))
            if self._log and len(times):
                self._log.add(served, columns, limit)
        return served

    @property
    def fed_until(self) -> datetime | None:
        """The latest `available_at` of all that has been fed or written. A replay reads at this time."""
        with self._in_use():
            self._catch_up()
            return from_micros(max(self._fed_until.values())) if self._fed_until else None

    def book(
        self, venue: str | None = None, symbol: str | None = None, *, depth: int | None = None
    ) -> pl.DataFrame:
        """The current book, a row for each level as in the store's. It has no rows in a gap or a silence.

        venue, symbol: needed only as far as several instruments have been fed.
        """
        if depth is not None and depth < 1:
            raise DepthstoreError(f"depth must be 1 or more; got {depth}.")
        with self._in_use():
            self._catch_up()
            known = {
                key.instrument: feed for key, feed in self._market.arriving.items() if isinstance(feed, Books)
            }
            chosen = [
                feed
                for key, feed in known.items()
                if venue in (None, key.venue) and symbol in (None, key.symbol)
            ]
            if len(chosen) != 1:
                raise DepthstoreError(
                    f"The venue {venue!r} and the symbol {symbol!r} must name one instrument whose books have been "
                    f"fed: {', '.join(map(str, known)) or 'there is none yet'}."
                )
            found = None if chosen[0].is_silent(np.array([now := self._now()]))[0] else chosen[0].book()
        levels, about = found or (dict.fromkeys(LEVEL_FIELDS, np.empty(0)), dict.fromkeys(_BOOK))
        count = min(max(map(len, levels.values())), depth or NEVER)
        return pl.DataFrame({"level": np.arange(count) + 1}).select(
            pl.lit(now).cast(TIME).alias("requested_at"),
            "level",
            *(
                pl.Series(name, np.append(each, np.full(count, np.nan))[:count], nan_to_null=True)
                for name, each in levels.items()
            ),
            *(pl.lit(about[name], pl.Int64).cast(kind).alias(name) for name, kind in _BOOK.items()),
        )

    def status(self, at: datetime | str | None = None) -> Status:
        """Why values are null. `at` is by default the time of the last frame or read, plus the time since."""
        with self._in_use():
            self._catch_up(NEVER if at is None else to_micros(instant(at, "at")))
            plan, arriving = self._reader.plan, self._market.arriving
            instruments = {*self._fed_until, *self._read_until}
            read = (
                plan.feeds_of(plan.definition(view), each)
                for view in self._served
                for each in instruments
                if plan.definition(view).is_for(each)
            )
            now = self._now() if at is None else to_micros(instant(at, "at"))
            unused = [
                f"The {key.table} of {key.instrument} also come as {name}, which is not used."
                for key, name in self._market.passed_over.items()
            ]
            feeds, tally = feed_states(self._market, list(set[Feed](arriving).union(*read)), now), self._tally
            problems = [*self._reader.problems.values(), *unused]
            return Status(feeds, tally.lines, tally.garbled, tally.last_error, self._late, problems)

    def refresh(self) -> None:
        """Look at the lake again now, as a read does every 10 seconds."""
        with self._in_use():
            self._refreshed_at = time.monotonic()
            if (lake := self._reader.lake.served()) is not self._reader.lake:
                self._reader.use(lake, self._clock)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._lock:
            if self._is_closed:
                raise DepthstoreError("This live session is closed. Open another with store.live(...).")
            yield

    def _origin_of(self, given: Mapping[str, str], path: Path) -> Origin:
        """A file's venue, symbol and latency are those that an ingest would give it."""
        known = registered(lake := self._reader.lake)
        earlier = known[str(path)].given if str(path) in known else {}
        options, latency = SourceScanner(lake, known).options(path, {**earlier, **given})
        return Origin(str(path), options, self._latency or latency, self._tally)

    def _prepare(
        self, requests: pl.DataFrame, times: np.ndarray, instruments: list[tuple[str, str, np.ndarray]]
    ) -> None:
        first, last = int(times.min()), int(times.max())
        self._catch_up(last, first)
        if last > max(wall_clock() + _CLOCK_SLACK, self._clock):
            raise DepthstoreError(
                f"{from_micros(last).isoformat()} is in the future, so its frames cannot have been fed."
            )
        if last - first > self._keep + LONGEST_WAIT:
            raise DepthstoreError(
                "The requests span more than the live window. Read earlier times from the store."
            )
        for venue, symbol, rows in instruments:
            if (key := Instrument(venue, symbol)) not in self._read_until and key not in self._fed_until:
                try:
                    self._market.past.reader.instruments(requests[rows])
                except DepthstoreError as error:
                    fed = ", ".join(map(str, self._fed_until)) or "none yet"
                    raise DepthstoreError(f"{error} Frames have come of: {fed}.") from None
            self._read_until[key] = max(int(times[rows].max()), self._read_until.get(key, 0))
        self._move_clock(last)
        self._market.take_settlements(last)
        self._note_minute(None, last)
        self._tidy(first)

    def _catch_up(self, until: int = NEVER, needed_from: int = NEVER) -> None:
        """Take the waiting lines, and the followed files' up to a time. Files take turns in order of time."""
        if time.monotonic() > self._refreshed_at + _REFRESH_SECONDS:
            self.refresh()
        self._take_lines()
        tails = [tail for each in self._followed for tail in each.tails()]
        while waiting := [(at, i) for i, tail in enumerate(tails) if (at := tail.first_time()) is not None]:
            at, i = min(waiting)
            self._tidy(min(at, needed_from))
            if at > until:
                break
            batches, tails[i].batches = tails[i].batches, []
            self._take(batches, tails[i].origin)

    def _take_lines(self) -> None:
        for origin, waiting in self._connections.values():
            if waiting:
                lines = bytes(waiting)
                waiting.clear()
                self._take(origin.read(lines), origin)

    def _take(self, batches: list[Rows], origin: Origin) -> None:
        for batch in batches:
            key, times = key_of(batch), times_of(batch)
            last = int(times.max())
            self._late += (
                int(times.min()) <= self._read_until.get(key.instrument, 0) and key in self._market.arriving
            )
            self._fed_until[key.instrument] = max(last, self._fed_until.get(key.instrument, 0))
            self._move_clock(last)
            self._note_minute(key.instrument, last)
            self._market.add(batch, origin.key)

    def _move_clock(self, to: int) -> None:
        if to > self._clock:
            self._clock, self._moved_at = to, time.monotonic()

    def _now(self) -> int:
        return self._clock + int((time.monotonic() - self._moved_at) * SECOND)

    def _note_minute(self, key: object, at: int) -> None:
        if self._minutes.get(key, 0) < at // MINUTE:
            self._minutes[key], self._is_untidy = at // MINUTE, True

    def _tidy(self, needed_from: int) -> None:
        """Once a minute of the feeds' time."""
        if self._is_untidy:
            self._is_untidy = False
            now = min(self._clock, needed_from)
            now = min(now, max(self._fed_until.values())) if self._fed_until else now
            self._market.take_settlements(now)
            self._views.trim(self._served, now)


def _as_line(frame: object, received_at: object) -> bytes:
    text = json.dumps(frame) if isinstance(frame, Mapping | list) else frame
    if not isinstance(text, str | bytes | bytearray | memoryview):
        raise DepthstoreError(f"A line must be text, bytes or parsed JSON; got {type(frame).__name__}.")
    line = text.encode(errors="replace") if isinstance(text, str) else bytes(text)
    if received_at is None:
        return line if line.endswith(b"\n") else line + b"\n"
    if isinstance(received_at, float):
        received_at = round(received_at * SECOND)
    elif not isinstance(received_at, int | np.integer):
        received_at = to_micros(instant(received_at, "received_at"))  # type: ignore[arg-type]
    return b"%d %s\n" % (received_at, line.replace(b"\n", b" "))
