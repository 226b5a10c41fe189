"""Hand-written exchange messages, and a plain dictionary replay to hold the kernels to."""

import json
import random

import polars as pl

from depthstore.feature_store.read.sql import connect
from depthstore.ingest.pipeline import ingest

MIDNIGHT = 1_738_368_000_000  # 2025-02-01, in ms
NOON = MIDNIGHT - 43_200_000
STREAM_TABLES = ("books", "book_updates", "book_messages", "book_checkpoints", "gaps", "snapshot_checks")


def texts(levels):
    return [[str(price), str(size)] for price, size in levels]


def bybit(kind, u, ms, bids=(), asks=(), cts=None, depth=200):
    data = {"s": "ABCUSDT", "b": texts(bids), "a": texts(asks), "u": u, "seq": 7 * u}
    return {"topic": f"orderbook.{depth}.ABCUSDT", "type": kind, "ts": ms, "data": data, "cts": cts or ms - 2}


def diff(first, last, ms, bids=(), asks=(), pu=None, stream="abcusdt@depth@100ms"):
    data = {
        "e": "depthUpdate",
        "E": ms,
        "s": "ABCUSDT",
        "U": first,
        "u": last,
        "b": texts(bids),
        "a": texts(asks),
    }
    data |= {} if pu is None else {"T": ms - 1, "pu": pu}
    return ms + 5, {"stream": stream, "data": data} if stream else data


def rest(last, ms, bids, asks, futures=False):
    stamps = {"E": ms, "T": ms - 1} if futures else {}
    return ms + 5, {"lastUpdateId": last, **stamps, "bids": texts(bids), "asks": texts(asks)}


def ticker(u, ms, bid, ask):
    data = {"u": u, "s": "ABCUSDT", "b": str(bid), "B": "1", "a": str(ask), "A": "1"}
    return ms + 5, {"stream": "abcusdt@bookTicker", "data": data}


def write(path, messages):
    """A message is an object, or a receive time in ms with an object."""
    lines = (
        (f"{each[0] * 1_000_000} " if isinstance(each, tuple) else "")
        + json.dumps(each[1] if isinstance(each, tuple) else each, separators=(",", ":"))
        for each in messages
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def load(lake, *paths, **options):
    outcome = ingest(lake, paths, **options)
    assert not outcome.failed, outcome.failed[0]
    return outcome


def query(lake, sql):
    return connect(lake.latest(), sql).sql(sql).pl()


def contents(lake, tables=(*STREAM_TABLES, "trades")):
    return {name: query(lake, f"from {name} order by all").rows() for name in tables}


def gaps(lake, origin=NOON):
    """Each gap's start, detection and end in ms from `origin`, less the latency, and its cause."""
    times = ((pl.col(name).dt.epoch("ms") - origin - 1) for name in ("start_at", "detected_at", "end_at"))
    return query(lake, "from gaps order by detected_at").select(*times, "cause").rows()


class PlainBook:
    def __init__(self):
        self.bids, self.asks = {}, {}

    def apply(self, bids, asks, snapshot=False):
        for side, levels in ((self.bids, bids), (self.asks, asks)):
            if snapshot:
                side.clear()
            for price, size in levels:
                side[float(price)] = float(size)
                if not float(size):
                    del side[float(price)]
        return self

    def top(self, depth):
        """As the level columns of `books` run."""
        sides = sorted(self.bids.items(), reverse=True), sorted(self.asks.items())
        return tuple(
            x for k in range(depth) for side in sides for x in (side[k] if k < len(side) else (None, None))
        )


def plain_proven(messages):
    """`proven_levels` of each book of an unbroken Binance recording, whose snapshots precede newer diffs."""
    book, quotes, counts, last = PlainBook(), {}, [], None
    for message in messages:
        data = message.get("data", message)
        if "lastUpdateId" in data:
            book.apply(data["bids"], data["asks"], snapshot=True)
            floor, ceiling, last = min(book.bids), max(book.asks), data["lastUpdateId"]
        elif "B" in data:
            quotes[data["u"]] = float(data["b"]), float(data["a"])
            continue
        elif "U" in data and last is not None and data["u"] + ("pu" in data) > last:
            book.apply(data["b"], data["a"])
            own = [quotes.pop(u) for u in list(quotes) if data.get("pu", data["U"] - 1) <= u <= data["u"]]
            floor = min(floor, min(book.asks), *(bid for bid, _ in own))
            ceiling = max(ceiling, max(book.bids), *(ask for _, ask in own))
        else:
            continue
        counts.append(min(sum(p >= floor for p in book.bids), sum(p <= ceiling for p in book.asks)))
    return counts


def random_bybit(seed, count, start=NOON, first_id=100, step=100):
    """Messages that never cross, in any order of levels, with repeated prices, empty sides and snapshots."""
    rng = random.Random(seed)

    def levels(low, most):
        chosen = [
            (rng.randrange(low, low + 150) / 4, rng.choice([0, rng.randrange(1, 10**6) / 1000]))
            for _ in range(rng.choice([0, 1, 3, most]))
        ]
        return sorted(chosen, reverse=low < 200) if rng.random() < 0.5 else chosen

    kinds = ["snapshot" if i == 0 or rng.random() < 0.02 else "delta" for i in range(count)]
    return [
        bybit(kind, first_id + i, start + step * i, levels(40, 60), levels(200, 60))
        for i, kind in enumerate(kinds)
    ]


def plain_tops(messages, depth):
    book = PlainBook()
    return [book.apply(m["data"]["b"], m["data"]["a"], m["type"] == "snapshot").top(depth) for m in messages]
