"""Replaying messages into a book, with each venue's sequence rule.

A side is kept in rising order of key, the best level last, so that changes near the touch move little.
A bid's key is its price and an ask's is minus its price, which lets one piece of code serve both.
"""

from typing import NamedTuple

import numpy as np
from numba import njit, uint64

from depthstore.book.messages import Messages, Rule

kernel = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)

BIDS, ASKS, SUSPECTS, LAST_ID, LAST_TS, LAST_AT, AT_SNAPSHOT, OUTCOME, STATE_SIZE = range(9)
"""Places in `Book.state`. The first two count the levels, and are also the rows of the sides."""
_MERGED, _BEFORE, ROWS = 2, 3, 4
MAX_SUSPECTS = 64

REPEAT, BOOK, BOOK_AFTER_LOSS, NO_SNAPSHOT, SEQUENCE_BREAK, CROSSED, BADLY_CROSSED = range(7)
"""What came of a message. From NO_SNAPSHOT on there is no book; only CROSSED can end without a snapshot."""
NOT_COMPARED = -1
_CLOCK_SLACK = 60_000_000
RECONNECT_PAUSE = 5_000_000
"""In a feed with no ids, a snapshot after this many silent microseconds means that messages were lost."""


class Book(NamedTuple):
    keys: np.ndarray  # (ROWS, capacity)
    sizes: np.ndarray
    state: np.ndarray
    bounds: np.ndarray  # the least key on each side that the last snapshot covered
    suspects: np.ndarray  # keys of levels that were crossed, and that the feed has not spoken of since


class Replayed(NamedTuple):
    outcome: np.ndarray  # one a message
    differing: np.ndarray  # one a message: levels in which a snapshot differed from the live book
    counts: np.ndarray  # (3, books): bid, ask and proven levels
    top: np.ndarray  # (4 * depth, books): bid price, bid size, ask price, ask size by level; NaN if missing


@kernel
def _search(keys: np.ndarray, count: int, key: float) -> int:
    """The first place whose key is not below `key`."""
    low = 0
    while count > 1:
        half = count >> 1
        low += half if keys[uint64(low + half - 1)] < key else 0
        count -= half
    return low + (1 if count == 1 and keys[uint64(low)] < key else 0)


@kernel
def _set_each(book: Book, side: int, price: np.ndarray, size: np.ndarray) -> None:
    keys, sizes, count, sign = book.keys[side], book.sizes[side], book.state[side], 1.0 - 2 * side
    for j in range(len(price)):
        key = sign * price[j]
        at = _search(keys, count, key)
        if at < count and keys[at] == key:
            sizes[at] = size[j]
            if size[j] == 0:
                count -= 1
                for k in range(at, count):
                    keys[uint64(k)], sizes[uint64(k)] = keys[uint64(k + 1)], sizes[uint64(k + 1)]
        elif size[j] != 0:
            for k in range(count, at, -1):
                keys[uint64(k)], sizes[uint64(k)] = keys[uint64(k - 1)], sizes[uint64(k - 1)]
            keys[at], sizes[at] = key, size[j]
            count += 1
    book.state[side] = count


@kernel
def _merge(book: Book, side: int, price: np.ndarray, size: np.ndarray) -> None:
    """Apply changes that are listed best first, in one pass from the deepest of them to the touch."""
    keys, sizes, count, sign = book.keys[side], book.sizes[side], book.state[side], 1.0 - 2 * side
    new_keys, new_sizes = book.keys[_MERGED], book.sizes[_MERGED]
    start = _search(keys, count, sign * price[len(price) - 1])
    keys[count] = np.inf
    old, new, one = uint64(start), uint64(0), uint64(1)
    previous = np.nan
    for j in range(len(price) - 1, -1, -1):
        key = sign * price[uint64(j)]
        if key == previous:  # of two changes to one price the later stands
            continue
        previous = key
        while keys[old] < key:
            new_keys[new], new_sizes[new] = keys[old], sizes[old]
            old, new = old + one, new + one
        old += uint64(keys[old] == key)
        new_keys[new], new_sizes[new] = key, size[uint64(j)]
        new += uint64(size[uint64(j)] != 0)
    for k in range(np.int64(old), count):
        new_keys[new], new_sizes[new] = keys[uint64(k)], sizes[uint64(k)]
        new += one
    for k in range(np.int64(new)):
        keys[uint64(start + k)] = new_keys[uint64(k)]
    for k in range(np.int64(new)):
        sizes[uint64(start + k)] = new_sizes[uint64(k)]
    book.state[side] = start + np.int64(new)


