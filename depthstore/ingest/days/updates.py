"""An instrument-day of an update stream: replayed once, into `books` and its companion tables."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pyarrow as pa

from depthstore.book import replay
from depthstore.book.messages import Rule, bound_snapshots
from depthstore.book.order_book import OrderBook
from depthstore.book.sequence import LAST_AT
from depthstore.book.stretches import CodedMessages, stretches
from depthstore.ingest.days.choice import Part
from depthstore.ingest.days.encodings import encoded
from depthstore.ingest.days.gaps import GapFinder
from depthstore.ingest.days.inputs import DayInputs
from depthstore.ingest.days.plan import DayPlan, is_built, since_anchor
from depthstore.ingest.days.stream_parts import spliced
from depthstore.ingest.days.stream_rows import (
    Sources,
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

_WRITTEN_BEHIND, _BYTES_BEHIND = 2, 128 << 20
"""The most stretches that wait to be written while the next is replayed, and the most bytes of their books."""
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
            out["snapshot_checks"].write(check_rows(stretch))

        def start_books(stretch: Stretch) -> Future[None]:
            """They are encoded here, as compressing them is already the longest task of a thread."""
            after_gap = gaps.add(stretch.replayed.outcome, stretch.messages["available_at"])
            books = book_rows(stretch, after_gap, plan.treatment.depth)
            if is_long:
                return books_thread.submit(out["books"].write_coded, *encoded(books))
            return books_thread.submit(out["books"].write, books)

        def save(saved: Mapping[str, np.ndarray]) -> None:
            place = {
                "available_at": saved["state"][LAST_AT],
                "sequence": sequence,
                "level_offset": levels,
            }
            row = {**place, **saved, "rule": int(plan.feed.rule)}
            out["book_checkpoints"].write(pa.table({name: [value] for name, value in row.items()}))

        for stretch in _replay(plan.parts, day_inputs, book, depth):
            writing += (updates_thread.submit(write_updates, stretch), start_books(stretch))
            save(stretch.before)
            sequence, levels = sequence + len(stretch.messages), levels + len(stretch.size.codes)
            behind = min(_WRITTEN_BEHIND, _BYTES_BEHIND // max(stretch.replayed.top.nbytes, 1))
            while len(writing) > 2 * behind:
                writing.popleft().result()
            del stretch  # Deep books take hundreds of megabytes, which the next stretch needs.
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
    for runs in spliced(parts, day_inputs, book):
        part, ends = runs[0].part, np.cumsum([run.length for run in runs])
        for new in stretches(batch for run in runs for batch in run.batches):
            places = np.searchsorted(ends, np.arange(len(new.messages)), "right")
            sources = Sources(
                [run.part.source.source_id for run in runs[places[0] : places[-1] + 1]], places - places[0]
            )
            stretch = replay_stretch(book, new, part.piece.feed.rule, part.treatment, depth, sources)
            ends -= len(new.messages)
            if len(stretch.messages):
                yield stretch._replace(sequence=sequence)
                sequence += len(stretch.messages)
            del stretch


def replay_stretch(
    book: OrderBook, new: CodedMessages, rule: Rule, treatment: Treatment, depth: int, sources: Sources
) -> Stretch:
    """Advance the book by these messages. The result has no repeats, and no sequence yet."""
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
        new, sources = new.at(kept), sources._replace(codes=sources.codes[kept])
        replayed = replayed._replace(outcome=replayed.outcome[kept], differing=replayed.differing[kept])
    return Stretch(sources, *new, replayed, before, 0)
