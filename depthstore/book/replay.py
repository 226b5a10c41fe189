"""Replaying messages into a book, with each venue's sequence rule and checksum."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from depthstore.book import bits, checksums, sequence
from depthstore.book import ladder as ladder_kernels
from depthstore.book.compiled import inlined, inner, kernel_using
from depthstore.book.ladder import (
    COVERED,
    LEVELS,
    Changes,
    Ladder,
    apply_side,
    cut_side,
    is_crossed,
    next_rung,
    price_of,
    replace_side,
    touch,
    widen_proven_range,
)
from depthstore.book.messages import NO_ID, Rule
from depthstore.book.sequence import (
    AT_SNAPSHOT,
    LAST_AT,
    LAST_ID,
    LAST_TS,
    OUTCOME,
    follows,
    is_repeat,
    shows_loss,
)

REPEAT, BOOK, BOOK_AFTER_LOSS, NO_SNAPSHOT, SEQUENCE_BREAK, CROSSED, WRONG_CHECKSUM = range(7)
"""A message's outcome. The last four leave no valid book; only CROSSED can recover without a snapshot."""
NOT_COMPARED = -1
CALLEES = (bits, checksums, ladder_kernels, sequence)
"""The modules that are compiled into `replay`."""


class Replayed(NamedTuple):
    outcome: np.ndarray  # one a message
    differing: np.ndarray  # one a message: levels in which a snapshot differed from the live book
    counts: np.ndarray  # (3, books): bid, ask and proven levels
    top: np.ndarray  # (4 * depth, books): bid price, bid size, ask price, ask size by level; NaN if missing
    cut: np.ndarray  # the prices of the levels that were cut, in order


@inner
def _has_wrong_checksum(ladder: Ladder, message: np.void, rule: int) -> bool:
    """A checksum that can tell nothing is taken off the message."""
    top = ladder.checker.top
    depth = checksums.OKX_LEVELS if rule == Rule.OKX else checksums.KRAKEN_LEVELS
    for side in range(2):
        count, (word, rest) = min(ladder.tally[side, LEVELS], depth), touch(ladder, side)
        for k in range(count):
            rung, word, rest = next_rung(ladder.present[side], word, rest)
            top[side, k, 0], top[side, k, 1] = abs(ladder.keys[side, rung]), ladder.sizes[side, rung]
        for k in range(count, depth):
            top[side, k, 1] = 0
    found = checksums.check(ladder.checker, rule, message["checksum"])
    if found == checksums.CANNOT_TELL:
        message["checksum"] = NO_ID
    return found == checksums.MISMATCH


@inlined
def _emit(ladder: Ladder, out: Replayed, row: int) -> None:
    for side in range(2):
        keys, sizes, present = ladder.keys[side], ladder.sizes[side], ladder.present[side]
        count, (word, rest) = ladder.tally[side, LEVELS], touch(ladder, side)
        out.counts[side, row] = count
        for k in range(len(out.top) // 4):
            price = size = np.nan
            if k < count:
                rung, word, rest = next_rung(present, word, rest)
                price, size = price_of(keys[uint64(rung)], side), sizes[uint64(rung)]
            column = uint64(4 * k + 2 * side)
            out.top[column, uint64(row)], out.top[column + uint64(1), uint64(row)] = price, size
    out.counts[2, row] = min(ladder.tally[0, COVERED], ladder.tally[1, COVERED])


@inlined
def _is_live(outcome: int) -> bool:
    """Whether the next delta can be applied."""
    return outcome <= BOOK_AFTER_LOSS or outcome == CROSSED


@kernel_using(*CALLEES)
def replay(ladder: Ladder, new: Changes, rule: int, wanted: np.ndarray, out: Replayed) -> int:
    """Apply messages in order, and emit the book after each wanted one that leaves a book. Return their count.

    A message's `available_at` is raised where it would decrease, and with `cut_to` it counts the levels cut.
    """
    state, books, end, cuts = ladder.state, 0, 0, 0
    for i in range(len(new.messages)):
        message = new.messages[i]
        start, middle, end = end, end + message["bids"], end + message["bids"] + message["asks"]
        out.outcome[i], out.differing[i] = REPEAT, NOT_COMPARED
        if is_repeat(state, message, rule):
            continue
        outcome = state[OUTCOME]
        live = _is_live(outcome)
        if message["is_snapshot"]:
            ladder.bounds[0], ladder.bounds[1] = message["bid_floor"], -message["ask_ceiling"]
            differing = replace_side(ladder, 0, new, start, middle) + replace_side(
                ladder, 1, new, middle, end
            )
            if outcome <= BOOK_AFTER_LOSS and (rule == Rule.BYBIT or rule == Rule.OKX_ARCHIVE):
                out.differing[i] = differing
            outcome = CROSSED if is_crossed(ladder, new, start, middle, end) else BOOK
            is_confirmed = rule == Rule.OKX_ARCHIVE and out.differing[i] == 0
            if outcome == BOOK and live and not is_confirmed and shows_loss(state, message, rule):
                outcome = BOOK_AFTER_LOSS
        elif live and follows(state, message, rule):
            apply_side(ladder, 0, new, start, middle)
            apply_side(ladder, 1, new, middle, end)
            if new.cut_to:
                message["cut_bids"] = cut_side(ladder, 0, new.cut_to, out.cut[cuts:])
                cuts += message["cut_bids"]
                message["cut_asks"] = cut_side(ladder, 1, new.cut_to, out.cut[cuts:])
                cuts += message["cut_asks"]
            outcome = CROSSED if is_crossed(ladder, new, start, middle, end) else BOOK
            if max(ladder.bounds[0], ladder.bounds[1]) > -np.inf:
                widen_proven_range(ladder, message, outcome == BOOK)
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