@kernel
def _apply(book: Book, side: int, price: np.ndarray, size: np.ndarray) -> None:
    sign, disorder = 1.0 - 2 * side, 0
    for j in range(1, len(price)):
        disorder += sign * price[uint64(j)] > sign * price[uint64(j - 1)]
    if disorder == 0 and len(price) > 0 and book.state[side] < min(32 * len(price), len(price) ** 2):
        _merge(book, side, price, size)
    else:
        _set_each(book, side, price, size)
    for k in range(book.state[SUSPECTS] - 1, -1, -1):
        if _mentions(price, sign * book.suspects[k]):
            book.state[SUSPECTS] -= 1
            book.suspects[k] = book.suspects[book.state[SUSPECTS]]


@kernel
def _mentions(prices: np.ndarray, price: float) -> bool:
    for each in prices:  # noqa: SIM110
        if each == price:
            return True
    return False


@kernel
def _replace(book: Book, side: int, price: np.ndarray, size: np.ndarray) -> int:
    """Load one side of a snapshot. Gives the number of prices at which it differs from what was there."""
    before = book.state[side]
    for k in range(before):
        book.keys[_BEFORE, k], book.sizes[_BEFORE, k] = book.keys[side, k], book.sizes[side, k]
    book.state[side] = 0
    _apply(book, side, price, size)
    differing = before
    for k in range(book.state[side]):
        at = _search(book.keys[_BEFORE], before, book.keys[side, k])
        if at == before or book.keys[_BEFORE, at] != book.keys[side, k]:
            differing += 1
        elif book.sizes[_BEFORE, at] == book.sizes[side, k]:
            differing -= 1
    return differing


@kernel
def _is_repeat(state: np.ndarray, message: np.void, rule: int) -> bool:
    new, last, snapshot = message["update_id"], state[LAST_ID], message["is_snapshot"]
    if rule == Rule.NO_IDS or new > last:
        return False
    if new < last:
        # A lower id at a later time is no repeat: Bybit restarts its ids, and an id can be garbled.
        if rule == Rule.BYBIT and snapshot and new == 1 and message["available_at"] > state[LAST_AT]:
            return False
        # A Binance snapshot is stamped on another clock than the diffs that it makes obsolete.
        loosely = rule != Rule.BYBIT and (snapshot or state[AT_SNAPSHOT] != 0)
        return message["ts"] <= state[LAST_TS] + (_CLOCK_SLACK if loosely else 0)
    if snapshot:
        return state[AT_SNAPSHOT] != 0 and message["ts"] == state[LAST_TS]
    return not (rule == Rule.BINANCE_FUTURES and state[AT_SNAPSHOT] != 0)


@kernel
def _follows(state: np.ndarray, message: np.void, rule: int) -> bool:
    """Whether a delta that is no repeat continues the book."""
    last = state[LAST_ID]
    if rule == Rule.NO_IDS or message["previous_id"] == last:
        return True
    if rule == Rule.BINANCE_SPOT:
        return message["first_id"] <= last + 1
    return rule == Rule.BINANCE_FUTURES and state[AT_SNAPSHOT] != 0 and message["first_id"] <= last


@kernel
def _shows_loss(state: np.ndarray, message: np.void, rule: int) -> bool:
    """Whether a snapshot on a live book shows that messages before it were missed."""
    if rule == Rule.BYBIT and message["update_id"] != 1:
        return not 0 <= message["update_id"] - state[LAST_ID] <= 1
    skipped = rule == Rule.NO_IDS or message["update_id"] != state[LAST_ID]
    return skipped and state[AT_SNAPSHOT] == 0 and message["available_at"] - state[LAST_AT] >= RECONNECT_PAUSE


