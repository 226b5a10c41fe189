"""What each level change of a stream did to the book: the size that it replaced, and how far it was from the touch."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from depthstore.book import replay
from depthstore.book.compiled import inlined, inner, kernel_using
from depthstore.book.dictionary import code
from depthstore.book.ladder import COVERED, LEVELS, TOP_WORD, Changes, Ladder
from depthstore.book.messages import Messages
from depthstore.book.order_book import OrderBook
from depthstore.book.replay import Replayed
from depthstore.book.stretches import stored_stretch
from depthstore.market.stored_stream import StoredStream

_ONE, _SIX, _LOW_BITS = np.uint64(1), np.uint64(6), np.uint64(63)


class Described(NamedTuple):
    """The first three have an item for each level change, and the others for each message."""

    previous_size: np.ndarray
    level: np.ndarray
    at_edge: np.ndarray
    leaves_book: np.ndarray
    proven_levels: np.ndarray  # of the book before it
    is_partly_proven: np.ndarray  # whether that book shows more levels than it proves


class _Room(NamedTuple):
    """What the kernel works in."""

    above: np.ndarray  # for each word of a side's ladder, the levels in higher words
    wanted: np.ndarray
    replayed: Replayed


def stored_messages(stream: StoredStream, stretch: int) -> Messages:
    return stored_stretch(stream, stretch)[0]


def describe(checkpoint: Mapping[str, np.ndarray], new: Messages, rule: int, depth: int) -> Described:
    """`depth` is the most levels a side that the feed carries, or 0 if that is not known."""
    price, size = code(new.price), np.require(new.size, requirements="W")
    changes, messages = len(size), len(new.messages)
    out = Described(
        *(np.zeros(changes, kind) for kind in (np.float64, np.int32, np.bool_)),
        *(np.zeros(messages, kind) for kind in (np.bool_, np.int32, np.bool_)),
    )
    ladder, rungs = OrderBook(checkpoint).ladder(price.distinct)
    one_message = Replayed(
        np.empty(1, np.int8), np.empty(1, np.int32), np.empty((3, 1), np.int32), np.empty((0, 1)), np.empty(0)
    )
    room = _Room(np.empty(ladder.present.shape[1], np.int64), np.zeros(1, np.bool_), one_message)
    _describe(ladder, Changes(new.messages, price.codes, rungs, size), int(rule), depth, room, out)
    return out


@inlined
def _count_bits(bits: np.uint64) -> int:
    """LLVM makes one instruction of this."""
    bits -= (bits >> _ONE) & uint64(0x5555555555555555)
    bits = (bits & uint64(0x3333333333333333)) + ((bits >> uint64(2)) & uint64(0x3333333333333333))
    bits = (bits + (bits >> uint64(4))) & uint64(0x0F0F0F0F0F0F0F0F)
    return int64((bits * uint64(0x0101010101010101)) >> uint64(56))


@inlined
def _level_of(present: np.ndarray, above: np.ndarray, rung: np.uint64) -> int:
    """One more than the levels on higher rungs. `above` counts those in higher words."""
    return above[rung >> _SIX] + _count_bits(present[rung >> _SIX] >> (rung & _LOW_BITS) >> _ONE) + 1


@inner
def _count_above(ladder: Ladder, side: int, new: Changes, start: int, end: int, above: np.ndarray) -> None:
    """Fill `above` for the words that these changes touch."""
    low = high = ladder.tally[side, TOP_WORD]
    rungs, count = new.rungs[side], 0
    for j in range(start, end):
        word = rungs[new.codes[uint64(j)]] >> 6
        low, high = min(low, word), max(high, word)
    for word in range(high, low - 1, -1):
        above[uint64(word)] = count
        count += _count_bits(ladder.present[side, uint64(word)])


@inner
def _find_levels(
    ladder: Ladder, side: int, new: Changes, start: int, end: int, above: np.ndarray, out: Described
) -> None:
    _count_above(ladder, side, new, start, end, above)
    present, rungs = ladder.present[side], new.rungs[side]
    for j in range(start, end):
        out.level[uint64(j)] = _level_of(present, above, uint64(rungs[new.codes[uint64(j)]]))


@inner
def _find_previous_sizes(
    ladder: Ladder, side: int, new: Changes, start: int, end: int, out: Described
) -> None:
    """A message can name a price twice, so its sizes are set in turn, and then put back."""
    sizes, rungs = ladder.sizes[side], new.rungs[side]
    for j in range(start, end):
        rung = uint64(rungs[new.codes[uint64(j)]])
        out.previous_size[uint64(j)], sizes[rung] = sizes[rung], new.size[uint64(j)]
    for j in range(end - 1, start - 1, -1):
        sizes[uint64(rungs[new.codes[uint64(j)]])] = out.previous_size[uint64(j)]


@inner
def _mark_edge(
    ladder: Ladder,
    side: int,
    new: Changes,
    span: tuple[int, int, int],
    depth: int,
    above: np.ndarray,
    out: Described,
) -> None:
    """After a message: the levels that entered beyond the last of a full side, or left from beyond it."""
    (start, end, before), after = span, ladder.tally[side, LEVELS]
    _count_above(ladder, side, new, start, end, above)
    present, rungs = ladder.present[side], new.rungs[side]
    for j in range(start, end):
        rests, rested = new.size[uint64(j)] != 0, out.previous_size[uint64(j)] != 0
        was_beyond = (out.level[uint64(j)] > before) & (before >= depth)
        is_beyond = (_level_of(present, above, uint64(rungs[new.codes[uint64(j)]])) > after) & (
            after >= depth
        )
        out.at_edge[uint64(j)] = (rests > rested) & was_beyond | (rested > rests) & is_beyond


@kernel_using(replay, *replay.CALLEES)
def _describe(ladder: Ladder, new: Changes, rule: int, depth: int, room: _Room, out: Described) -> None:
    """Replay the messages one at a time, and look at the ladder on either side of each."""
    end, tally = 0, ladder.tally
    for i in range(len(new.messages)):
        message = new.messages[i]
        start, middle, end = end, end + message["bids"], end + message["bids"] + message["asks"]
        sides = (start, middle, tally[0, LEVELS]), (middle, end, tally[1, LEVELS])
        out.proven_levels[i] = min(tally[0, COVERED], tally[1, COVERED])
        out.is_partly_proven[i] = out.proven_levels[i] < min(tally[0, LEVELS], tally[1, LEVELS])
        for side in range(2):
            _find_levels(ladder, side, new, sides[side][0], sides[side][1], room.above, out)
            _find_previous_sizes(ladder, side, new, sides[side][0], sides[side][1], out)
        one = Changes(new.messages[i : i + 1], new.codes[start:end], new.rungs, new.size[start:end], 0)
        replay.replay(ladder, one, rule, room.wanted, room.replayed)
        out.leaves_book[i] = replay.BOOK <= room.replayed.outcome[0] <= replay.BOOK_AFTER_LOSS
        for side in range(2):
            if message["is_snapshot"]:
                _find_levels(ladder, side, new, sides[side][0], sides[side][1], room.above, out)
            else:
                _mark_edge(ladder, side, new, sides[side], depth, room.above, out)
