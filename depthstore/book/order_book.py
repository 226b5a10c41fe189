"""A book that is kept up from messages, and can be saved and restored."""

from __future__ import annotations

from typing import Any

import numpy as np

from depthstore.book import kernel
from depthstore.book.kernel import ASKS, BIDS, Book, Replayed
from depthstore.book.messages import NO_ID, Messages, Rule, level_offsets

_SORT_FROM = 4_096
_SIDES = (("bid", BIDS, 1.0), ("ask", ASKS, -1.0))


class OrderBook:
    def __init__(self) -> None:
        empty = np.empty((kernel.ROWS, 0))
        state = np.zeros(kernel.STATE_SIZE, np.int64)
        state[kernel.LAST_ID], state[kernel.OUTCOME] = NO_ID, kernel.NO_SNAPSHOT
        self._book = Book(empty, empty, state, np.full(2, -np.inf), np.zeros(kernel.MAX_SUSPECTS))

    @property
    def outcome(self) -> int:
        """What came of the last message that was no repeat."""
        return int(self._book.state[kernel.OUTCOME])

    @property
    def last_available_at(self) -> int:
        """Zero before any message."""
        return int(self._book.state[kernel.LAST_AT])

    def forget(self) -> None:
        """Have no book until the next snapshot."""
        self._book.state[kernel.OUTCOME] = kernel.NO_SNAPSHOT

    def replay(self, new: Messages, rule: Rule, depth: int, wanted: np.ndarray | None = None) -> Replayed:
        """Apply messages, and give the top `depth` levels after each (wanted) one that leaves a book."""
        count = len(new.messages)
        wanted = np.ones(count, np.bool_) if wanted is None else wanted
        offsets = level_offsets(new.messages)
        if not offsets[-1] == len(new.price) == len(new.size) or len(wanted) != count:
            raise ValueError(
                f"the messages own {offsets[-1]} levels; got {len(new.price)} and {len(new.size)}"
            )
        self._reserve(len(new.price))
        # Rows of a length that is a power of two would all fall in one cache set.
        room = int(wanted.sum()) // 16 * 16 + 24
        out = Replayed(
            np.empty(count, np.int8),
            np.empty(count, np.int32),
            np.empty((3, room), np.int32),
            np.empty((4 * depth, room)),
        )
        books = kernel.replay(self._book, _sorted_if_long(new, offsets), int(rule), wanted, out)
        return out._replace(counts=out.counts[:, :books], top=out.top[:, :books])

    def checkpoint(self) -> dict[str, np.ndarray]:
        """The list columns of a `book_checkpoints` row. Levels are best first."""
        book = self._book
        saved = {"state": book.state.copy(), "bounds": book.bounds.copy()}
        saved["suspects"] = book.suspects[: book.state[kernel.SUSPECTS]].copy()
        for name, side, sign in _SIDES:
            saved[f"{name}_price"] = sign * book.keys[side, : book.state[side]][::-1]
            saved[f"{name}_size"] = book.sizes[side, : book.state[side]][::-1].copy()
        return saved

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> OrderBook:
        restored = cls()
        restored._reserve(max(len(saved["bid_price"]), len(saved["ask_price"])))
        book = restored._book
        book.state[:], book.bounds[:] = saved["state"], saved["bounds"]
        book.suspects[: book.state[kernel.SUSPECTS]] = saved["suspects"]
        for name, side, sign in _SIDES:
            book.keys[side, : book.state[side]] = sign * np.asarray(saved[f"{name}_price"])[::-1]
            book.sizes[side, : book.state[side]] = saved[f"{name}_size"][::-1]
        return restored

    def _reserve(self, more: int) -> None:
        book = self._book
        used = int(max(book.state[BIDS], book.state[ASKS]))
        if book.keys.shape[1] <= used + more:
            keys, sizes = np.empty((2, kernel.ROWS, (used + more) * 5 // 4 + 1))
            keys[:, :used], sizes[:, :used] = book.keys[:, :used], book.sizes[:, :used]
            self._book = book._replace(keys=keys, sizes=sizes)


def _sorted_if_long(new: Messages, offsets: np.ndarray) -> Messages:
    """Levels in no order cost the square of their number, so those of a long message are put best first."""
    long = np.flatnonzero(np.diff(offsets) >= _SORT_FROM)
    price, size = (np.require(values.copy() if len(long) else values, np.float64, "CW") for values in new[1:])
    for i in long:
        middle = offsets[i] + new.messages["bids"][i]
        for levels, sign in ((slice(offsets[i], middle), -1), (slice(middle, offsets[i + 1]), 1)):
            order = np.argsort(sign * price[levels], kind="stable")
            price[levels], size[levels] = price[levels][order], size[levels][order]
    return Messages(new.messages, price, size)
