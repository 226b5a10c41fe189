"""Replaying messages into a book, with each venue's sequence rule.

All prices that a stretch of messages can touch are known before it is replayed, and are laid out as the rungs
of a ladder. A level change is then one store and one bit, with no search, whatever its order or the book's
size. Each side has its own ladder with its best price highest: a bid's key is its price, and an ask's is minus
its price. Hot loops use unsigned indexes, as Numba checks every signed index for being negative.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from depthstore.book import checksums
from depthstore.book.checksums import Checker
from depthstore.book.compiled import inlined, inner, kernel_using
from depthstore.book.messages import NO_ID, Rule

LAST_ID, LAST_TS, LAST_AT, AT_SNAPSHOT, OUTCOME, STATE_SIZE = range(6)
"""Indexes into `Ladder.state`."""
LEVELS, COVERED, FLOOR, TOP_WORD, SUSPECTS, TALLIES = range(6)
"""Indexes into a side's `Ladder.tally`. COVERED counts the levels from the rung FLOOR up."""

REPEAT, BOOK, BOOK_AFTER_LOSS, NO_SNAPSHOT, SEQUENCE_BREAK, CROSSED, WRONG_CHECKSUM = range(7)
"""A message's outcome. The last four leave no valid book; only CROSSED can recover without a snapshot."""
NOT_COMPARED = -1
RECONNECT_PAUSE = 5_000_000
"""A snapshot after this many silent microseconds means that messages were lost, unless ids show otherwise."""
_CLOCK_SLACK, _RESENT_AFTER = 60_000_000, 2_000_000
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


class Replayed(NamedTuple):
    outcome: np.ndarray  # one a message
    differing: np.ndarray  # one a message: levels in which a snapshot differed from the live book
    counts: np.ndarray  # (3, books): bid, ask and proven levels
    top: np.ndarray  # (4 * depth, books): bid price, bid size, ask price, ask size by level; NaN if missing
    cut: np.ndarray  # the prices of the levels that were cut, in order


@inlined
def _apply(ladder: Ladder, side: int, new: Changes, start: int, end: int) -> None:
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
def _next(present: np.ndarray, word: int, bits: np.uint64) -> tuple[int, int, np.uint64]:
    """Pop the best rung from `bits` or a lower word, which must exist. Return it with the new word and bits."""
    while not bits:
        word -= 1
        bits = present[uint64(word)]
    bit = _LOW_BITS - leading_zeros(bits)
    return word * 64 + int64(bit), word, bits ^ (_ONE << bit)


@inlined
def _touch(ladder: Ladder, side: int) -> tuple[int, np.uint64]:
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
def _replace(ladder: Ladder, side: int, new: Changes, start: int, end: int) -> int:
    """Load one side of a snapshot. Return the number of prices at which it differs from the old book."""
    before, (word, bits) = ladder.tally[side, LEVELS], _touch(ladder, side)
    for k in range(before):
        rung, word, bits = _next(ladder.present[side], word, bits)
        ladder.old_rungs[k], ladder.old_sizes[k] = rung, ladder.sizes[side, rung]
        ladder.sizes[side, rung], ladder.present[side, word], ladder.suspect[side, rung] = 0, 0, False
    for place in range(TALLIES):
        ladder.tally[side, place] = 0
    ladder.tally[side, FLOOR] = _rung_from(ladder.keys[side], ladder.bounds[side])
    _apply(ladder, side, new, start, end)
    differing = ladder.tally[side, LEVELS]
    for k in range(before):
        size = ladder.sizes[side, ladder.old_rungs[k]]
        differing += int64(size == 0) - int64(size == ladder.old_sizes[k])
    return differing


@inner
def _cut(ladder: Ladder, side: int, depth: int, prices: np.ndarray) -> int:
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
        prices[k] = _price(ladder.keys[side, rung], side)
    return count


@inlined
def _price(key: float, side: int) -> float:
    return -key if side else key


@inner
def _has_wrong_checksum(ladder: Ladder, message: np.void, rule: int) -> bool:
    """A checksum that can tell nothing is taken off the message."""
    top = ladder.checker.top
    depth = checksums.OKX_LEVELS if rule == Rule.OKX else checksums.KRAKEN_LEVELS
    for side in range(2):
        count, (word, bits) = min(ladder.tally[side, LEVELS], depth), _touch(ladder, side)
        for k in range(count):
            rung, word, bits = _next(ladder.present[side], word, bits)
            top[side, k, 0], top[side, k, 1] = abs(ladder.keys[side, rung]), ladder.sizes[side, rung]
        for k in range(count, depth):
            top[side, k, 1] = 0
    found = checksums.check(ladder.checker, rule, message["checksum"])
    if found == checksums.CANNOT_TELL:
        message["checksum"] = NO_ID
    return found == checksums.MISMATCH


