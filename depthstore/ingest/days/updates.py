"""An instrument-day of an update stream: replayed once, into `books` and the tables beside it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from depthstore.book import kernel
from depthstore.book.kernel import Replayed
from depthstore.book.messages import NO_ID, Messages
from depthstore.book.order_book import OrderBook
from depthstore.book.stretches import stretches
from depthstore.ingest.days.gaps import GapFinder
from depthstore.ingest.plan import DayPlan, Part, continues, since_anchor
from depthstore.ingest.sources import Piece
from depthstore.ingest.supply import Supply
from depthstore.lake import Lake, Staged, market
from depthstore.lake.updates import StoredStream
from depthstore.times import MINUTE


class Stretch(NamedTuple):
    """Replayed messages of one source, less the repeats."""

    source_id: str
    new: Messages
    replayed: Replayed
    before: dict[str, np.ndarray]
    last_id_before: int


def write_day(lake: Lake, plan: DayPlan, supply: Supply, book: OrderBook) -> dict[str, Staged]:
    """`book` is the opening book, and is left as the closing one."""
    depth, gaps = lake.settings.depth, GapFinder(plan.day, book)
    sequence = levels = 0
    with ExitStack() as stack:
        tables = (market.books_table(depth), *plan.beside)
        out = {
            each.name: stack.enter_context(lake.writer(each, plan.day, plan.provenance)) for each in tables
        }
        updates_thread, books_thread = (stack.enter_context(ThreadPoolExecutor(1)) for _ in range(2))
        writing: deque[Future[None]] = deque()

        def save(saved: dict[str, np.ndarray]) -> None:
            place = {
                "available_at": saved["state"][kernel.LAST_AT],
                "sequence": sequence,
                "level_offset": levels,
            }
            row = place | saved | {"rule": int(plan.feed.rule)}
            out["book_checkpoints"].write(pa.table({name: [value] for name, value in row.items()}))

        for stretch in _replay(plan.parts, supply, book, depth):
            save(stretch.before)
            messages = _message_rows(stretch, sequence)
            after_gap = gaps.add(stretch.replayed.outcome, stretch.new.messages["available_at"])
            out["book_messages"].write(messages)
            out["snapshot_checks"].write(_check_rows(stretch, messages))
            writing.append(
                updates_thread.submit(
                    lambda s, m: out["book_updates"].write(_update_rows(s, m), 1 << 22), stretch, messages
                )
            )
            writing.append(
                books_thread.submit(
                    out["books"].write, _book_rows(stretch, messages, after_gap, plan.feed.depth)
                )
            )
            while len(writing) > 4:
                writing.popleft().result()
            sequence, levels = sequence + messages.num_rows, levels + len(stretch.new.price)
        for each in writing:
            each.result()
        save(book.checkpoint())
        out["gaps"].write(gaps.table())
    return {name: writer.staged for name, writer in out.items()}


def opening_book(lake: Lake, plan: DayPlan, supply: Supply) -> OrderBook:
    """Yesterday's saved closing book or, if yesterday is not built, the same book replayed from its sources."""
    book, unbuilt, earlier = OrderBook(), [], plan.previous
    while earlier is not None:
        if lake.is_current("books", earlier.day, earlier.provenance):
            stream = StoredStream(lake, earlier.day)
            book = OrderBook.restore(stream.checkpoint(len(stream)))
            break
        unbuilt.append(since_anchor(earlier.parts))
        earlier = None if unbuilt[-1][0].piece.anchored else earlier.previous
    for parts in reversed(unbuilt):
        for _ in _replay(parts, supply, book, 0):
            pass
    return book


def _replay(parts: tuple[Part, ...], supply: Supply, book: OrderBook, depth: int) -> Iterator[Stretch]:
    for i, part in enumerate(parts):
        if i and not part.piece.opens_with_snapshot and not continues(parts[i - 1], part):
            book.forget()
        rows = supply.spool(part).parts(part.piece)
        for new in stretches(_until(rows, parts[i + 1].piece) if i + 1 < len(parts) else rows):
            before, last_id = book.checkpoint(), book.last_id
            replayed = book.replay(new, part.piece.feed.rule, depth)
            kept = np.flatnonzero(replayed.outcome != kernel.REPEAT)
            if len(kept) < len(new.messages):
                new = new.take(kept)
                replayed = replayed._replace(
                    outcome=replayed.outcome[kept], differing=replayed.differing[kept]
                )
            if len(kept):
                yield Stretch(part.source.source_id, new, replayed, before, last_id)


def _until(parts: Iterator[Messages], later: Piece) -> Iterator[Messages]:
    """Where two files overlap, the later one takes over at its first message."""
    for part in parts:
        ids, times = part.messages["update_id"], part.messages["available_at"]
        leads_to_it = (ids == later.first_id) & later.opens_with_snapshot & ~part.messages["is_snapshot"]
        earlier = (ids != NO_ID) & ((ids < later.first_id) | leads_to_it) & (times < later.first_at + MINUTE)
        overlap = np.flatnonzero((times >= later.first_at) & ~earlier)
        if len(overlap):
            yield part.between(0, overlap[0])
            return
        yield part


def _ids(values: np.ndarray) -> pa.Array:
    return pa.array(values, mask=values == NO_ID)


def _message_rows(stretch: Stretch, sequence: int) -> pa.Table:
    messages = stretch.new.messages
    columns = {
        name: (_ids if name.endswith("_id") else pa.array)(messages[name]) for name in messages.dtype.names
    }
    columns["sequence"] = pa.array(np.arange(sequence, sequence + len(messages)))
    return pa.table(columns | {"source_id": pa.repeat(stretch.source_id, len(messages))})


def _update_rows(stretch: Stretch, messages: pa.Table) -> pa.Table:
    new = stretch.new
    counts = np.column_stack([new.messages["bids"], new.messages["asks"]])
    rows = messages.select(["ts", "available_at", "sequence", "update_id", "is_snapshot", "source_id"])
    rows = rows.take(np.repeat(np.arange(len(counts)), counts.sum(axis=1)))
    side = pa.array(["bid", "ask"]).take(np.repeat(np.tile([0, 1], len(counts)), counts.ravel()))
    return (
        rows.append_column("side", side).append_column("price", [new.price]).append_column("size", [new.size])
    )


def _book_rows(
    stretch: Stretch, messages: pa.Table, after_gap: np.ndarray, source_depth: int | None
) -> pa.Table:
    outcome, _, counts, top = stretch.replayed
    rows = messages.select(["ts", "available_at", "sequence", "update_id", "source_id"])
    rows = rows.filter(outcome <= kernel.BOOK_AFTER_LOSS)
    columns = dict(zip(("bid_levels", "ask_levels", "proven_levels"), counts, strict=True))
    columns["source_depth"] = pa.repeat(pa.scalar(source_depth, pa.int32()), rows.num_rows)
    columns["replayed"], columns["after_gap"] = pa.repeat(True, rows.num_rows), after_gap
    complete = 4 * int(counts[:2].min(initial=len(top)))
    for k, name in enumerate(market.level_columns(len(top) // 4)):
        columns[name] = pa.array(top[k], from_pandas=k >= complete)
    return pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | columns)


def _check_rows(stretch: Stretch, messages: pa.Table) -> pa.Table:
    compared = np.flatnonzero(stretch.replayed.differing != kernel.NOT_COMPARED)
    same = np.diff(stretch.new.messages["update_id"], prepend=stretch.last_id_before)[compared] == 0
    rows = messages.take(compared).append_column("same_update_id", [same])
    return rows.append_column("differing_levels", [stretch.replayed.differing[compared]])
