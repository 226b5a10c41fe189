"""Recordings of the `level2` and `market_trades` channels of Coinbase Advanced Trade."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from depthstore.book.messages import NO_ID, Rule
from depthstore.ingest.batches import Batch, Feed, Trades, Updates
from depthstore.ingest.parsing.recordings import Dialect, Frames, Keys
from depthstore.ingest.parsing.recordings.trades import TradeList
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.sources.options import Options

if TYPE_CHECKING:
    import polars as pl

    from depthstore.book.stretches import CodedMessages
    from depthstore.ingest.parsing.recordings.lines import Lines

VENUE = "coinbase"
_KEYS = Keys(
    wholes="sequence_num",
    times="timestamp",
    texts="channel type product_id",
    places="events",
    bids="updates",
    nesting=3,
    within_lists=True,
    level=("price_level", "new_quantity", "side", "event_time"),
)
_EVENT_KEYS = Keys(texts="type", places="trades", nesting=1)
_FEED = Feed("coinbase-level2", None, Rule.COINBASE)


def _is_frame(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() >= {"channel", "sequence_num", "events"}


class _Run(NamedTuple):
    """A connection's frames whose numbers follow each other."""

    number: int
    first_id: int
    """Only for the run that opens the file, and so may continue another file."""
    last_id: int


class _Coinbase(Frames):
    """`sequence_num` counts a connection's frames of every channel, so any frame that is lost may be a book's.

    A product's last message is held back. It takes the last number of its run, which the next file must follow.
    """

    def __init__(self, file: SourceFile, options: Options, opening: Lines) -> None:
        super().__init__(file, options, opening)
        self._runs: dict[str | None, _Run] = {}
        self._run_count = 0
        self._last: dict[str, tuple[int, int]] = {}
        """By product, the run and the id of its last message."""
        self._held: dict[str, CodedMessages] = {}

    def feed(self, lines: Lines) -> Iterator[Batch]:
        lines.require_spelling("channel", "l2_data", "market_trades")
        several = np.flatnonzero(lines.says("channel", "l2_data") & lines.repeats_keys())
        for part in lines.rewritten(several, _a_frame_a_product):
            yield from self._batches(part)

    def _batches(self, lines: Lines) -> Iterator[Batch]:
        runs, first_ids = self._number_runs(lines)
        trades = np.flatnonzero(lines.says("channel", "market_trades") & lines.has("sequence_num"))
        for symbol, frame in _trades(lines, trades) if len(trades) else ():
            yield Trades(*self.instrument(VENUE, symbol), Feed("coinbase-market-trades"), frame)
        for (channel, product), rows in lines.groups("channel", "product_id"):
            if channel == "l2_data" and product:
                yield from self._updates(lines, rows, product, runs[rows], first_ids[rows])

    def close(self) -> Iterator[Updates]:
        last_ids = {run.number: run.last_id for run in self._runs.values()}
        for product, held in self._held.items():
            run, own_id = self._last[product]
            held.messages["update_id"] = last_ids.get(run, own_id)
            yield self._batch(product, held)

    def _batch(self, product: str, messages: CodedMessages) -> Updates:
        venue, symbol = self.instrument(VENUE, product)
        return Updates(venue, symbol, _FEED, *messages)

    def _number_runs(self, lines: Lines) -> tuple[np.ndarray, np.ndarray]:
        """Each line's run, and that run's `first_id`."""
        ids = lines.optional_numbers(np.arange(len(lines)), "sequence_num")
        numbers, first_ids = np.full((2, len(lines)), NO_ID)
        for (connection,), rows in lines.groups("#origin"):
            if not len(rows := rows[ids[rows] >= 0]):
                continue
            if connection not in self._runs:
                self._run_count += 1
                self._runs[connection] = _Run(self._run_count, int(ids[rows[0]]), int(ids[rows[0]]) - 1)
            run, steps = self._runs[connection], np.diff(ids[rows], prepend=self._runs[connection].last_id)
            breaks = np.cumsum((steps != 0) & (steps != 1))
            numbers[rows] = np.where(breaks, self._run_count + breaks, run.number)
            first_ids[rows] = np.where(breaks, NO_ID, run.first_id)
            self._run_count += int(breaks[-1])
            self._runs[connection] = _Run(*(int(each[rows[-1]]) for each in (numbers, first_ids, ids)))
        return numbers, first_ids

    def _updates(
        self, lines: Lines, rows: np.ndarray, product: str, runs: np.ndarray, first_ids: np.ndarray
    ) -> Iterator[Updates]:
        if len(bad := rows[~(lines.says("type", "snapshot", "update") & lines.has("#bids"))[rows]]):
            raise lines.error(
                bad[0], 'the event is neither a snapshot nor an update with a list of "updates"'
            )
        new = lines.coded_messages(rows, both_sides=False)
        messages, ids = new.messages, lines.numbers(rows, "sequence_num")
        published, changed = lines.times(rows, "timestamp", required=True), lines.times(rows, "#level_time")
        messages["ts"] = np.where(changed < 0, published, changed)
        messages["available_at"] = np.maximum.reduce([published, changed, messages["received_at"]])
        messages["is_snapshot"], messages["update_id"] = lines.says("type", "snapshot")[rows], ids
        last_run, last_id = self._last.get(product, (NO_ID, NO_ID))
        follows = runs == np.append(last_run, runs[:-1])
        messages["previous_id"] = np.where(follows, np.append(last_id, ids[:-1]), NO_ID)
        if product not in self._last:
            messages["first_id"][0] = first_ids[0]
        self._last[product] = int(runs[-1]), int(ids[-1])
        parts = [new]
        if not self.is_live:
            parts = [*filter(None, [self._held.get(product)]), new.at(slice(-1))]
            self._held[product] = new.at(slice(-1, None))
        yield from (self._batch(product, part) for part in parts)


def _a_frame_a_product(frame: Any) -> Iterator[Any]:
    """Nearly every frame has one event, which is all that the scanner can keep."""
    events: dict[str, Any] = {}
    for event in frame["events"]:
        earlier = events.get(event["product_id"]) if event["type"] == "update" else None
        events[event["product_id"]] = (
            earlier | {"updates": earlier["updates"] + event["updates"]} if earlier else event
        )
    return (frame | {"events": [event]} for event in events.values())


def _trades(lines: Lines, rows: np.ndarray) -> Iterator[tuple[str, pl.DataFrame]]:
    """A snapshot of trades is history, and may repeat those of the connection before."""
    published = lines.times(rows, "timestamp", required=True)
    events, owners = lines.items(rows, "events", _EVENT_KEYS)
    if len(bad := np.flatnonzero(~events.has("type"))):
        raise events.error(bad[0], 'the event has no "type"')
    updates = np.flatnonzero(events.says("type", "update"))
    return _TRADES.read(events, updates, published[owners[updates]])


def _oldest_first(trades: pl.DataFrame) -> pl.DataFrame:
    """A frame has the newest first."""
    ids = trades["trade_id"]
    return trades.sort("line", ids.str.len_bytes(), ids, maintain_order=True)


# Coinbase gives the maker's side.
_TRADES = TradeList(
    "trades",
    time="time",
    price="price",
    size="size",
    side="side",
    buy_and_sell=("SELL", "BUY"),
    trade_id="trade_id",
    symbol="product_id",
    arrange=_oldest_first,
)
DIALECT = Dialect(_is_frame, _KEYS, _Coinbase)
read = DIALECT.read
