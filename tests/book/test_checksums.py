"""Checksums and the ids of OKX and Coinbase, against the exchanges' recipes applied to the text that they send."""

import random
import zlib
from decimal import Decimal

import numpy as np
import pytest

from depthstore.book import replay
from depthstore.book.messages import NO_ID, Messages, Rule, new_messages
from depthstore.book.order_book import OrderBook
from depthstore.book.stretches import CodedMessages

BOOK, REPEAT, BREAK, WRONG = replay.BOOK, replay.REPEAT, replay.SEQUENCE_BREAK, replay.WRONG_CHECKSUM


def okx_checksum(bids, asks):
    in_turn = (side[k] for k in range(25) for side in (bids, asks) if k < len(side))
    return zlib.crc32(":".join(text for level in in_turn for text in level).encode())


def kraken_checksum(bids, asks):
    texts = (text.replace(".", "").lstrip("0") for level in (*asks[:10], *bids[:10]) for text in level)
    return zlib.crc32("".join(texts).encode())


def shortest(number):
    return f"{number.normalize():f}"


def feed(recipe, price_text, size_text, tick, count=150, largest=10**10):
    """Each message is its bids and asks as text, and the checksum. The book is at times thinner than the recipe."""
    rng, sides, messages = random.Random(1), ({}, {}), []
    for _ in range(count):
        changes = [], []
        for side, changed, lowest in zip(sides, changes, (950, 1000), strict=True):
            for price in (Decimal(tick) * (lowest + k) for k in rng.sample(range(50), rng.randrange(4))):
                size = Decimal(rng.choice([0, rng.randrange(largest), 10 ** rng.randrange(11)])).scaleb(-8)
                side[price] = price_text(price), size_text(size)
                changed.append(side[price] if size else side.pop(price))
        bids, asks = ([side[price] for price in sorted(side)] for side in sides)
        messages.append((*changes, recipe(bids[::-1], asks)))
    return messages


def coded(levels, **fields):
    messages = new_messages(len(levels))
    messages["ts"] = messages["available_at"] = np.arange(len(levels)) + 1
    messages["is_snapshot"][0] = True
    messages["bids"], messages["asks"] = ([len(each[k]) for each in levels] for k in range(2))
    for name, values in fields.items():
        messages[name] = values
    pairs = np.array([level for each in levels for side in each[:2] for level in side], float).reshape(-1, 2)
    return CodedMessages.of(Messages(messages, *pairs.T))


def outcomes(messages, rule, **fields):
    new = coded(messages, checksum=[each[2] for each in messages], **fields)
    return OrderBook().replay(new, rule, 1).outcome.tolist(), new.messages["checksum"]


FEEDS = {
    "okx": (Rule.OKX, okx_checksum, shortest, shortest, "0.1"),
    "okx, tiny prices": (Rule.OKX, okx_checksum, shortest, shortest, "1e-12"),
    "okx, padded": (Rule.OKX, okx_checksum, "{:.2f}".format, "{:.8f}".format, "0.1"),
    "kraken": (Rule.KRAKEN, kraken_checksum, "{:.5f}".format, "{:.8f}".format, "10"),
    "kraken, tiny prices": (Rule.KRAKEN, kraken_checksum, "{:.9f}".format, "{:.8f}".format, "1e-8"),
}


@pytest.mark.parametrize("name", FEEDS)
def test_a_wrong_checksum_leaves_no_book_until_a_snapshot(name):
    rule, *recipe = FEEDS[name]
    messages = feed(*recipe)
    found, kept = outcomes(messages, rule)
    assert found == [BOOK] * 150
    assert NO_ID not in kept

    bids, asks, checksum = messages[90]
    spoilt = [*messages[:90], (bids, asks, checksum ^ 1), *messages[91:], *messages[:9]]
    found, _ = outcomes(spoilt, rule, is_snapshot=np.arange(159) % 150 == 0)
    assert found == [BOOK] * 90 + [WRONG] * 60 + [BOOK] * 9


def test_sizes_with_more_digits_than_a_float_keeps_are_no_false_alarm():
    found, kept = outcomes(feed(*FEEDS["kraken"][1:], largest=10**19), Rule.KRAKEN)
    assert found == [BOOK] * 150
    assert NO_ID in kept


@pytest.mark.parametrize(
    ("rule", "ids", "expected"),
    [
        # A heartbeat, a reset, and then a loss.
        (Rule.OKX, [(-1, 10, 1), (10, 15, 2), (15, 15, 3), (15, 3, 4), (4, 6, 5)], [BOOK] * 4 + [BREAK]),
        (
            Rule.OKX,
            [(-1, 10, 1), (10, 15, 2), (15, 17, 3), (10, 15, 2), (15, 17, 3)],
            [BOOK] * 3 + [REPEAT] * 2,
        ),
        (Rule.COINBASE, [(-1, 3, 1), (3, 8, 2), (-1, 12, 3)], [BOOK, BOOK, BREAK]),
    ],
)
def test_each_delta_names_the_id_before_it(rule, ids, expected):
    previous, own, times = zip(*ids, strict=True)
    new = coded([([(9, 1)], [(11, 1)])] * len(ids), previous_id=previous, update_id=own, ts=times)
    assert OrderBook().replay(new, rule, 1).outcome.tolist() == expected
