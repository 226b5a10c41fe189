"""A plain model of a lake: every row ever ingested, less what was forgotten or replaced.

A market has numbered slots in time. A file is a dictionary of some slots, each with the size that it gives it.
"""

import json
from dataclasses import dataclass, field

from tests.streams import MIDNIGHT, bybit

SLOTS_A_DAY, SLOTS = 8, 20
KINDS = ("trades", "trades with no id", "snapshots", "stream")
SERIES = {"open interest": ("series.open_interest", "open_interest"), "own series": ("series.mood", "mood")}
"""More kinds, each with its table and the column that has the size."""
MAPPING = '[[ingest.mappings]]\nkind = "series.mood"\nvalues = ["mood"]\ndelay = "0s"\n'
SNAPSHOT_EVERY = 5


def time_of(slot):
    """In ms. A day's last slot is so late that a longer latency moves it into the next day."""
    day, place = divmod(slot, SLOTS_A_DAY)
    return MIDNIGHT + (day + 1) * 86_400_000 - 10 - 1000 * (SLOTS_A_DAY - 1 - place)


def text_of(kind, rows):
    if kind == "stream":
        messages = (
            bybit("delta", 100 + n, time_of(n), [(99, size)], cts=time_of(n))
            if n % SNAPSHOT_EVERY
            else bybit("snapshot", 100 + n, time_of(n), [(99, size)], [(101, 1)], cts=time_of(n))
            for n, size in rows.items()
        )
        return "".join(json.dumps(each) + "\n" for each in messages)
    header, line = {
        "trades": ("timestamp,trade_id,side,price,size", "{ms},{n},buy,100,{size}"),
        "trades with no id": ("timestamp,side,price,size", "{ms},buy,100,{size}"),
        "snapshots": ("timestamp,bid_price_1,bid_size_1,ask_price_1,ask_size_1", "{ms},99,{size},101,1"),
        "open interest": (
            "exchange,symbol,timestamp,local_timestamp,funding_timestamp,funding_rate,predicted_funding_rate,"
            "open_interest",
            "bybit-spot,ABCUSDT,{ms}000,{ms}000,,0.0001,,{size}",
        ),
        "own series": ("timestamp,mood", "{ms},{size}"),
    }[kind]
    return (
        header + "\n" + "".join(line.format(ms=time_of(n), n=n, size=size) + "\n" for n, size in rows.items())
    )


@dataclass(eq=False)
class Content:
    rows: dict[int, int]
    doubtful: set[int] = field(default_factory=set)
    """Slots that may have given way to a file that was then forgotten."""
    alternating: set[int] = field(default_factory=set)
    """Slots that lay between two rows of another file."""
    withdrawn: set[int] = field(default_factory=set)
    """Slots that may have given way to another file, whose correction then dropped them when this one was gone."""

    @property
    def span(self):
        return range(min(self.rows), max(self.rows) + 1)

    def cuts(self, newer):
        """The slots at which newer bytes begin or end while these go on."""
        first, last = min(newer.rows), max(newer.rows)
        return {first} & set(self.span[1:]) | {last} & set(self.span[:-1])


class Model:
    def __init__(self):
        self.history = {}
        """By path, each content that was ingested from it."""
        self.ignored = set()
        self.seams = set()
        """The slots that newer bytes have been written over, with more of the earlier bytes to come."""

    def read(self, path, content, at_hand):
        if path not in self.ignored and content not in self.history.setdefault(path, []):
            dropped = {slot for each in self.history[path] for slot in each.rows} - content.rows.keys()
            for each in self.contents() - at_hand:
                each.withdrawn |= dropped & set(content.span)
            for each in self.history[path]:
                self.seams |= set(content.span) & set(each.span[:-1])
            self.history[path].append(content)

    def forget(self, path, at_hand):
        """The contents in `at_hand` can be read again, and so lose nothing."""
        self.ignored.add(path)
        slots = {slot for content in self.history.pop(path) for slot in content.span}
        for content in self.contents() - at_hand:
            content.doubtful |= slots

    def contents(self):
        return {content for held in self.history.values() for content in held}

    def expected(self, kind):
        """The slots that must have a row, and the slots and sizes that may.

        With no ids, files that alternate in time cannot be told from two recorders' clocks, so one may replace another.
        And a file can be cut between two trades of one time, so at a cut a trade that differs is another trade.
        """
        must, may = set(), set()
        for content in self.contents():
            if kind in ("trades with no id", "snapshots", *SERIES):
                others = self.contents() - {content}
                content.alternating |= {
                    slot for each in others for slot in each.span if slot not in each.rows
                }
            newer = [
                each
                for held in self.history.values()
                if content in held
                for each in held[held.index(content) + 1 :]
            ]
            for slot, size in content.rows.items():
                over = [each for each in newer if slot in each.span]
                cuts = [each for each in over if kind == "trades with no id" and slot in content.cuts(each)]
                if all(each.doubtful or each in cuts for each in over):
                    may.add((slot, size))
                if not over and slot not in content.doubtful | content.alternating | content.withdrawn:
                    must.add(slot)
        return must, may