@inner
def _is_repeat(state: np.ndarray, message: np.void, rule: int) -> bool:
    new, last, snapshot = message["update_id"], state[LAST_ID], message["is_snapshot"]
    if rule == Rule.NO_IDS or new == NO_ID or new > last:
        return False
    if rule == Rule.OKX or rule == Rule.COINBASE:
        # Their ids start again, and a quiet book's heartbeats keep one id, so only the time tells.
        if new == last and snapshot and not state[AT_SNAPSHOT]:
            return False
        return message["ts"] <= state[LAST_TS] and (new == last or message["previous_id"] != last)
    if new < last:
        # A lower id at a later time is not a duplicate: Bybit restarts its ids, and an id can be garbled.
        if rule == Rule.BYBIT and snapshot and new == 1 and message["available_at"] > state[LAST_AT]:
            return False
        # A Binance snapshot is stamped on another clock than the diffs that it makes obsolete.
        loosely = rule != Rule.BYBIT and (snapshot or state[AT_SNAPSHOT] != 0)
        return message["ts"] <= state[LAST_TS] + (_CLOCK_SLACK if loosely else 0)
    if snapshot:
        # Bybit sends an unchanged best bid and ask again every 3 s, which shows that they still hold.
        is_touch = rule == Rule.BYBIT and max(message["bids"], message["asks"]) <= 1
        is_resent = is_touch and message["available_at"] - state[LAST_AT] >= _RESENT_AFTER
        return state[AT_SNAPSHOT] != 0 and message["ts"] == state[LAST_TS] and not is_resent
    return not (rule == Rule.BINANCE_FUTURES and state[AT_SNAPSHOT] != 0)


@inner
def _follows(state: np.ndarray, message: np.void, rule: int) -> bool:
    """Whether a delta that is not a duplicate follows the last message without a gap."""
    last = state[LAST_ID]
    if rule == Rule.NO_IDS or message["previous_id"] == last:
        return True
    if rule == Rule.BINANCE_SPOT:
        return message["first_id"] <= last + 1
    if rule == Rule.COINBASE:
        return 0 <= message["first_id"] <= last + 1 <= message["update_id"]
    return rule == Rule.BINANCE_FUTURES and state[AT_SNAPSHOT] != 0 and message["first_id"] <= last


@inner
def _shows_loss(state: np.ndarray, message: np.void, rule: int) -> bool:
    """Whether a snapshot on a live book shows that messages before it were missed."""
    if rule == Rule.BYBIT and message["update_id"] != 1:
        return not 0 <= message["update_id"] - state[LAST_ID] <= 1
    if rule == Rule.OKX and message["update_id"] != NO_ID:
        return state[LAST_ID] != message["update_id"] and state[LAST_ID] != message["previous_id"]
    skipped = message["update_id"] == NO_ID or message["update_id"] != state[LAST_ID]
    return skipped and state[AT_SNAPSHOT] == 0 and message["available_at"] - state[LAST_AT] >= RECONNECT_PAUSE


@inlined
def _best_key(ladder: Ladder, side: int) -> float:
    if not ladder.tally[side, LEVELS]:
        return -np.inf
    word, bits = _touch(ladder, side)
    return ladder.keys[side, _next(ladder.present[side], word, bits)[0]]


@inlined
def _check_crossed(ladder: Ladder, new: Changes, start: int, middle: int, end: int) -> int:
    """Return BOOK or CROSSED. A crossed book missed a delete, and stays so until each crossed level is updated."""
    if ladder.tally[0, SUSPECTS] or ladder.tally[1, SUSPECTS]:
        return CROSSED
    if _best_key(ladder, 0) < -_best_key(ladder, 1):
        return BOOK
    _mark_suspects(ladder, 0, new, start, middle)
    _mark_suspects(ladder, 1, new, middle, end)
    return CROSSED


