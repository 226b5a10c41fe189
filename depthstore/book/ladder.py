"""A book as two ladders of prices, and the changes that kernels make to it.

All prices that a stretch of messages can touch are known before it is replayed, and are laid out as the rungs
of a ladder. A level change is then one store and one bit, with no search, whatever its order or the book's
size. Each side has its own ladder with its best price highest: a bid's key is its price, and an ask's is minus
its price. Hot loops use unsigned indexes, as Numba checks every signed index for being negative.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from depthstore.book.bits import leading_zeros, trailing_zeros
from depthstore.book.checksums import Checker
from depthstore.book.compiled import inlined, inner

LEVELS, COVERED, FLOOR, TOP_WORD, SUSPECTS, TALLIES = range(6)
"""Indexes into a side's `Ladder.tally`. COVERED counts the levels from the rung FLOOR up."""
_ONE, _SIX, _LOW_BITS = np.uint64(1), np.uint64(6), np.uint64(63)


class Ladder(NamedTuple):
    """All but `state` and the last three have a row for bids and one for asks."""

    keys: np.ndarray
    sizes: np.ndarray
    present: np.ndarray  # a bit a rung
    suspect: np.ndarray  # levels that were crossed, and that the feed has not updated since
    tally: np.ndarray
    bounds: np.ndarray  # the least key down to which no level can be missing
    state: np.ndarray
    old_rungs: np.ndarray  # room for one side as it was before a snapshot
    old_sizes: np.ndarray
    checker: Checker


class Changes(NamedTuple):
    messages: np.ndarray
    codes: np.ndarray  # a level's price, as an index into `rungs`
    rungs: np.ndarray  # a row a side
    size: np.ndarray
    cut_to: int = 0  # the depth beyond which the feed forgets levels without a delete; 0 if it does not


@inlined
def apply_side(ladder: Ladder, side: int, new: Changes, start: int, end: int) -> None:
    sizes, present, tally, rungs = (
        ladder.sizes[side],
        ladder.present[side],
        ladder.tally[side],
        new.rungs[side],
    )
    levels, covered, floor, top = tally[LEVELS], tally[COVERED], uint64(tally[FLOOR]), uint64(tally[TOP_WORD])
    for j in range(start, end):
        rung, size = uint64(rungs[new.codes[uint64(j)]]), new.size[uint64(j)]
        change = int64(size != 0) - int64(sizes[rung] != 0)
        sizes[rung] = size
        present[rung >> _SIX] ^= uint64(change & 1) << (rung & _LOW_BITS)
        levels, covered, top = levels + change, covered + change * (rung >= floor), max(top, rung >> _SIX)
    while top and not present[top]:
        top -= _ONE
    tally[LEVELS], tally[COVERED], tally[TOP_WORD] = levels, covered, top
    if tally[SUSPECTS]:
        _clear_suspects(ladder, side, new, start, end)


@inner
def _clear_suspects(ladder: Ladder, side: int, new: Changes, start: int, end: int) -> None:
    for j in range(start, end):
        rung = new.rungs[side, new.codes[j]]
        ladder.tally[side, SUSPECTS] -= ladder.suspect[side, rung]
        ladder.suspect[side, rung] = False


@inlined
def next_rung(present: np.ndarray, word: int, bits: np.uint64) -> tuple[int, int, np.uint64]:
    """Pop the best rung from `bits` or a lower word, which must exist. Return it with the new word and bits."""
    while not bits:
        word -= 1
        bits = present[uint64(word)]
    bit = _LOW_BITS - leading_zeros(bits)
    return word * 64 + int64(bit), word, bits ^ (_ONE << bit)


@inlined
def touch(ladder: Ladder, side: int) -> tuple[int, np.uint64]:
    word = ladder.tally[side, TOP_WORD]
    return word, ladder.present[side, word]


@inlined
def _rung_from(keys: np.ndarray, key: float) -> int:
    """`np.searchsorted` for one key."""
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
    return low