@kernel
def _judge(book: Book, bids: np.ndarray, asks: np.ndarray) -> int:
    """A crossed book has missed a delete. It is unproven until the feed speaks of each level that was crossed."""
    state = book.state
    if state[SUSPECTS]:
        return CROSSED
    if not state[BIDS] or not state[ASKS] or book.keys[0, state[BIDS] - 1] < -book.keys[1, state[ASKS] - 1]:
        return BOOK
    for side in range(2):
        other_best = -book.keys[1 - side, state[1 - side] - 1]
        for k in range(_search(book.keys[side], state[side], other_best), state[side]):
            if not _mentions(asks if side else bids, abs(book.keys[side, k])):
                if state[SUSPECTS] == MAX_SUSPECTS:
                    return BADLY_CROSSED
                book.suspects[state[SUSPECTS]] = book.keys[side, k]
                state[SUSPECTS] += 1
    return CROSSED


@kernel
def _emit(book: Book, out: Replayed, row: int) -> None:
    proven = 1 << 30
    for side in range(2):
        keys, sizes, count, sign = book.keys[side], book.sizes[side], book.state[side], 1.0 - 2 * side
        out.counts[side, row] = count
        covered = count == 0 or keys[0] >= book.bounds[side]
        proven = min(proven, count if covered else count - _search(keys, count, book.bounds[side]))
        for k in range(len(out.top) // 4):
            column = uint64(4 * k + 2 * side)
            out.top[column, uint64(row)] = sign * keys[uint64(count - 1 - k)] if k < count else np.nan
            out.top[column + uint64(1), uint64(row)] = sizes[uint64(count - 1 - k)] if k < count else np.nan
    out.counts[2, row] = proven


@kernel
def replay(book: Book, new: Messages, rule: int, wanted: np.ndarray, out: Replayed) -> int:
    """Apply messages in order, and emit the book after each wanted one that leaves a book. Gives their number.

    `book` must have room for all the levels. `available_at` is raised where it would decrease.
    """
    state, books, end = book.state, 0, 0
    for i in range(len(new.messages)):
        message = new.messages[i]
        start, middle, end = end, end + message["bids"], end + message["bids"] + message["asks"]
        bids, asks = new.price[start:middle], new.price[middle:end]
        out.outcome[i], out.differing[i] = REPEAT, NOT_COMPARED
        if _is_repeat(state, message, rule):
            continue
        outcome = state[OUTCOME]
        live = outcome <= BOOK_AFTER_LOSS or outcome == CROSSED
        if message["is_snapshot"]:
            state[SUSPECTS] = 0
            differing = _replace(book, BIDS, bids, new.size[start:middle])
            differing += _replace(book, ASKS, asks, new.size[middle:end])
            book.bounds[BIDS], book.bounds[ASKS] = message["bid_floor"], -message["ask_ceiling"]
            if outcome <= BOOK_AFTER_LOSS and rule == Rule.BYBIT:
                out.differing[i] = differing
            outcome = _judge(book, bids, asks)
            if outcome == BOOK and live and _shows_loss(state, message, rule):
                outcome = BOOK_AFTER_LOSS
        elif live and _follows(state, message, rule):
            _apply(book, BIDS, bids, new.size[start:middle])
            _apply(book, ASKS, asks, new.size[middle:end])
            outcome = _judge(book, bids, asks)
        elif live:
            outcome = SEQUENCE_BREAK
        state[LAST_ID], state[LAST_TS] = message["update_id"], message["ts"]
        state[LAST_AT] = message["available_at"] = max(state[LAST_AT], message["available_at"])
        state[AT_SNAPSHOT] = message["is_snapshot"]
        state[OUTCOME] = out.outcome[i] = outcome
        if outcome <= BOOK_AFTER_LOSS and wanted[i]:
            _emit(book, out, books)
            books += 1
    return books
