"""Binance spot and futures recordings: diffs with REST snapshots and bookTicker, partial depth, trades and series.

A line is a message, wrapped with its stream's name or not, after an optional receive time.
"""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from depthstore.book.messages import Messages, Rule, bound_snapshots, level_offsets
from depthstore.ingest.ahead import ahead
from depthstore.ingest.batches import Batch, Feed, Series, Snapshots, Trades, Updates
from depthstore.ingest.parsing.binance_series import EVENTS, MARK_PRICE, RecordedSeries
from depthstore.ingest.parsing.instruments import settle
from depthstore.ingest.parsing.late_snapshots import LateSnapshots
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.parsing.tickers import Tickers
from depthstore.ingest.parsing.untimed_snapshots import UntimedSnapshots
from depthstore.ingest.sources.options import Options

if TYPE_CHECKING:
    from depthstore.ingest.parsing.json_lines import Lines

_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*\d*\s*\{")
_FUTURES_MARK = re.compile(rb'"e"\s*:\s*"(?:markPriceUpdate|forceOrder|bookTicker)"')
_MARK = re.compile(
    rb'"e"\s*:\s*"(?:depthUpdate|trade|aggTrade)"|"lastUpdateId"\s*:|"stream"\s*:\s*"\w+@'
    rb'|"b"\s*:\s*"[\d.]+"\s*,\s*"B"\s*:|' + _FUTURES_MARK.pattern
)
_PARTIAL_DEPTHS = (5, 10, 20)
_OFF_BOOK = ("INSURANCE_FUND", "ADL", "NA")
_DIFFS = "diffs"


def recognises(file: SourceFile, options: Options) -> bool:
    return bool(_OPENING.match(file.head) and _MARK.search(file.head))


def read(file: SourceFile, options: Options) -> Iterator[Batch]:
    recording = _Recording(file, options)
    for lines in _scan(file, ahead(file.whole_lines())):
        yield from recording.batches(lines)
    yield from recording.rest()


def _scan(file: SourceFile, blocks: Iterable[memoryview]) -> Iterator[Lines]:
    from depthstore.ingest.parsing.json_lines import scan_blocks

    for lines in scan_blocks(file, blocks):
        # There it is the time of the next funding, and no clock.
        lines.ignore("T", MARK_PRICE)
        yield lines


class _Recording:
    """File-wide facts, such as spot or futures, come from the file's head, so block size cannot change them."""

    def __init__(self, file: SourceFile, options: Options) -> None:
        self.file, self.options = file, options
        head = file.head.removeprefix(b"\xef\xbb\xbf")
        whole = bytearray(head[: head.rfind(b"\n") + 1] or b"\n")
        lines = next(_scan(file, [memoryview(whole)]))
        self.futures = _is_futures(file, lines, options)
        self.rule = Rule.BINANCE_FUTURES if self.futures else Rule.BINANCE_SPOT
        self.unnamed_depth = _unnamed_partial_depth(lines)
        self.symbols = {symbol for (symbol,), _ in lines.groups("s") if symbol}
        self.has_nameless_snapshot = False
        self.streams: dict[str, LateSnapshots] = {}
        self.untimed: dict[str, UntimedSnapshots] = defaultdict(UntimedSnapshots)
        self.untimed_books: list[Snapshots] = []
        """Partial depth with no time, which waits for the next exchange time."""
        self.tickers: dict[str, Tickers] = defaultdict(Tickers)
        self.series = RecordedSeries(file, self._instrument)
        # Lines before the first exchange time use its clock offset or, with no receive times, that time.
        received, _, clocks = _clocks(lines)
        first_published, behind = clocks[0] if len(clocks) else (-1, 0)
        self.clock = np.array([-1 if (received > 0).any() else first_published, behind])

    def batches(self, lines: Lines) -> Iterator[Batch]:
        seen_at, next_at = self._seen_at(lines), _next_exchange_times(lines)
        if len(lines) and next_at[0] > 0:
            for books in self.untimed_books:
                at = np.maximum(books.frame["available_at"].to_numpy(), next_at[0])
                yield books._replace(frame=books.frame.with_columns(ts=at, available_at=at))
            self.untimed_books.clear()
            yield from self.series.waiting_until(next_at[0])
        kinds: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
        nameless, frames = [], []
        quotes: dict[str, list[np.ndarray]] = defaultdict(list)
        for (stream, event, stated, order_type), rows in lines.groups("stream", "e", "s", "X"):
            named, _, channel = (stream or "").partition("@")
            if event in EVENTS or named == "!markPrice":
                frames.append(rows)
                continue
            if event in ("trade", "aggTrade"):
                kind = "" if order_type in _OFF_BOOK else event
            else:
                if stated and event in (None, "bookTicker") and channel in ("", "bookTicker"):
                    quotes[stated].append(rows)
                rows = rows[
                    (lines.has("b") | lines.has("a") | lines.has("lastUpdateId"))[rows]
                    | (event == "depthUpdate")
                ]
                kind = self._book_kind(lines, rows, channel)
            if kind and len(rows):
                symbol = stated or named.upper()
                if stated and named and stated.upper() != named.upper():
                    raise lines.error(rows[0], f"the stream {stream!r} carries a message for {stated!r}")
                if symbol:
                    self.symbols.add(symbol)
                    kinds[kind, symbol].append(rows)
                else:
                    nameless.append((kind, rows))
        self.has_nameless_snapshot |= bool(nameless)
        if self.has_nameless_snapshot and len(self.symbols) > 1:
            raise self.file.error(
                f"its snapshots name no symbol, and it has several ({', '.join(sorted(self.symbols))}). Record "
                'one symbol a file, or add "s" to each snapshot.'
            )
        for kind, rows in nameless:
            kinds[kind, next(iter(self.symbols), "")].append(rows)
        for stated, parts in quotes.items():
            rows = np.sort(np.concatenate(parts))
            self._add_tickers(lines, rows, stated)
            yield from self._quotes(lines, rows[~lines.has("b")[rows]], stated, seen_at, next_at)
        if frames:
            yield from self.series.frames(lines, np.sort(np.concatenate(frames)), seen_at)
        for (kind, stated), parts in kinds.items():
            rows = np.sort(np.concatenate(parts))
            symbol = settle(self.file, "symbol", stated or None, self.options.symbol)
            if len(untimed := rows[seen_at[rows] < 0]):
                raise lines.error(
                    untimed[0], "the message has no time", "Record it with the receive time before it."
                )
            if kind == _DIFFS:
                yield from self._updates(lines, rows, symbol, seen_at[rows], self.tickers[stated])
            elif kind.isdigit():
                untimed = _is_untimed(lines, rows)
                at = np.where(untimed, np.maximum(seen_at[rows], next_at[rows]), seen_at[rows])
                books, waits = (
                    self._snapshots(lines, rows, symbol, at, int(kind)),
                    untimed & (next_at[rows] < 0),
                )
                yield books._replace(frame=books.frame.filter(~waits))
                if waits.any():
                    self.untimed_books.append(books._replace(frame=books.frame.filter(waits)))
            else:
                yield self._trades(lines, rows, symbol, seen_at[rows], kind == "aggTrade")

    def rest(self) -> Iterator[Updates]:
        for symbol, stream in self.streams.items():
            for last_id in self.untimed[symbol].waiting.messages["update_id"]:
                self._warn_untimed(f"the snapshot with lastUpdateId {last_id}", "no diff reaches its id")
            yield self._batch(symbol, stream.rest())
        if self.untimed_books:
            first = self.untimed_books[0].frame["update_id"][0]
            self._warn_untimed(f"partial depth from lastUpdateId {first} on", "no later line has one")
        self.series.warn()

    def _warn_untimed(self, what: str, reason: str) -> None:
        problem = (
            f"{what} is left out, as it has no time and {reason}. Record each line with its receive time."
        )
        logging.getLogger(__name__).warning("%s", self.file.error(problem))

    def _add_tickers(self, lines: Lines, rows: np.ndarray, symbol: str) -> None:
        bid, _, ask, _ = lines.quotes(rows)
        sound = (bid > 0) & (bid < ask) & lines.has("u")[rows]
        rows = rows[sound]
        self.tickers[symbol].add(lines.line_numbers(rows), lines.numbers(rows, "u"), bid[sound], ask[sound])

    def _quotes(
        self, lines: Lines, rows: np.ndarray, stated: str, seen_at: np.ndarray, next_at: np.ndarray
    ) -> Iterator[Series]:
        """One with no time takes that of the next line that has one, as partial depth does."""
        untimed = _is_untimed(lines, rows)
        at = np.where(untimed, np.maximum(seen_at[rows], next_at[rows]), seen_at[rows])
        stamps = {"ts": self._ts(lines, rows, at), "available_at": at}
        return self.series.quotes(lines, rows, stated, stamps, waits=untimed & (next_at[rows] < 0))

    def _instrument(self, stated: str) -> tuple[str, str]:
        symbol = settle(self.file, "symbol", stated, self.options.symbol)
        return self._venue(symbol), symbol

    def _batch(self, symbol: str, diffs: Messages) -> Updates:
        from depthstore.book.stretches import CodedMessages

        feed = Feed("binance-diffs", None, self.rule)
        return Updates(self._venue(symbol), symbol, feed, *CodedMessages.of(diffs))

    def _book_kind(self, lines: Lines, rows: np.ndarray, channel: str) -> str:
        if partial := re.match(r"depth(\d+)", channel):
            return partial[1]
        if not channel:
            return str(self.unnamed_depth or _DIFFS)
        if channel.partition("@")[0] in ("depth", "depthSnapshot"):
            return _DIFFS
        if len(rows):
            raise lines.error(
                rows[0], f"the {channel!r} stream is not supported", "Record the depth stream instead."
            )
        return ""

    def _venue(self, symbol: str) -> str:
        stated = "binance-spot"
        if self.futures:
            stated = "binance-coinm" if re.search(r"USD_(PERP|\d+)$", symbol) else "binance-usdm"
        return settle(self.file, "venue", stated, self.options.venue)

    def _seen_at(self, lines: Lines) -> np.ndarray:
        """Each line's `available_at`. Receive times are shifted by the latest offset to the exchange's clock."""
        received, stamped, clocks = _clocks(lines)
        clocks = np.vstack([self.clock, clocks])
        self.clock = clocks[-1]
        last_published, behind = clocks[np.cumsum(stamped)].T
        return np.asarray(np.maximum(np.where(received > 0, received + behind, -1), last_published))

    def _ts(self, lines: Lines, rows: np.ndarray, seen_at: np.ndarray) -> np.ndarray:
        matched, published = lines.times(rows, "T"), lines.times(rows, "E")
        return np.where(matched > 0, matched, np.where(published > 0, published, seen_at))

    def _update_ids(self, lines: Lines, rows: np.ndarray) -> np.ndarray:
        rest = lines.has("lastUpdateId")[rows]
        ids = np.empty(len(rows), np.int64)
        ids[rest], ids[~rest] = lines.numbers(rows[rest], "lastUpdateId"), lines.numbers(rows[~rest], "u")
        return ids

    def _updates(
        self, lines: Lines, rows: np.ndarray, symbol: str, seen_at: np.ndarray, tickers: Tickers
    ) -> Iterator[Updates]:
        new = lines.messages(rows)
        messages, diffs = new.messages, ~lines.has("lastUpdateId")[rows]
        lines.times(rows[diffs], "E", required=True)
        messages["ts"], messages["available_at"] = self._ts(lines, rows, seen_at), seen_at
        messages["received_at"] = lines.times(rows, None)
        messages["update_id"], messages["is_snapshot"] = self._update_ids(lines, rows), ~diffs
        first_ids = messages["first_id"][diffs] = lines.numbers(rows[diffs], "U")
        messages["previous_id"][diffs] = lines.numbers(rows[diffs], "pu") if self.futures else first_ids - 1
        bound_snapshots(messages, new.price)
        tickers.bound(messages, lines.line_numbers(rows))
        new = self.untimed[symbol].push(new, _is_untimed(lines, rows))
        final = self.streams.setdefault(symbol, LateSnapshots(self.rule)).push(new)
        if len(final.messages):
            yield self._batch(symbol, final)

    def _snapshots(
        self, lines: Lines, rows: np.ndarray, symbol: str, seen_at: np.ndarray, depth: int
    ) -> Snapshots:
        import polars as pl
        import pyarrow as pa

        messages, price, size = lines.messages(rows)
        starts = level_offsets(messages)
        edges = np.append(np.column_stack([starts[:-1], starts[:-1] + messages["bids"]]), starts[-1])
        columns = {"ts": self._ts(lines, rows, seen_at), "available_at": seen_at}
        frame = pl.DataFrame(columns | {"update_id": self._update_ids(lines, rows)})
        for name, values in (("price", price), ("size", size)):
            sides = pl.Series(pa.LargeListArray.from_arrays(edges, values))
            frame = frame.with_columns(**{f"bid_{name}": sides[::2], f"ask_{name}": sides[1::2]})
        frame = frame.with_columns(received_at=lines.received(rows))
        return Snapshots(self._venue(symbol), symbol, Feed("binance-partial-depth", depth), frame)

    def _trades(
        self, lines: Lines, rows: np.ndarray, symbol: str, seen_at: np.ndarray, merged: bool
    ) -> Trades:
        import polars as pl

        from depthstore.ingest.parsing.scan import AGGREGATE_ID

        price, size = lines.trades(rows)
        ids = pl.Series(lines.fields[rows, AGGREGATE_ID] if merged else lines.numbers(rows, "t"))
        frame = pl.DataFrame(
            {
                "ts": lines.times(rows, "T", required=True),
                "available_at": seen_at,
                "trade_id": ids.replace(-1, None),
                "side": pl.Series(["buy", "sell"]).gather(lines.numbers(rows, "m")),
                "price": price,
                "size": size,
                "received_at": lines.received(rows),
            }
        )
        venue = self._venue(symbol)
        feed = Feed("binance-trade-stream", aggregated=merged)
        # Binance voids a trade by sending it with price and quantity zero.
        return Trades(venue, symbol, feed, frame.filter((price > 0) | (size > 0)))


def _clocks(lines: Lines) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return receive times, a mask of lines with an exchange time, and those lines' (time, recorder's lag)."""
    rows = np.arange(len(lines))
    received, published = lines.times(rows, None), np.maximum(lines.times(rows, "E"), lines.times(rows, "T"))
    behind = np.where(received > 0, np.maximum(published - received, 0), 0)
    return received, published > 0, np.column_stack([published, behind])[published > 0]


def _is_untimed(lines: Lines, rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.all([lines.times(rows, key) < 0 for key in (None, "E", "T")], axis=0))


def _next_exchange_times(lines: Lines) -> np.ndarray:
    """For each line, the exchange time of the first line from it on that has one, or -1."""
    _, stamped, clocks = _clocks(lines)
    return np.asarray(np.append(clocks[:, 0], -1)[np.cumsum(stamped) - stamped])


def _is_futures(file: SourceFile, lines: Lines, options: Options) -> bool:
    diffs, trades = lines.has("U"), lines.has("m")
    if diffs.any():
        return bool(lines.has("pu").any())
    if trades.any():
        return not lines.has("M").any()
    if lines.has("lastUpdateId").any():
        return bool(lines.has("T").any())
    if _FUTURES_MARK.search(file.head):
        return True
    remedy = (
        "its first lines do not say whether it is spot or futures. Pass --venue binance-spot or binance-usdm."
    )
    return settle(file, "venue", None, options.venue, remedy) != "binance-spot"


def _unnamed_partial_depth(lines: Lines) -> int | None:
    """Detect the depth of a top-N stream saved without its name. On futures it has the same keys as a diff."""
    rows = np.flatnonzero(lines.has("b") & ~lines.has("stream"))
    if lines.has("U").any():
        rows = rows[lines.has("U")[rows]]
    if not len(rows):
        return None
    messages, _, size = lines.messages(rows)
    counts = np.concatenate([messages["bids"], messages["asks"]])
    depth = int(counts.max())
    return depth if depth in _PARTIAL_DEPTHS and size.all() and (counts == depth).mean() > 0.5 else None