@inner
def _mark_suspects(ladder: Ladder, side: int, new: Changes, start: int, end: int) -> None:
    other_best, (word, bits) = -_best_key(ladder, 1 - side), _touch(ladder, side)
    for _ in range(ladder.tally[side, LEVELS]):
        rung, word, bits = _next(ladder.present[side], word, bits)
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
def _widen_proven_range(ladder: Ladder, message: np.void, uncrossed: bool) -> None:
    """Once a range of prices is known to be empty, every later order there arrives as a delta.

    No ask rests at or below a bid, or below a best ask that the venue quoted. The same goes for bids.
    """
    _widen(ladder, 0, message["bid_floor"])
    _widen(ladder, 1, -message["ask_ceiling"])
    if uncrossed:
        _widen(ladder, 0, -_best_key(ladder, 1))
        _widen(ladder, 1, -_best_key(ladder, 0))


@inlined
def _emit(ladder: Ladder, out: Replayed, row: int) -> None:
    for side in range(2):
        keys, sizes, present = ladder.keys[side], ladder.sizes[side], ladder.present[side]
        count, (word, bits) = ladder.tally[side, LEVELS], _touch(ladder, side)
        out.counts[side, row] = count
        for k in range(len(out.top) // 4):
            price = size = np.nan
            if k < count:
                rung, word, bits = _next(present, word, bits)
                price, size = _price(keys[uint64(rung)], side), sizes[uint64(rung)]
            column = uint64(4 * k + 2 * side)
            out.top[column, uint64(row)], out.top[column + _ONE, uint64(row)] = price, size
    out.counts[2, row] = min(ladder.tally[0, COVERED], ladder.tally[1, COVERED])


@inlined
def _is_live(outcome: int) -> bool:
    """Whether the next delta can be applied."""
    return outcome <= BOOK_AFTER_LOSS or outcome == CROSSED


@kernel_using(checksums)
def replay(ladder: Ladder, new: Changes, rule: int, wanted: np.ndarray, out: Replayed) -> int:
    """Apply messages in order, and emit the book after each wanted one that leaves a book. Return their count.

    A message's `available_at` is raised where it would decrease, and with `cut_to` it counts the levels cut.
    """
    state, books, end, cuts = ladder.state, 0, 0, 0
    for i in range(len(new.messages)):
        message = new.messages[i]
        start, middle, end = end, end + message["bids"], end + message["bids"] + message["asks"]
        out.outcome[i], out.differing[i] = REPEAT, NOT_COMPARED
        if _is_repeat(state, message, rule):
            continue
        outcome = state[OUTCOME]
        live = _is_live(outcome)
        if message["is_snapshot"]:
            ladder.bounds[0], ladder.bounds[1] = message["bid_floor"], -message["ask_ceiling"]
            differing = _replace(ladder, 0, new, start, middle) + _replace(ladder, 1, new, middle, end)
            if outcome <= BOOK_AFTER_LOSS and (rule == Rule.BYBIT or rule == Rule.OKX_ARCHIVE):
                out.differing[i] = differing
            outcome = _check_crossed(ladder, new, start, middle, end)
            is_confirmed = rule == Rule.OKX_ARCHIVE and out.differing[i] == 0
            if outcome == BOOK and live and not is_confirmed and _shows_loss(state, message, rule):
                outcome = BOOK_AFTER_LOSS
        elif live and _follows(state, message, rule):
            _apply(ladder, 0, new, start, middle)
            _apply(ladder, 1, new, middle, end)
            if new.cut_to:
                message["cut_bids"] = _cut(ladder, 0, new.cut_to, out.cut[cuts:])
                cuts += message["cut_bids"]
                message["cut_asks"] = _cut(ladder, 1, new.cut_to, out.cut[cuts:])
                cuts += message["cut_asks"]
            outcome = _check_crossed(ladder, new, start, middle, end)
            if max(ladder.bounds[0], ladder.bounds[1]) > -np.inf:
                _widen_proven_range(ladder, message, outcome == BOOK)
        elif live:
            outcome = SEQUENCE_BREAK
        if message["checksum"] != NO_ID and _is_live(outcome) and _has_wrong_checksum(ladder, message, rule):
            outcome = WRONG_CHECKSUM
        state[LAST_ID], state[LAST_TS] = message["update_id"], message["ts"]
        state[LAST_AT] = message["available_at"] = max(state[LAST_AT], message["available_at"])
        state[AT_SNAPSHOT] = message["is_snapshot"]
        state[OUTCOME] = out.outcome[i] = outcome
        if outcome <= BOOK_AFTER_LOSS and wanted[i]:
            _emit(ladder, out, books)
            books += 1
    return books
