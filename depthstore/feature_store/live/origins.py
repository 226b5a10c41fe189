"""A connection's or a file's lines, as batches whose times include the latency."""

import itertools
import time
from dataclasses import dataclass

import numpy as np
import polars as pl

from depthstore.book.stretches import CodedMessages
from depthstore.errors import DepthstoreError, InputError
from depthstore.feature_store.live.market import Rows, key_of, times_of
from depthstore.ingest.batches import Batch, Releases, Updates
from depthstore.ingest.days.spool import MOST_STEP_BACK
from depthstore.ingest.sources.options import Options
from depthstore.ingest.stream import FrameStream
from depthstore.times import MINUTE, from_micros

_numbers = itertools.count(1)


def wall_clock() -> int:
    return time.time_ns() // 1_000


@dataclass
class Tally:
    """Of all the origins of a session."""

    lines: int = 0
    garbled: int = 0
    last_error: str | None = None
    late: int = 0

    def skip(self, problem: object, count: int = 1) -> None:
        self.garbled, self.last_error = self.garbled + count, str(problem)


class Origin:
    def __init__(self, name: str, options: Options, latency: int, tally: Tally) -> None:
        self.name, self._latency, self._tally = name, latency, tally
        self.key = f"{name} {next(_numbers)}"
        """It differs between files that have had one name."""
        self.heard_at = time.monotonic()
        """When its last line came, by that clock."""
        self._stream = FrameStream(name, options)
        self._reached: dict[object, int] = {}

    @property
    def has_begun(self) -> bool:
        return bool(self._reached)

    def read(self, lines: bytes) -> list[Rows]:
        """A line that cannot be read is counted and left out. A wrong venue or symbol raises at the first frame."""
        self._tally.lines += lines.count(b"\n")
        found = (
            self._timed(each)
            for each in self._batches(lines)
            if not isinstance(each, Releases) and len(times_of(each))
        )
        return [each for each in found if len(times_of(each))]

    def _batches(self, lines: bytes) -> list[Batch]:
        try:
            batches, errors = self._stream.push(lines)
        except InputError as error:
            if not self.has_begun:
                problem = str(error).replace("--venue ", "venue=").replace("--symbol", "symbol=")
                raise DepthstoreError(problem) from None
            # The error names no line, as when one has another symbol than the stated one.
            if middle := lines.rfind(b"\n", 0, -1) + 1:
                middle = lines.rfind(b"\n", 0, len(lines) // 2) + 1 or middle
                return self._batches(lines[:middle]) + self._batches(lines[middle:])
            batches, errors = [], [error]
        for each in errors:
            self._tally.skip(each)
        return batches

    def _timed(self, batch: Rows) -> Rows:
        """A garbled time would move the clock, or reopen what is long settled."""
        times, key = times_of(batch), key_of(batch)
        sound = times < wall_clock() + MINUTE
        reached = np.maximum.accumulate(np.where(sound, times, 0).clip(self._reached.get(key, 0)))
        sound &= times >= reached - MOST_STEP_BACK
        self._reached[key] = int(reached[-1])
        if not sound.all():
            odd = from_micros(times[~sound][0]).isoformat()
            problem = f"{self.name}: a frame of {odd} is in the future, or far behind those before it."
            self._tally.skip(problem, int((~sound).sum()))
        if not isinstance(batch, Updates):
            frame = batch.frame.with_columns(pl.Series("available_at", times + self._latency))
            return batch._replace(frame=frame if sound.all() else frame.filter(sound))
        times += self._latency
        return (
            batch
            if sound.all()
            else Updates(*batch[:3], *CodedMessages(*batch[3:]).at(np.flatnonzero(sound)))
        )
