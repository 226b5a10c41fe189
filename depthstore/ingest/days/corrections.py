"""What is left of an update stream after newer bytes. Its deltas apply only to the book that they followed before."""

from collections.abc import Iterator

import numpy as np

from depthstore.book import replay
from depthstore.book.messages import Rule
from depthstore.book.order_book import OrderBook
from depthstore.book.stretches import CodedMessages, stored_stretch, without_deletes
from depthstore.ingest.days.choice import Part
from depthstore.ingest.days.holdings import Holdings
from depthstore.ingest.days.spool import Spool

_FOLLOWABLE = (replay.BOOK, replay.BOOK_AFTER_LOSS, replay.CROSSED)
_NAMING = ("ts", "update_id", "is_snapshot")
_LEVELS = ("bid_price", "bid_size", "ask_price", "ask_size")


def is_after_newer_bytes(part: Part, time: int) -> bool:
    return part.follows_newer_bytes or any(start <= time for start, _ in part.replaced)


def is_corrected(book: OrderBook, part: Part, spool: Spool, start: int, holdings: Holdings) -> bool:
    """Whether `book` is not the one that came before the part's message `start`, or that cannot be shown."""
    columns = [batch.messages[[*_NAMING, "available_at"]].copy() for batch in spool.parts(part.piece)]
    messages = np.concatenate(columns)[: start + 1]
    return not any(
        own.outcome in _FOLLOWABLE
        and all(np.array_equal(own.checkpoint[k], book.checkpoint[k]) for k in _LEVELS)
        for own in _books_before(part, spool, messages, holdings)
    )


def _books_before(part: Part, spool: Spool, messages: np.ndarray, holdings: Holdings) -> Iterator[OrderBook]:
    """The book before the last of these messages: as the lake has it, and as the part's own file gives it."""
    last, rule, cut_to = messages[-1], Rule(part.piece.feed.rule), part.treatment.cut_to
    alike = np.count_nonzero(_is_like(messages[:-1], last))
    for holding in holdings.of(part):
        stream, passed = holding.build.stream(holdings.lake), 0
        for stretch in range(len(stream)) if holding.start <= last["available_at"] < holding.stop else ():
            stored, table = stored_stretch(stream, stretch)
            own = table["source_id"].to_numpy() == part.source.source_id
            places = np.flatnonzero(own & _is_like(stored.messages, last))
            if passed <= alike < passed + len(places):
                book = OrderBook(stream.checkpoint(stretch))
                if place := places[alike - passed]:
                    book.replay(
                        CodedMessages.of(without_deletes(stored.between(0, place))), rule, 0, cut_to=cut_to
                    )
                yield book
                break
            passed += len(places)
    if not spool.merged_with:
        book, left = OrderBook(), len(messages) - 1
        for batch in spool.parts(part.piece):
            if left > 0:
                book.replay(batch.at(np.arange(min(left, len(batch.messages)))), rule, 0, cut_to=cut_to)
            left -= len(batch.messages)
        yield book


def _is_like(messages: np.ndarray, other: np.void) -> np.ndarray:
    return np.asarray(np.logical_and.reduce([messages[k] == other[k] for k in _NAMING]))
