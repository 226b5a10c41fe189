"""An instrument-day of an update stream: replayed once, into `books` and its companion tables."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pyarrow as pa

from depthstore.book import replay
from depthstore.book.messages import Rule, bound_snapshots
from depthstore.book.order_book import OrderBook
from depthstore.book.stretches import CodedMessages, stretches
from depthstore.ingest.days.choice import Part
from depthstore.ingest.days.encodings import encoded
from depthstore.ingest.days.gaps import GapFinder
from depthstore.ingest.days.inputs import DayInputs
from depthstore.ingest.days.plan import DayPlan, continues, is_built, since_anchor
from depthstore.ingest.days.splice import splice
from depthstore.ingest.days.stream_rows import (
    Stretch,
    book_rows,
    check_rows,
    message_rows,
    update_rows,
)
from depthstore.ingest.days.treatment import Treatment
from depthstore.lake import Lake, Staged
from depthstore.market.schemas import books_table
from depthstore.market.stored_stream import StoredStream

_WRITTEN_BEHIND = 2
_LONG_DAY = 4_000
"""From this many messages, our own pages write `books` faster than PyArrow does."""


def write_day(lake: Lake, plan: DayPlan, day_inputs: DayInputs, book: OrderBook) -> dict[str, Staged]:
    """Replay the day and stage its tables. `book` is advanced in place from the opening to the closing book."""
    depth, gaps = lake.settings.depth, GapFinder(plan.day, book)
    sequence = levels = 0
    is_long = sum(part.piece.rows for part in plan.parts) >= _LONG_DAY
    with ExitStack() as stack:
        tables = (books_table(depth), *plan.companions)
        out = {
            each.name: stack.enter_context(lake.writer(each, plan.day, plan.provenance)) for each in tables
        }
        updates_thread, books_thread = (stack.enter_context(ThreadPoolExecutor(1)) for _ in range(2))
        writing: deque[Future[None]] = deque()

        def write_updates(stretch: Stretch) -> None:
            out["book_updates"].write_coded(*update_rows(stretch))
            # Readers expect one row group a stretch.
            out["book_messages"].write(message_rows(stretch), len(stretch.messages))

        def write_books(stretch: Stretch) -> None:
            after_gap = gaps.add(stretch.replayed.outcome, stretch.messages["available_at"])
            books = book_rows(stretch, after_gap, plan.treatment.depth)
            if is_long:
                out["books"].write_coded(*encoded(books))
            else:
                out["books"].write(books)
            out["snapshot_checks"].write(check_rows(stretch))

        def save(saved: Mapping[str, np.ndarray]) -> None:
            place = {
                "available_at": saved["state"][replay.LAST_AT],
                "sequence": sequence,
                "level_offset": levels,
            }
            row = {**place, **saved, "rule": int(plan.feed.rule)}
            out["book_checkpoints"].write(pa.table({name: [value] for name, value in row.items()}))

        for stretch in _replay(plan.parts, day_inputs, book, depth):
            writing += (
                updates_thread.submit(write_updates, stretch),
                books_thread.submit(write_books, stretch),
            )
            save(stretch.before)
            sequence, levels = sequence + len(stretch.messages), levels + len(stretch.size.codes)
            while len(writing) > 2 * _WRITTEN_BEHIND:
                writing.popleft().result()
        for each in writing:
            each.result()
        save(book.checkpoint)
        out["gaps"].write(gaps.table())
    return {name: writer.staged for name, writer in out.items()}


def opening_book(lake: Lake, plan: DayPlan, day_inputs: DayInputs) -> OrderBook:
    """Yesterday's saved closing book or, if yesterday is not built, the same book replayed from its sources."""
    book, unbuilt, earlier = OrderBook(), [], plan.previous
    while earlier is not None:
        if is_built(lake, earlier) and not day_inputs.holdings.is_damaged("books", earlier.day):
            stream = StoredStream(lake, earlier.day)
            book = OrderBook(stream.checkpoint(len(stream)))
            break
        unbuilt.append(since_anchor(earlier.parts))
        earlier = None if any(part.piece.anchored for part in unbuilt[-1]) else earlier.previous
    for parts in reversed(unbuilt):
        for _ in _replay(parts, day_inputs, book, 0):
            pass
    return book


