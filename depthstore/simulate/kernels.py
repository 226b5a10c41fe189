"""Compiled steps of the tick market, and the text of its levels.

A level's key is its price in ticks, negated for bids, so that on both sides keys rise away from the touch.
Sizes are whole lots, kept in a ring that the key indexes.
"""

from typing import NamedTuple

import numpy as np

from depthstore.book.compiled import cached
from depthstore.times import DAY, MILLISECOND, SECOND

STEP = 100 * MILLISECOND
MAX_MOVE = 40
MAX_TRADES_A_STEP = 8
OCCUPIED = 0.75
"""The share of ticks that hold a level, which the chances of a cancel and an insert below keep steady."""
TRADE = 0.3
CANCEL = 0.2
INSERT = CANCEL * OCCUPIED / (1 - OCCUPIED)


class Rules(NamedTuple):
    depth: int
    changes: float
    activity: float
    move_chance: float
    imbalance_signal: float
    sizes: np.ndarray
    """Order sizes to draw from."""


class Book(NamedTuple):
    resting: np.ndarray
    """[side, ring]: the whole book, which goes deeper than the feed."""
    shown: np.ndarray
    """[side, ring]: what the feed has published."""
    best: np.ndarray
    far: np.ndarray
    """The first key whose level has not been drawn yet."""
    window: np.ndarray
    """[side, (first, last)]: the keys that the feed has published."""
    clock: np.ndarray
    """The time of the next step, the last update id, and the last engine sequence number."""


class Output(NamedTuple):
    messages: np.ndarray
    """[message, (engine time, publish time, update id, sequence number, bid changes, ask changes)]"""
    levels: np.ndarray
    """[change, (ticks, lots)]"""
    top: np.ndarray
    """[message, side, level, (ticks, lots)]"""
    trades: np.ndarray
    """[trade, (engine time, 1 if the taker buys, ticks, lots)]"""


@cached(inline="always")
def _size(sizes: np.ndarray, rng: np.random.Generator) -> int:
    return sizes[int(rng.random() * len(sizes))]


