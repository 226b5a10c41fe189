"""Binance spot and futures recordings: diffs with REST snapshots and bookTicker, partial depth, trades and series."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from depthstore.book.messages import Messages, Rule, bound_snapshots
from depthstore.ingest.batches import Batch, Feed, Series, Snapshots, Trades, Updates
from depthstore.ingest.parsing.binance_clock import BinanceClock, event_times, is_untimed, next_exchange_times
from depthstore.ingest.parsing.binance_opening import is_futures, unnamed_partial_depth
from depthstore.ingest.parsing.binance_series import EVENTS, RecordedSeries
from depthstore.ingest.parsing.instruments import settle
from depthstore.ingest.parsing.late_snapshots import LateSnapshots
from depthstore.ingest.parsing.lone_snapshots import LoneSnapshots, symbol_in
from depthstore.ingest.parsing.recordings import Dialect, Frames, Keys
from depthstore.ingest.parsing.recordings.rows import book_frame
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.parsing.tickers import Tickers
from depthstore.ingest.parsing.untimed_snapshots import UntimedSnapshots
from depthstore.ingest.sources.options import Options

if TYPE_CHECKING:
    from depthstore.ingest.parsing.recordings.lines import Lines

_KEYS = Keys(
    wholes="u U pu t a lastUpdateId",
    flags="m M",
    times="E T",
    texts="stream e s symbol X",
    decimals="p q b B a A",
    bids="b bids",
    asks="a asks",
)
_MARKET_EVENTS = ("depthUpdate", "trade", "aggTrade", "bookTicker")
_OFF_BOOK = ("INSURANCE_FUND", "ADL", "NA")
_DIFFS = "diffs"


def _is_frame(value: Any) -> bool:
    return isinstance(value, dict) and bool(
        value.get("e") in (*_MARKET_EVENTS, *EVENTS)
        or "lastUpdateId" in value
        or (
            "data" in value and re.match(r"\w+@|!(markPrice|forceOrder|bookTicker)", str(value.get("stream")))
        )
        or value.keys() >= set("ubBaA")
    )


def _frames(file: SourceFile, options: Options, opening: Lines) -> Frames:
    _pass_over_unused(opening)
    rows = np.flatnonzero(opening.has("lastUpdateId"))
    others = opening.has("e") | opening.has("stream") | opening.has("u")
    if len(rows) and not others.any() and not unnamed_partial_depth(opening):
        is_named = options.symbol or all(symbol_in(opening, row) for row in rows.tolist())
        if not is_named or is_untimed(opening, rows).any():
            return LoneSnapshots(file, options, opening, _diffs_of)
    return _Binance(file, options, opening)


def _diffs_of(file: SourceFile, options: Options) -> Iterator[Batch]:
    return DIALECT._replace(frames=_Binance).read(file, options)


def _pass_over_unused(lines: Lines) -> None:
    """Other events use the same letters for other things: the "T" of a mark price is the next funding."""
    others = ~lines.says("e", None, *_MARKET_EVENTS)
    for key in ("T", "U", "m", "M", "#bids", "#asks"):
        lines.values(key)[others] = -1
    published = lines.values("E")
    published[others & (published < 0)] = -1


class _Binance(Frames):
    """File-wide facts, such as spot or futures, come from the opening, so block size cannot change them."""

    def __init__(self, file: SourceFile, options: Options, lines: Lines) -> None:
        super().__init__(file, options, lines)
        _pass_over_unused(lines)
        self.futures = is_futures(file, lines, options)
        self.rule = Rule.BINANCE_FUTURES if self.futures else Rule.BINANCE_SPOT
        self.unnamed_depth = unnamed_partial_depth(lines)
        used = (
            lines.has("U")
            | lines.has("m")
            | lines.has("lastUpdateId")
            | (lines.has("u") & ~lines.has("#bids"))
        )
        self.symbols = {symbol for (symbol,), rows in lines.groups("s") if symbol and used[rows].any()}
        self.has_nameless_snapshot = False
        self.streams: dict[str, LateSnapshots] = {}
        self.untimed: dict[str, UntimedSnapshots] = defaultdict(UntimedSnapshots)
        self.untimed_books: list[Snapshots] = []
        """Partial depth with no time, which waits for the next exchange time."""
        self.tickers: dict[str, Tickers] = defaultdict(Tickers)
        self.series = RecordedSeries(file, self._instrument)
        self.clock = BinanceClock(lines)

    def feed(self, lines: Lines) -> Iterator[Batch]:
        _pass_over_unused(lines)
        seen_at, next_at = self.clock.seen_at(lines), next_exchange_times(lines)
        if len(lines) and next_at[0] > 0:
            for books in self.untimed_books:
                at = np.maximum(books.frame["available_at"].to_numpy(), next_at[0])
                yield books._replace(frame=books.frame.with_columns(ts=at, available_at=at))
            self.untimed_books.clear()
            yield from self.series.waiting_until(next_at[0])
        kinds: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
        nameless, frames = [], []
        quotes: dict[str, list[np.ndarray]] = defaultdict(list)
        for (stream, event, stated, order_type, *_), rows in lines.groups(
            "stream", "e", "s", "X", "symbol", "#origin"
        ):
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
                    (lines.has("lastUpdateId") | (lines.has("U") & lines.has("#bids")))[rows]
                    | (event == "depthUpdate")
                ]
                kind = self._book_kind(channel)
            if kind and len(rows):
                symbol = stated or named.upper() or symbol_in(lines, rows[0])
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
            yield from self._quotes(lines, rows[~lines.has("#bids")[rows]], stated, seen_at, next_at)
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
                untimed = is_untimed(lines, rows)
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

    def close(self) -> Iterator[Updates]:
        for untimed in self.untimed.values():
            for last_id in untimed.waiting.messages["update_id"]:
                self._warn_untimed(f"the snapshot with lastUpdateId {last_id}", "no diff reaches its id")
        for symbol, stream in self.streams.items():
            yield self._batch(symbol, stream.rest())
        if self.untimed_books:
            first = self.untimed_books[0].frame["update_id"][0]
            self._warn_untimed(f"partial depth from lastUpdateId {first} on", "no later line has one")
        self.series.warn()

    def _warn_untimed(self, what: str, reason: str) -> None:
        problem = (
            f"{what} is left out, as it has no time and {reason}. Record each line with its receive time."
        )
        self.file.warn(problem)

    def _add_tickers(self, lines: Lines, rows: np.ndarray, symbol: str) -> None:
        bid, ask = lines.decimals(rows, "b"), lines.decimals(rows, "a")
        sound = (bid > 0) & (bid < ask) & (lines.values("u")[rows] >= 0)
        rows = rows[sound]
        self.tickers[symbol].add(lines.line_numbers(rows), lines.numbers(rows, "u"), bid[sound], ask[sound])

    def _quotes(
        self, lines: Lines, rows: np.ndarray, stated: str, seen_at: np.ndarray, next_at: np.ndarray
    ) -> Iterator[Series]:
        """One with no time takes that of the next line that has one, as partial depth does."""
        untimed = is_untimed(lines, rows)
        at = np.where(untimed, np.maximum(seen_at[rows], next_at[rows]), seen_at[rows])
        stamps = {"ts": event_times(lines, rows, at), "available_at": at}
        return self.series.quotes(lines, rows, stated, stamps, waits=untimed & (next_at[rows] < 0))

    def _instrument(self, stated: str) -> tuple[str, str]:
        symbol = settle(self.file, "symbol", stated, self.options.symbol)
        return self._venue(symbol), symbol

    def _batch(self, symbol: str, diffs: Messages) -> Updates:
        from depthstore.book.stretches import CodedMessages

        feed = Feed("binance-diffs", None, self.rule)
        return Updates(self._venue(symbol), symbol, feed, *CodedMessages.of(diffs))

    def _book_kind(self, channel: str) -> str:
        if partial := re.match(r"depth(\d+)", channel):
            return partial[1]
        if not channel:
            return str(self.unnamed_depth or _DIFFS)
        return _DIFFS if channel.partition("@")[0] in ("depth", "depthSnapshot") else ""

    def _venue(self, symbol: str) -> str:
        stated = "binance-spot"
        if self.futures:
            stated = "binance-coinm" if re.search(r"USD_(PERP|\d+)$", symbol) else "binance-usdm"
        return settle(self.file, "venue", stated, self.options.venue)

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
        messages["ts"], messages["available_at"] = event_times(lines, rows, seen_at), seen_at
        messages["update_id"], messages["is_snapshot"] = self._update_ids(lines, rows), ~diffs
        first_ids = messages["first_id"][diffs] = lines.numbers(rows[diffs], "U")
        messages["previous_id"][diffs] = lines.numbers(rows[diffs], "pu") if self.futures else first_ids - 1
        bound_snapshots(messages, new.price)
        tickers.bound(messages, lines.line_numbers(rows))
        new = self.untimed[symbol].push(new, is_untimed(lines, rows))
        final = new if self.is_live else self.streams.setdefault(symbol, LateSnapshots(self.rule)).push(new)
        if len(final.messages):
            yield self._batch(symbol, final)

    def _snapshots(
        self, lines: Lines, rows: np.ndarray, symbol: str, seen_at: np.ndarray, depth: int
    ) -> Snapshots:
        frame = book_frame(
            lines, rows, event_times(lines, rows, seen_at), seen_at, self._update_ids(lines, rows)
        )
        return Snapshots(self._venue(symbol), symbol, Feed("binance-partial-depth", depth), frame)

    def _trades(
        self, lines: Lines, rows: np.ndarray, symbol: str, seen_at: np.ndarray, merged: bool
    ) -> Trades:
        import polars as pl

        lines.require_sound(rows)
        price, size = lines.decimals(rows, "p"), lines.decimals(rows, "q")
        if len(bad := rows[np.isnan(price + size)]):
            raise lines.error(bad[0], "the trade has no valid price and quantity")
        ids = pl.Series(lines.values("a")[rows].clip(-1) if merged else lines.numbers(rows, "t"))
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


DIALECT = Dialect(_is_frame, _KEYS, _frames)
read = DIALECT.read