@inner
def replace_side(ladder: Ladder, side: int, new: Changes, start: int, end: int) -> int:
    """Load one side of a snapshot. Return the number of prices at which it differs from the old book."""
    before, (word, bits) = ladder.tally[side, LEVELS], touch(ladder, side)
    for k in range(before):
        rung, word, bits = next_rung(ladder.present[side], word, bits)
        ladder.old_rungs[k], ladder.old_sizes[k] = rung, ladder.sizes[side, rung]
        ladder.sizes[side, rung], ladder.present[side, word], ladder.suspect[side, rung] = 0, 0, False
    for place in range(TALLIES):
        ladder.tally[side, place] = 0
    ladder.tally[side, FLOOR] = _rung_from(ladder.keys[side], ladder.bounds[side])
    apply_side(ladder, side, new, start, end)
    differing = ladder.tally[side, LEVELS]
    for k in range(before):
        size = ladder.sizes[side, ladder.old_rungs[k]]
        differing += int64(size == 0) - int64(size == ladder.old_sizes[k])
    return differing


@inner
def cut_side(ladder: Ladder, side: int, depth: int, prices: np.ndarray) -> int:
    """Delete the levels beyond `depth`. Put their prices in `prices`, and return their count."""
    present, tally, word = ladder.present[side], ladder.tally[side], 0
    count = max(tally[LEVELS] - depth, 0)
    for k in range(count):
        while not present[word]:
            word += 1
        rung = word * 64 + int64(trailing_zeros(present[word]))
        present[word] &= present[word] - _ONE
        tally[LEVELS] -= 1
        tally[COVERED] -= rung >= tally[FLOOR]
        tally[SUSPECTS] -= ladder.suspect[side, rung]
        ladder.sizes[side, rung], ladder.suspect[side, rung] = 0, False
        prices[k] = price_of(ladder.keys[side, rung], side)
    return count


@inlined
def price_of(key: float, side: int) -> float:
    return -key if side else key


@inlined
def _best_key(ladder: Ladder, side: int) -> float:
    if not ladder.tally[side, LEVELS]:
        return -np.inf
    word, bits = touch(ladder, side)
    return ladder.keys[side, next_rung(ladder.present[side], word, bits)[0]]


@inlined
def is_crossed(ladder: Ladder, new: Changes, start: int, middle: int, end: int) -> bool:
    """A crossed book missed a delete, and stays so until each crossed level is updated."""
    if ladder.tally[0, SUSPECTS] or ladder.tally[1, SUSPECTS]:
        return True
    if _best_key(ladder, 0) < -_best_key(ladder, 1):
        return False
    _mark_suspects(ladder, 0, new, start, middle)
    _mark_suspects(ladder, 1, new, middle, end)
    return True


@inner
def _mark_suspects(ladder: Ladder, side: int, new: Changes, start: int, end: int) -> None:
    other_best, (word, bits) = -_best_key(ladder, 1 - side), touch(ladder, side)
    for _ in range(ladder.tally[side, LEVELS]):
        rung, word, bits = next_rung(ladder.present[side], word, bits)
        if ladder.keys[side, rung] < other_best:
            break
        ladder.suspect[side, rung] = True
        ladder.tally[side, SUSPECTS] += 1
    _clear_suspects(ladder, side, new, start, end)


@inlined
def _widen(ladder: Ladder, side: int, key: float) -> None:
    if -np.inf < key < ladder.bounds[side]:
        ladder.bounds[side], tally = key, ladder.tally[side]
        while tally[FLOOR] and ladder.keys[side, tally[FLOOR] - 1] >= key:
            tally[FLOOR] -= 1
            tally[COVERED] += ladder.sizes[side, tally[FLOOR]] != 0


@inner
def widen_proven_range(ladder: Ladder, message: np.void, uncrossed: bool) -> None:
    """Once a range of prices is known to be empty, every later order there arrives as a delta.

    No ask rests at or below a bid, or below a best ask that the venue quoted. The same goes for bids.
    """
    _widen(ladder, 0, message["bid_floor"])
    _widen(ladder, 1, -message["ask_ceiling"])
    if uncrossed:
        _widen(ladder, 0, -_best_key(ladder, 1))
        _widen(ladder, 1, -_best_key(ladder, 0))
