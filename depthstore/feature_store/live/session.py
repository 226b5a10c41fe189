"""What `store.live` gives."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.live.current_book import current_book
from depthstore.feature_store.live.feeds import LONGEST_WAIT
from depthstore.feature_store.live.intake import Intake
from depthstore.feature_store.live.log import ServedLog
from depthstore.feature_store.live.origins import wall_clock
from depthstore.feature_store.live.reader import LiveReader
from depthstore.feature_store.live.status import LiveStatus, feed_states
from depthstore.feature_store.read import requests as request_frames
from depthstore.feature_store.read.features import age_limit
from depthstore.features.inputs import Instrument
from depthstore.features.view import Duration
from depthstore.lake import Lake
from depthstore.market.timeline import NEVER
from depthstore.times import (
    DAY,
    MINUTE,
    SECOND,
    duration,
    from_micros,
    instant,
    to_micros,
)

_REFRESH_SECONDS = 10
_CLOCK_SLACK = SECOND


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
        self._keep, delay = duration(keep, "keep"), None if latency is None else duration(latency, "latency")
        if not MINUTE <= self._keep <= DAY:
            raise DepthstoreError(f"keep must be from 1m to 1d; got {keep!r}.")
        if delay is not None and delay <= 0:
            raise DepthstoreError(f"latency must be above 0s; got {latency!r}.")
        self._reader = LiveReader(lake, features, self._keep)
        self._served = list(dict.fromkeys(str(column.view) for column in self._reader.served))
        self._intake, self._market = (
            Intake(self._reader.views, self._served, delay),
            self._reader.views.market,
        )
        self._columns = lru_cache(64)(self._reader.asked)
        self._venue, self._symbol = venue, symbol
        self._log = None if log is None else ServedLog(Path(log))
        self._lock, self._is_closed, self._refreshed_at = threading.RLock(), False, time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Write the rest of the log, and close the files."""
        with self._lock:
            self._is_closed = True
            self._intake.close()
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
            self._intake.feed(text, venue or self._venue, symbol or self._symbol, connection)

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
        given = {"venue": venue or self._venue, "symbol": symbol or self._symbol}
        with self._in_use():
            self._intake.follow(place, {name: value for name, value in given.items() if value})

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
            latest = max(self._intake.fed_until.values(), default=None)
            return None if latest is None else from_micros(latest)

    def book(
        self, venue: str | None = None, symbol: str | None = None, *, depth: int | None = None
    ) -> pl.DataFrame:
        """The current book, a row for each level as in the store's. It has no rows in a gap or a silence.

        venue, symbol: needed only as far as several instruments have been fed.
        """
        with self._in_use():
            self._catch_up()
            return current_book(self._market, venue, symbol, depth, self._intake.now())

    def status(self, at: datetime | str | None = None) -> LiveStatus:
        """Why values are null. `at` is by default the time of the last frame or read, plus the time since."""
        with self._in_use():
            until = NEVER if at is None else to_micros(instant(at, "at"))
            self._catch_up(until, until)
            plan, intake = self._reader.plan, self._intake
            keys = {*self._market.arriving}
            for view, instrument in product(
                map(plan.definition, self._served), intake.fed_until | intake.read_until
            ):
                keys |= plan.feeds_of(view, instrument) if view.is_for(instrument) else set()
            now = intake.now() if at is None else until
            problems = [*self._reader.problems.values(), *self._reader.views.problems(now)]
            return LiveStatus(feed_states(self._market, keys, now), problems=problems, **asdict(intake.tally))

    def refresh(self) -> None:
        """Look at the lake again now, as a read does every 10 seconds."""
        with self._in_use():
            self._refreshed_at = time.monotonic()
            if (lake := self._reader.lake.served()) is not self._reader.lake:
                self._reader.use(lake, self._intake.clock)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._lock:
            if self._is_closed:
                raise DepthstoreError("This live session is closed. Open another with store.live(...).")
            yield

    def _prepare(
        self, requests: pl.DataFrame, times: np.ndarray, instruments: list[tuple[str, str, np.ndarray]]
    ) -> None:
        first, last = int(times.min()), int(times.max())
        self._catch_up(last, first)
        if last > max(wall_clock() + _CLOCK_SLACK, self._intake.clock):
            raise DepthstoreError(
                f"{from_micros(last).isoformat()} is in the future, so its frames cannot have been fed."
            )
        if last - first > self._keep + LONGEST_WAIT:
            raise DepthstoreError(
                "The requests span more than the live window. Read earlier times from the store."
            )
        until = {Instrument(venue, symbol): int(times[rows].max()) for venue, symbol, rows in instruments}
        for instrument, (*_, rows) in zip(until, instruments, strict=True):
            if instrument not in self._intake.read_until and instrument not in self._intake.fed_until:
                self._require_known(requests[rows])
        self._intake.prepare_read(first, until)

    def _require_known(self, requests: pl.DataFrame) -> None:
        try:
            self._market.past.reader.instruments(requests)
        except DepthstoreError as error:
            fed = ", ".join(map(str, self._intake.fed_until)) or "none yet"
            raise DepthstoreError(f"{error} Frames have come of: {fed}.") from None

    def _catch_up(self, until: int = NEVER, needed_from: int = NEVER) -> None:
        if time.monotonic() > self._refreshed_at + _REFRESH_SECONDS:
            self.refresh()
        self._intake.catch_up(until, needed_from)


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
