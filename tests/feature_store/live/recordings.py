"""Synthetic recordings with uneven steps and faults, and a way to replay any recording beside its backfill."""

import json
import random
from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl

from depthstore import FeatureStore
from tests.streams import MIDNIGHT, bybit, diff, rest

BYBIT, PERPETUAL, SPOT, SYMBOL = "bybit-linear", "binance-usdm", "binance-spot", "ABCUSDT"
MINUTE = 60_000
"""Times here are milliseconds."""


class Line(NamedTuple):
    received: int
    venue: str
    text: str


def line(venue, received, frame):
    return Line(received, venue, f"{received * 1_000_000} {json.dumps(frame, separators=(',', ':'))}\n")


def recording(venue, start, end, drops=(), restarts=(), quiet=(), snapshots=(), step=2_500, seed=0):
    """At each of `drops` one message is lost, and a snapshot comes 20 s later. A restart loses 40 s. Nothing
    happens for 12 s from each of `quiet`. Some lines come twice.
    """
    rng, lines = random.Random(f"{venue} {seed}"), []
    book, bid, number, trade_id, now, snapshot_due = {}, 1_000, 100, 1, start, start
    drops, restarts, quiet, snapshots = (sorted(each) for each in (drops, restarts, quiet, snapshots))
    deaf_until = 0
    while (now := now + rng.randrange(step // 25, step)) < end:
        now += 12_000 if quiet and now >= quiet[0] and quiet.pop(0) else 0
        if snapshots and now >= snapshots[0]:
            snapshot_due = snapshots.pop(0)
        if restarts and now >= restarts[0]:
            deaf_until = snapshot_due = restarts.pop(0) + 40_000
        before, bid = dict(book), min(max(bid + rng.choice([-1, 0, 0, 1]), 995), 1_005)
        for price in range(960, 1_041):
            key = (price > bid, price)
            book.pop((price <= bid, price), None)
            if key not in book or rng.random() < (0.4 if abs(price - bid) < 4 else 0.02):
                book[key] = rng.randrange(1, 9_000) / 10
        changes = {key: book.get(key, 0) for key in {*before, *book} if before.get(key) != book.get(key)}
        number += 1
        new = _book_lines(venue, number, now, changes, before, book, now >= snapshot_due)
        snapshot_due = end if now >= max(snapshot_due, deaf_until) else snapshot_due
        if drops and now >= drops[0]:
            new, snapshot_due = [], drops.pop(0) + 20_000
        for _ in range(rng.choice([0, 1, 1, 3])):
            buys, size = rng.random() < 0.5, rng.randrange(1, 2_000) / 10
            new.append(_trade(venue, trade_id := trade_id + 1, now + 20, buys, bid + buys, size))
        new += _series(rng, now + 30, bid) if venue == PERPETUAL else []
        if now >= deaf_until:
            lines += sorted(
                new * (2 if rng.random() < 0.01 and venue != PERPETUAL else 1), key=lambda each: each.received
            )
    return lines


def _sides(levels):
    return [
        [(price, size) for (is_ask, price), size in sorted(levels.items()) if is_ask == side]
        for side in (0, 1)
    ]


def _book_lines(venue, number, now, changes, before, book, with_snapshot):
    if venue == BYBIT:
        kind, levels = ("snapshot", book) if with_snapshot else ("delta", changes)
        return [line(venue, now + 5, bybit(kind, number, now, *_sides(levels)))]
    futures = venue == PERPETUAL
    lines = [
        line(
            venue,
            *diff(2 * number - 1, 2 * number, now, *_sides(changes), 2 * number - 2 if futures else None),
        )
    ]
    # A REST snapshot comes after a diff that is newer.
    late = rest(2 * number - 2, now + 3, *_sides(before), futures)
    return (
        lines + [line(venue, *late)] * with_snapshot
        if before
        else [line(venue, *rest(2 * number, now, *_sides(book), futures))]
    )


def _trade(venue, number, now, buys, price, size):
    fields = {"T": now, "s": SYMBOL, "p": str(price)}
    if venue == BYBIT:
        fields |= {"S": "Buy" if buys else "Sell", "v": str(size), "i": f"id-{number}"}
        return line(
            venue,
            now + 5,
            {"topic": f"publicTrade.{SYMBOL}", "type": "snapshot", "ts": now, "data": [fields]},
        )
    fields |= {"q": str(size), "t": number, "m": not buys} | (
        {"M": True} if venue == SPOT else {"X": "MARKET"}
    )
    return line(venue, now + 5, {"stream": "abcusdt@trade", "data": {"e": "trade", "E": now, **fields}})


def _series(rng, now, price):
    rate, due = str(rng.randrange(100) / 1e6), (now // (480 * MINUTE) + 1) * 480 * MINUTE
    mark = {
        "e": "markPriceUpdate",
        "E": now,
        "s": SYMBOL,
        "p": str(price),
        "i": str(price + 1),
        "r": rate,
        "T": due,
    }
    order = {"s": SYMBOL, "S": rng.choice(["BUY", "SELL"]), "T": now, "X": "FILLED"}
    order |= dict.fromkeys(["p", "ap"], str(price)) | dict.fromkeys("qlz", str(rng.randrange(1, 99)))
    frames = [("markPrice", mark, 0.5), ("forceOrder", {"e": "forceOrder", "E": now, "o": order}, 0.05)]
    return [
        line(PERPETUAL, now + 5, {"stream": f"abcusdt@{name}", "data": data})
        for name, data, chance in frames
        if rng.random() < chance
    ]


def minutes(*after_midnight):
    return [MIDNIGHT + round(each * MINUTE) for each in after_midnight]


def written(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(each.text for each in lines)
    return path


def moment(ms):
    return datetime.fromtimestamp(ms / 1_000, UTC)


def asked(ms, *venues, symbol=SYMBOL):
    return pl.DataFrame({"venue": list(venues or [BYBIT]), "symbol": symbol, "ts": moment(ms)})


def replayed(live, lines, times, instruments):
    """At each time, what is served once the lines that were received by then have been fed."""
    waiting, reads = sorted(lines, key=lambda each: each.received)[::-1], []
    for time in sorted(times):
        while waiting and waiting[-1].received <= time:
            live.feed(waiting[-1].text, venue=waiting.pop().venue)
        requests = pl.DataFrame(instruments, ["venue", "symbol"], orient="row").with_columns(ts=moment(time))
        reads.append(live.get_features(requests, with_age=True))
    return pl.concat(reads)


def cells(lake, served, features):
    """A row for each value that was served, with the backfill's and how the two compare."""
    stored = FeatureStore(lake.address).get_features(served[:, :3], features, with_age=True)
    assert stored.schema == served.schema
    rows = []
    for name in (each for each in served.columns[3:] if not each.endswith("__age")):
        both = (frame[each] for frame in (served, stored) for each in (name, f"{name}__age"))
        for key, live, age, later, later_age in zip(served[:, :3].rows(), *both, strict=True):
            if live is None or later is None:
                outcome = "null" if live == later else "unserved" if live is None else "withheld"
            else:
                same = live == later or abs(live - later) <= 1e-9 * (1 + abs(later))
                outcome = "equal" if same and age == later_age else "different"
            rows.append(
                (
                    *key[:2],
                    round(key[2].timestamp() * 1_000),
                    name,
                    outcome,
                    f"{live} {later} {age} {later_age}",
                )
            )
    return pl.DataFrame(rows, ["venue", "symbol", "ms", "feature", "outcome", "values"], orient="row")
