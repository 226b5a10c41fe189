"""The venue-independent form of an update stream's messages."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

NO_ID = -1


class Rule(IntEnum):
    """How a delta must follow the message before it, and which checksum it may have."""

    NO_IDS = 0
    BYBIT = 1
    BINANCE_SPOT = 2
    BINANCE_FUTURES = 3
    OKX = 4
    """Each delta names the id before it, and ids may reset. Older recordings have a checksum and no ids."""
    OKX_ARCHIVE = 5
    """No ids, but snapshots recur, and are compared with the replay."""
    KRAKEN = 6
    """No ids, and a checksum."""
    COINBASE = 7
    """Ids count a connection's frames, so the reader names the one before, or none after a loss."""

    @property
    def shows_breaks(self) -> bool:
        """Whether a delta that does not follow the book is found out."""
        return self not in (Rule.NO_IDS, Rule.OKX_ARCHIVE)


MESSAGE = np.dtype(
    [
        ("ts", np.int64),
        ("available_at", np.int64),
        ("received_at", np.int64),  # the recorder's own clock, or NO_ID
        ("update_id", np.int64),
        ("first_id", np.int64),  # Binance's U; on Coinbase, the first of the unbroken frames that lead to it
        ("previous_id", np.int64),  # the update id that a delta must follow
        # A snapshot proves the book only between these prices; -inf and inf where the feed keeps it whole.
        # A delta widens the proven range to those of them that are finite.
        ("bid_floor", np.float64),
        ("ask_ceiling", np.float64),
        ("checksum", np.int64),  # the exchange's unsigned CRC-32 of the book after the message, or NO_ID
        ("bids", np.int32),
        ("asks", np.int32),
        # The last so many of each side's changes are not the feed's: they delete levels that left its depth.
        ("cut_bids", np.int32),
        ("cut_asks", np.int32),
        ("is_snapshot", np.bool_),
    ],
    align=True,
)


def new_messages(count: int) -> np.ndarray:
    """Deltas with no ids, no levels and no bounds, for a reader to fill in."""
    messages = np.zeros(count, MESSAGE)
    for name in ("update_id", "first_id", "previous_id", "received_at", "checksum"):
        messages[name] = NO_ID
    messages["bid_floor"], messages["ask_ceiling"] = -np.inf, np.inf
    return messages


def level_offsets(messages: np.ndarray) -> np.ndarray:
    """Message i owns the levels from `offsets[i]` up to `offsets[i + 1]`."""
    offsets = np.zeros(len(messages) + 1, np.int64)
    np.cumsum(messages["bids"] + messages["asks"], out=offsets[1:])
    return offsets


def bound_snapshots(messages: np.ndarray, price: np.ndarray) -> None:
    """Record the prices that each snapshot covered, for feeds whose deltas reach further than their snapshots."""
    offsets = level_offsets(messages)
    for i in np.flatnonzero(messages["is_snapshot"]):
        middle = offsets[i] + messages["bids"][i]
        messages["bid_floor"][i] = price[offsets[i] : middle].min(initial=np.inf)
        messages["ask_ceiling"][i] = price[middle : offsets[i + 1]].max(initial=-np.inf)


def spans(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The indexes of `counts[i]` items from each `starts[i]`, joined."""
    ends = np.cumsum(counts)
    return np.repeat(starts - (ends - counts), counts) + np.arange(ends[-1] if len(ends) else 0)


def levels_of(messages: np.ndarray, places: slice | np.ndarray) -> slice | np.ndarray:
    offsets = level_offsets(messages)
    if isinstance(places, slice):
        start, stop, _ = places.indices(len(messages))
        return slice(offsets[start], offsets[stop])
    return spans(offsets[places], np.diff(offsets)[places])


class Messages(NamedTuple):
    """Whole messages with their levels. Each owns the next `bids` and then `asks` of them."""

    messages: np.ndarray
    price: np.ndarray
    size: np.ndarray

    def at(self, places: slice | np.ndarray) -> Messages:
        levels = levels_of(self.messages, places)
        return Messages(self.messages[places], self.price[levels], self.size[levels])

    def between(self, start: int, stop: int) -> Messages:
        return self.at(slice(start, stop))

    @staticmethod
    def join(parts: Sequence[Messages]) -> Messages:
        messages, price, size = zip(*parts, strict=True)
        return Messages(np.concatenate(messages, dtype=MESSAGE), np.concatenate(price), np.concatenate(size))
