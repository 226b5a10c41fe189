"""Messages in stretches of a fixed size, so that stored tables do not depend on how a file was read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from depthstore.book.dictionary import Coded, code
from depthstore.book.messages import MESSAGE, NO_ID, Messages, level_offsets, levels_of, new_messages, spans
from depthstore.market.stored_stream import StoredStream

MOST_MESSAGES = 32_768
MOST_LEVELS = 1_000_000
"""These limits mean that replaying from a checkpoint takes some tens of milliseconds."""


class CodedMessages(NamedTuple):
    """`Messages` with dictionary-coded prices and sizes, which take a quarter of the memory."""

    messages: np.ndarray
    price: Coded
    size: Coded

    @classmethod
    def of(cls, plain: Messages) -> CodedMessages:
        return cls(plain.messages, code(plain.price), code(plain.size))

    def at(self, places: slice | np.ndarray) -> CodedMessages:
        levels = levels_of(self.messages, places)
        return CodedMessages(self.messages[places], self.price.at(levels), self.size.at(levels))

    def with_deletes(self, cut: np.ndarray) -> CodedMessages:
        """With a delete for each level that a replay cut. `cut` has their prices."""
        messages = self.messages.copy()
        own, added = _sides(messages, ""), _sides(messages, "cut_")
        places, count = np.repeat(np.cumsum(own), added), len(self.price.codes)
        order = np.insert(np.arange(count), places, count + np.arange(len(places)))
        messages["bids"] += messages["cut_bids"]
        messages["asks"] += messages["cut_asks"]
        price = Coded.join([self.price, code(cut[: len(places)])])
        size = Coded.join([self.size, code(np.zeros(len(places)))])
        return CodedMessages(messages, price.at(order), size.at(order))

    @staticmethod
    def join(parts: Sequence[CodedMessages]) -> CodedMessages:
        messages, price, size = zip(*parts, strict=True)
        return CodedMessages(np.concatenate(messages, dtype=MESSAGE), Coded.join(price), Coded.join(size))


def without_deletes(stored: Messages) -> Messages:
    """As the feed sent them: the inverse of `CodedMessages.with_deletes`."""
    messages = stored.messages.copy()
    every, added = _sides(messages, ""), _sides(messages, "cut_")
    sent = spans(np.cumsum(every) - every, every - added)
    for side in ("bids", "asks"):
        messages[side] -= messages[f"cut_{side}"]
        messages[f"cut_{side}"] = 0
    return Messages(messages, stored.price[sent], stored.size[sent])


def _sides(messages: np.ndarray, prefix: str) -> np.ndarray:
    """Each message's count of bids and then of asks."""
    return np.column_stack([messages[f"{prefix}bids"], messages[f"{prefix}asks"]]).ravel()


def stretches(parts: Iterable[CodedMessages]) -> Iterator[CodedMessages]:
    held: list[CodedMessages] = []
    for part in parts:
        held.append(part)
        while True:
            room = MOST_MESSAGES - sum(len(each.messages) for each in held[:-1])
            level_room = MOST_LEVELS - sum(len(each.price.codes) for each in held[:-1])
            last = held[-1]
            if len(last.messages) < room and len(last.price.codes) < level_room:
                break
            cut = min(
                room, int(np.searchsorted(level_offsets(last.messages), level_room)), len(last.messages)
            )
            yield CodedMessages.join([*held[:-1], last.at(slice(cut))])
            held = [last.at(slice(cut, None))]
    if any(len(each.messages) for each in held):
        yield CodedMessages.join(held)


def stored_stretch(stream: StoredStream, stretch: int) -> tuple[Messages, pa.Table]:
    """A stored stretch, and its rows of `book_messages`."""
    table = stream.messages(stretch)
    messages = new_messages(table.num_rows)
    # The first release stored fewer columns.
    for name in set(MESSAGE.names or ()).intersection(table.column_names):
        column = table[name]
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.int64())
        messages[name] = (column.fill_null(NO_ID) if column.null_count else column).to_numpy()
    return Messages(messages, *stream.levels(stretch)), table
