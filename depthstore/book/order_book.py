"""An order book that is updated from messages, and can be saved and restored."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from depthstore.book import replay
from depthstore.book.checksums import new_checker
from depthstore.book.ladder import TALLIES, Changes, Ladder
from depthstore.book.messages import NO_ID, Rule
from depthstore.book.replay import Replayed
from depthstore.book.sequence import LAST_AT, LAST_ID, OUTCOME, STATE_SIZE
from depthstore.book.stretches import CodedMessages

_SIDES = (("bid", 1.0), ("ask", -1.0))


class OrderBook:
    def __init__(self, saved: Mapping[str, np.ndarray] | None = None) -> None:
        if saved is None:
            state = np.zeros(STATE_SIZE, np.int64)
            state[LAST_ID], state[OUTCOME] = NO_ID, replay.NO_SNAPSHOT
            names = ("suspects", "bid_price", "bid_size", "ask_price", "ask_size")
            saved = {"state": state, "bounds": np.full(2, -np.inf)} | dict.fromkeys(names, np.empty(0))
        self.checkpoint = saved
        """The list columns of a `book_checkpoints` row, with levels best first. It is replaced, never changed."""
        self._checker = new_checker()

    @property
    def outcome(self) -> int:
        """The replay outcome of the last message that was not a duplicate."""
        return int(self.checkpoint["state"][OUTCOME])

    @property
    def last_available_at(self) -> int:
        """Zero before any message."""
        return int(self.checkpoint["state"][LAST_AT])

    def forget(self) -> None:
        """Invalidate the book until the next snapshot."""
        state = self.checkpoint["state"].copy()
        state[OUTCOME] = replay.NO_SNAPSHOT
        self.checkpoint = {**self.checkpoint, "state": state}

    def replay(
        self, new: CodedMessages, rule: Rule, depth: int, wanted: np.ndarray | None = None, cut_to: int = 0
    ) -> Replayed:
        """Apply messages, and return the top `depth` levels after each (wanted) one that leaves a book.

        With `cut_to`, each delta also deletes the levels beyond that depth.
        """
        messages, price, size = new.messages, new.price, new.size.values()
        count, levels = len(messages), int((messages["bids"] + messages["asks"]).sum())
        wanted = np.ones(count, np.bool_) if wanted is None else wanted
        if not levels == len(price.codes) == len(size) or len(wanted) != count:
            raise ValueError(f"the messages own {levels} levels; got {len(price.codes)} and {len(size)}")
        ladder, rungs = self.ladder(price.distinct)
        # Rows of a length that is a power of two would all fall in one cache set.
        room = int(wanted.sum()) // 16 * 16 + 24
        out = Replayed(
            np.empty(count, np.int8),
            np.empty(count, np.int32),
            np.empty((3, room), np.int32),
            np.empty((4 * depth, room)),
            np.empty(levels + ladder.keys.size if cut_to else 0),
        )
        changes = Changes(messages, price.codes, rungs, size, cut_to)
        books = replay.replay(ladder, changes, int(rule), wanted, out)
        self.checkpoint = _saved(ladder)
        return out._replace(counts=out.counts[:, :books], top=out.top[:, :books])

    def ladder(self, new_prices: np.ndarray) -> tuple[Ladder, np.ndarray]:
        """The book on a ladder that has these prices too, and their rungs on each side."""
        saved = self.checkpoint
        prices = np.unique(np.concatenate([new_prices, saved["bid_price"], saved["ask_price"]]))
        keys, sizes = np.stack([prices, -prices[::-1]]), np.zeros((2, len(prices)))
        flags = np.zeros((2, len(prices) // 64 * 64 + 64), np.bool_)
        tally = np.zeros((2, TALLIES), np.int64)
        suspect = np.isin(keys, saved["suspects"])
        for side, (name, sign) in enumerate(_SIDES):
            rungs = np.searchsorted(keys[side], sign * saved[f"{name}_price"])
            sizes[side, rungs], flags[side, rungs] = saved[f"{name}_size"], True
            floor = np.searchsorted(keys[side], saved["bounds"][side])
            tally[side] = (
                len(rungs),
                (rungs >= floor).sum(),
                floor,
                rungs.max(initial=0) // 64,
                suspect[side].sum(),
            )
        present = np.packbits(flags, axis=1, bitorder="little").view("<u8")
        room = np.empty(len(prices), np.int64), np.empty(len(prices)), self._checker
        ladder = Ladder(
            keys, sizes, present, suspect, tally, saved["bounds"].copy(), saved["state"].copy(), *room
        )
        return ladder, np.stack(
            [np.searchsorted(keys[side], sign * new_prices) for side, (_, sign) in enumerate(_SIDES)]
        )


def _saved(ladder: Ladder) -> dict[str, np.ndarray]:
    saved = {"state": ladder.state, "bounds": ladder.bounds, "suspects": ladder.keys[ladder.suspect]}
    for side, (name, sign) in enumerate(_SIDES):
        rungs = np.flatnonzero(ladder.sizes[side])[::-1]
        saved[f"{name}_price"], saved[f"{name}_size"] = (
            sign * ladder.keys[side, rungs],
            ladder.sizes[side, rungs],
        )
    return saved