@cached()
def _move(book: Book, rules: Rules, rng: np.random.Generator) -> int:
    """Move the touch, and return the mid's change in ticks. The spread changes about an unchanged mid."""
    mask = book.resting.shape[1] - 1
    move = 0
    if rng.random() < rules.move_chance:
        bid, ask = book.resting[0, book.best[0] & mask], book.resting[1, book.best[1] & mask]
        up = rng.random() < 0.5 + 0.5 * rules.imbalance_signal * (bid - ask) / (bid + ask)
        move = min(1 + int(2.5 * rng.standard_exponential()), MAX_MOVE) * (1 if up else -1)
    is_wide = book.best[0] + book.best[1] > 1
    widen = -int(rng.random() < 0.5) if is_wide else int(rng.random() < 0.02)
    for side in range(2):
        ring, old = book.resting[side], book.best[side]
        best = old + widen + (move if side else -move)
        for key in range(best, old):
            ring[key & mask] = _size(rules.sizes, rng) if rng.random() < OCCUPIED else 0
        if best != old or ring[best & mask] == 0 or rng.random() < 0.1:
            ring[best & mask] = _size(rules.sizes, rng) + _size(rules.sizes, rng) + _size(rules.sizes, rng)
        book.best[side] = best
        book.far[side] = min(max(book.far[side], best + 1), best + mask // 2)
    return move


@cached()
def _churn(book: Book, rules: Rules, rng: np.random.Generator) -> None:
    """Resize, cancel and insert behind the touch, in bursts, and most often near it."""
    resting, sizes = book.resting, rules.sizes
    mask = resting.shape[1] - 1
    span = rules.depth / OCCUPIED
    for side in range(2):
        behind = book.best[side] + 1
        for _ in range(int(0.58 * rules.changes * rng.standard_exponential() + 0.5)):
            place, action = rng.random(), rng.random()
            slot = (behind + int(span * place * (0.3 + 0.7 * place))) & mask
            size = resting[side, slot]
            if size == 0:
                size = _size(sizes, rng) if action < INSERT else 0
            elif action < CANCEL:
                size = 0
            elif action < 0.6:
                order = _size(sizes, rng)
                size += -order if order < size else order
            else:
                size = _size(sizes, rng)
            resting[side, slot] = size


@cached()
def _publish(
    book: Book, rules: Rules, rng: np.random.Generator, side: int, levels: np.ndarray, top: np.ndarray
) -> int:
    """Write how the best `depth` levels differ from what the feed last showed, and count the changes."""
    resting, shown = book.resting[side], book.shown[side]
    mask = len(resting) - 1
    best, far, last = book.best[side], book.far[side], book.window[side, 1]
    key = edge = min(best, book.window[side, 0])
    seen = changed = 0
    while seen < rules.depth or key <= last:
        size = 0
        if key >= best and seen < rules.depth:
            if key >= far:
                resting[key & mask] = _size(rules.sizes, rng) if rng.random() < OCCUPIED else 0
                far = key + 1
            size, edge = resting[key & mask], key
            if seen < len(top):
                top[seen, 0], top[seen, 1] = abs(key), size
            seen += size > 0
        levels[changed, 0], levels[changed, 1] = abs(key), size
        changed += size != shown[key & mask]
        shown[key & mask] = size
        key += 1
    book.far[side], book.window[side, 0], book.window[side, 1] = far, best, edge
    return changed


@cached()
def advance(
    book: Book, rules: Rules, rng: np.random.Generator, steps: int, out: Output
) -> tuple[int, int, int]:
    """Run `steps` steps of 100 ms, and count the messages, level changes and trades written."""
    messages = changes = trades = 0
    for _ in range(steps):
        now = book.clock[0]
        book.clock[0] += STEP
        # Always send the very first message and those of a day's first second: files open with one.
        if rng.random() >= rules.activity and now % DAY >= SECOND and book.window[0, 0] < book.window[0, 1]:
            continue
        published = now + (30 + int(3 * rng.random())) * MILLISECOND
        engine = published - (2 + int(8 * rng.random())) * MILLISECOND
        bid, ask = -book.best[0], book.best[1]
        move = _move(book, rules, rng)
        for fill in range(MAX_TRADES_A_STEP):
            if (fill or not move) and rng.random() >= TRADE:
                break
            buys = move > 0 if move else rng.random() < 0.5
            out.trades[trades, 0], out.trades[trades, 1] = engine, buys
            out.trades[trades, 2], out.trades[trades, 3] = ask if buys else bid, _size(rules.sizes, rng)
            trades += 1
        bids = asks = 0
        while bids + asks == 0:
            _churn(book, rules, rng)
            bids = _publish(book, rules, rng, 0, out.levels[changes:], out.top[messages, 0])
            asks = _publish(book, rules, rng, 1, out.levels[changes + bids :], out.top[messages, 1])
        book.clock[1] += 1
        book.clock[2] += bids + asks + 1 + int(200 * rng.random())
        row = out.messages[messages]
        row[0], row[1], row[2], row[3] = engine, published, book.clock[1], book.clock[2]
        row[4], row[5] = bids, asks
        messages += 1
        changes += bids + asks
    return messages, changes, trades


@cached(inline="always")
def _quoted(text: np.ndarray, end: int, number: int, decimals: int) -> int:
    """Write a quoted decimal number backwards from `end`, and return where it starts."""
    value, ten = np.uint64(number), np.uint64(10)
    end -= 1
    text[end] = ord('"')
    digits = 0
    while value or digits <= decimals:
        if digits == decimals and digits:
            end -= 1
            text[end] = ord(".")
        end -= 1
        text[end] = np.uint64(ord("0")) + value % ten
        value //= ten
        digits += 1
    text[end - 1] = ord('"')
    return end - 1


@cached()
def level_lists(
    counts: np.ndarray, levels: np.ndarray, decimals: tuple[int, int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Text such as `["1.5","2"],["1.6","0"]` for each count of levels, as Arrow's offsets and bytes.

    `levels` are in units of the last digit. `decimals` are those of a price, a size, and a size of zero.
    """
    text = np.empty(52 * len(levels), np.uint8)
    offsets = np.empty(len(counts) + 1, np.int64)
    offsets[-1] = end = len(text)
    level = len(levels)
    for index in range(len(counts) - 1, -1, -1):
        for written in range(counts[index]):
            level -= 1
            if written:
                end -= 1
                text[end] = ord(",")
            text[end - 1] = ord("]")
            size = levels[level, 1]
            end = _quoted(text, end - 1, size, decimals[1] if size else decimals[2])
            text[end - 1] = ord(",")
            end = _quoted(text, end - 1, levels[level, 0], decimals[0]) - 1
            text[end] = ord("[")
        offsets[index] = end
    return offsets - end, text[end:]