def _replay(parts: tuple[Part, ...], day_inputs: DayInputs, book: OrderBook, depth: int) -> Iterator[Stretch]:
    sequence = 0
    for part, rows in _spliced(parts, day_inputs, book):
        for new in stretches(rows):
            stretch = replay_stretch(book, new, part.piece.feed.rule, part.treatment, depth)
            if len(stretch.messages):
                yield stretch._replace(source_id=part.source.source_id, sequence=sequence)
                sequence += len(stretch.messages)


def replay_stretch(
    book: OrderBook, new: CodedMessages, rule: Rule, treatment: Treatment, depth: int
) -> Stretch:
    """Advance the book by these messages. The result has no repeats, and no source or sequence yet."""
    before, messages = book.checkpoint, new.messages
    if rule == Rule.NO_IDS:
        # Rows that come from the lake have the bounds of the facts that held then.
        messages["bid_floor"], messages["ask_ceiling"] = -np.inf, np.inf
        if treatment.snapshot_reach and messages["is_snapshot"].any():
            bound_snapshots(messages, new.price.values())
    replayed = book.replay(new, rule, depth, cut_to=treatment.cut_to)
    if treatment.cut_to:
        new = new.with_deletes(replayed.cut)
    kept = np.flatnonzero(replayed.outcome != replay.REPEAT)
    if len(kept) < len(messages):
        new = new.at(kept)
        replayed = replayed._replace(outcome=replayed.outcome[kept], differing=replayed.differing[kept])
    return Stretch("", *new, replayed, before, 0)


def _spliced(
    parts: tuple[Part, ...], day_inputs: DayInputs, book: OrderBook
) -> Iterator[tuple[Part, Iterator[CodedMessages]]]:
    """Each run of one part's messages. The book is forgotten where a break before a run would not show."""
    spools = [(part, spool) for part in parts if (spool := day_inputs.spool(part)).rows(part.piece)]
    if len(spools) == 1 and not spools[0][0].replaced:
        yield spools[0][0], spools[0][1].parts(spools[0][0].piece)
        return
    present = [part for part, _ in spools]
    messages = [spool.messages(part.piece) for part, spool in spools]
    cursors = [_Cursor(spool.parts(part.piece)) for part, spool in spools]
    earlier, reached = None, 0
    for i, start, stop in splice(present, messages):
        part = present[i]._replace(piece=present[i].piece._replace(opens_with_snapshot=False))
        if earlier and not messages[i]["is_snapshot"][start] and not continues(earlier, part):
            book.forget()
        yield part, cursors[i].between(start, stop, reached)
        earlier, reached = part, max(reached, int(messages[i]["available_at"][stop - 1]))


class _Cursor:
    """Reads a part's messages forward, a run at a time."""

    def __init__(self, batches: Iterable[CodedMessages]) -> None:
        self._batches = iter(batches)
        self._batch, self._offset = next(self._batches), 0

    def between(self, start: int, stop: int, not_before: int) -> Iterator[CodedMessages]:
        """No message is available before the one that it follows, whatever the two recorders' clocks say."""
        while True:
            end = self._offset + len(self._batch.messages)
            if start < end:
                rows = self._batch
                if start > self._offset or stop < end:
                    rows = rows.at(slice(max(0, start - self._offset), stop - self._offset))
                if rows.messages["available_at"][0] < not_before:
                    rows = rows._replace(messages=rows.messages.copy())
                    rows.messages["available_at"] = rows.messages["available_at"].clip(not_before)
                yield rows
            if stop <= end:
                return
            self._batch, self._offset = next(self._batches), end
