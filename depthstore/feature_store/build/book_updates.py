"""The input `book_updates`. It is replayed from checkpoints a stretch at a time, so a day is never all in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from depthstore.features.arrays import TIME, micros
from depthstore.lake import Day, Lake
from depthstore.market import lookup
from depthstore.market.companions import companion
from depthstore.market.schemas import BOOK_CHECKPOINTS
from depthstore.market.stored_stream import PARTIAL, StoredStream, snapshot_reach

if TYPE_CHECKING:
    from depthstore.book.messages import Messages

SIDES = pl.Enum(["bid", "ask"])
SCHEMA = pl.Schema(
    {
        "ts": TIME,
        "available_at": TIME,
        "sequence": pl.Int64(),
        "is_snapshot": pl.Boolean(),
        "side": SIDES,
        "price": pl.Float64(),
        "size": pl.Float64(),
        "previous_size": pl.Float64(),
        "level": pl.Int32(),
        "at_edge": pl.Boolean(),
    }
)


def stretch_edges(lake: Lake, day: Day) -> np.ndarray:
    """Stretch k has the changes from the k-th of these times to the next, inclusive. Empty without a stream."""
    stored = companion(lake, BOOK_CHECKPOINTS.name, day)
    if stored is None:
        return np.empty(0, np.int64)
    return lookup.micros(lake.parquet(stored).read(["available_at"], use_threads=False)["available_at"])


class StreamFacts(NamedTuple):
    rule: int
    depth: int | None
    snapshot_reach: str


def level_changes(
    checkpoint: Mapping[str, np.ndarray],
    new: Messages,
    feed: StreamFacts,
    first_sequence: int,
    columns: Sequence[str],
    accepts_unproven: bool,
) -> pl.DataFrame:
    """The rows of those messages that leave a book. `checkpoint` is the book before them."""
    from depthstore.book.level_changes import describe

    found = describe(checkpoint, new, feed.rule, feed.depth or 0)
    messages = new.messages
    sides = np.column_stack([messages["bids"], messages["asks"]])
    counts, is_partial = sides.sum(axis=1), bool(feed.snapshot_reach)
    if not accepts_unproven and (unsure := is_partial | found.is_partly_proven).any():
        proven = np.where(unsure, found.proven_levels, np.iinfo(np.int32).max)
        found.previous_size[found.level > np.repeat(proven, counts)] = np.nan
    of_messages = {name: messages[name] for name in ("ts", "available_at", "is_snapshot")}
    of_messages["sequence"] = first_sequence + np.arange(len(messages))
    side = np.tile(np.arange(2, dtype=np.uint32), len(messages)).repeat(sides.ravel())
    rows = pl.DataFrame(
        {
            **{
                name: each.repeat(counts)
                for name, each in of_messages.items()
                if name in (*columns, "is_snapshot")
            },
            "side": pl.Series(SIDES.categories, dtype=SIDES).gather(side),
            **{"price": new.price, "size": new.size},
            **{"previous_size": found.previous_size, "level": found.level, "at_edge": found.at_edge},
        }
    )
    if messages["is_snapshot"].any():
        rows = rows.with_columns(previous_size=pl.when(~pl.col("is_snapshot")).then("previous_size"))
    if feed.depth is None:
        # Some feeds are cut off at a depth that they do not state. A partial snapshot's deltas are not.
        rows = rows.with_columns(
            at_edge=False if feed.snapshot_reach == PARTIAL else pl.when(~pl.col("at_edge")).then(False)
        )
    rows = rows.select(pl.col(name).cast(SCHEMA[name]) for name in columns)
    return rows if found.leaves_book.all() else rows.filter(found.leaves_book.repeat(counts))


class BookUpdates:
    """It keeps the stretches of its last read, as the next piece of a day begins in them."""

    def __init__(self, lake: Lake, columns: Sequence[str], accepts_unproven: bool) -> None:
        self._lake, self._columns, self._accepts_unproven = lake, columns, accepts_unproven
        self._days: dict[Day, _StreamDay] = {}
        self._kept: dict[tuple[Day, int], pl.DataFrame] = {}

    def read(self, days: Sequence[Day], start: int, end: int) -> pl.DataFrame:
        self._days = {day: self._days.get(day) or _StreamDay(self._lake, day) for day in days}
        keys = [(day, k) for day, stream in self._days.items() for k in stream.stretches_in(start, end)]
        self._kept = {key: self._kept[key] for key in keys if key in self._kept}
        parts = []
        for day, k in keys:
            if (day, k) not in self._kept:
                self._kept[day, k] = self._days[day].changes(k, self._columns, self._accepts_unproven)
            first, last = np.searchsorted(micros(self._kept[day, k]), [start, end]).tolist()
            parts.append(self._kept[day, k][first:last])
        return pl.concat(parts, rechunk=True) if parts else SCHEMA.to_frame().select(self._columns)


class _StreamDay:
    def __init__(self, lake: Lake, day: Day) -> None:
        self._lake, self._day, self._edges = lake, day, stretch_edges(lake, day)

    def stretches_in(self, start: int, end: int) -> list[int]:
        return list(np.flatnonzero((self._edges[1:] >= start) & (self._edges[:-1] < end)).tolist())

    def changes(self, stretch: int, columns: Sequence[str], accepts_unproven: bool) -> pl.DataFrame:
        from depthstore.book.level_changes import stored_messages

        stream = self._stream
        feed = StreamFacts(stream.rule, self._depth, snapshot_reach(self._lake, self._day))
        before, new = stream.checkpoint(stretch), stored_messages(stream, stretch)
        return level_changes(before, new, feed, stream.first_sequences[stretch], columns, accepts_unproven)

    @cached_property
    def _stream(self) -> StoredStream:
        return StoredStream(self._lake, self._day)

    @cached_property
    def _depth(self) -> int | None:
        """A day has one feed, so its first book speaks for all."""
        books = self._lake.parquet(self._lake.files("books")[self._day])
        first = next(books.iter_batches(1, columns=["source_depth"], use_threads=False), None)
        return None if first is None else first["source_depth"][0].as_py()
