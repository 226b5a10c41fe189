"""Reorder Binance REST snapshots, which arrive after diffs that are newer, so that replay can use them."""

import numpy as np

from depthstore.book.messages import Messages, Rule, level_offsets
from depthstore.times import SECOND

HELD_MESSAGES = 2_000
"""Replay skips a snapshot that arrives more than this many diffs late."""
_FRESH_START = 30 * SECOND


class LateSnapshots:
    """Holds back the last diffs of one stream, in case a snapshot is still to come for them.

    When diffs have only just begun, or resumed after a break, there is no book yet: the snapshot goes before
    the newer diffs, which become usable only with it. Otherwise those diffs were usable on arrival, so they
    stay, and the snapshot is brought forward through them.
    """

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._held: Messages | None = None

    def push(self, new: Messages) -> Messages:
        """Add messages, and return those whose position in the stream can no longer change."""
        known = 0 if self._held is None else len(self._held.messages)
        stream = new if self._held is None else Messages.join([self._held, new])
        for position in known + np.flatnonzero(new.messages["is_snapshot"]):
            stream = self._place(stream, int(position))
        count = len(stream.messages)
        cut = max(0, count - HELD_MESSAGES)
        self._held = stream.between(cut, count)
        return stream.between(0, cut)

    def rest(self) -> Messages:
        assert self._held is not None
        return self._held

    def _place(self, stream: Messages, position: int) -> Messages:
        messages, snapshot = stream.messages, stream.messages[position]
        oldest = max(0, position - HELD_MESSAGES)
        begins = position
        while begins > oldest and not messages["is_snapshot"][begins - 1]:
            begins -= 1
            if begins > oldest and messages["previous_id"][begins] > messages["update_id"][begins - 1]:
                break
        # Spot discards u <= L, and futures u < L.
        least = snapshot["update_id"] + (self._rule == Rule.BINANCE_SPOT)
        newer = begins + np.flatnonzero(messages["update_id"][begins:position] >= least)
        if not len(newer):
            return stream
        first = int(newer[0])
        if messages["first_id"][first] > least and messages["previous_id"][first] != snapshot["update_id"]:
            return stream
        before = messages[begins - 1]
        has_book = (
            begins > oldest
            and before["is_snapshot"]
            and messages["previous_id"][begins] <= before["update_id"]
        )
        young = position - begins < HELD_MESSAGES and (
            snapshot["available_at"] - messages["available_at"][begins] < _FRESH_START
        )
        if young and not has_book:
            middle = [stream.between(position, position + 1), stream.between(first, position)]
        else:
            middle = [stream.between(first, position), _forward(stream, position, newer)]
        return Messages.join([stream.between(0, first), *middle, stream.between(position + 1, len(messages))])


def _forward(stream: Messages, position: int, diffs: np.ndarray) -> Messages:
    """Apply `diffs` to the snapshot at `position`, and return the updated snapshot."""
    offsets = level_offsets(stream.messages)
    sides: list[dict[float, float]] = [{}, {}]
    last = position
    for i in (position, *diffs):
        if stream.messages["update_id"][i] < stream.messages["update_id"][last]:
            continue
        last = i
        middle = offsets[i] + stream.messages["bids"][i]
        for side, levels in zip(
            sides, (slice(offsets[i], middle), slice(middle, offsets[i + 1])), strict=True
        ):
            side.update(zip(stream.price[levels].tolist(), stream.size[levels].tolist(), strict=True))
    bids, asks = (sorted((level for level in sides[k].items() if level[1]), reverse=k == 0) for k in (0, 1))
    message = stream.messages[position : position + 1].copy()
    message["update_id"], message["ts"] = stream.messages["update_id"][last], stream.messages["ts"][last]
    message["bids"], message["asks"] = len(bids), len(asks)
    price, size = np.array(bids + asks).reshape(-1, 2).T
    return Messages(message, price, size)
