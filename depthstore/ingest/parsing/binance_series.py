"""The `bookTicker`, `markPrice` and `forceOrder` frames of a Binance recording, as series."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from depthstore.errors import InputError
from depthstore.ingest.batches import Feed, Series
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.market.schemas import LEVEL_FIELDS
from depthstore.market.series import FUNDING, LIQUIDATIONS, PREDICTED, QUOTES, value_types
from depthstore.times import MILLISECOND, MINUTE

if TYPE_CHECKING:
    from depthstore.ingest.parsing.recordings.lines import Lines

MARK_PRICE, FORCE_ORDER = EVENTS = "markPriceUpdate", "forceOrder"
_TABLES = {MARK_PRICE: FUNDING, FORCE_ORDER: LIQUIDATIONS}
_TYPES = {"number": float, "text": str, "time": int}
_MOST_WAITING = 1_000_000


class RecordedSeries:
    """A frame that cannot be used is left out with a warning: it must not cost a recording its books."""

    def __init__(self, file: SourceFile, instrument: Callable[[str], tuple[str, str]]) -> None:
        self._file, self._instrument = file, instrument
        self._instruments: dict[str, tuple[str, str]] = {}
        self._waiting: list[Series] = []
        self._last_at: dict[str, int] = {}
        self._left_out: dict[str, tuple[int, int]] = {}
        """By reason, the first line and the count."""

    def quotes(
        self, lines: Lines, rows: np.ndarray, stated: str, stamps: dict[str, np.ndarray], waits: np.ndarray
    ) -> Iterator[Series]:
        """`waits` marks those that have no time yet."""
        if not len(rows):
            return
        import polars as pl

        from depthstore.ingest.parsing.mapped.series import without_empty_sides

        levels = [lines.decimals(rows, key) for key in "bBaA"]
        sound = (lines.values("u")[rows] >= 0) & ~np.isnan(sum(levels))
        self._leave_out(lines, rows[~sound], 'a bookTicker needs a valid "u", "b", "B", "a" and "A"')
        if (instrument := self._named(lines, rows, stated)) is None:
            return
        columns = {name: values[sound] for name, values in stamps.items()}
        columns["update_id"] = lines.numbers(rows[sound], "u")
        columns |= {name: values[sound] for name, values in zip(LEVEL_FIELDS, levels, strict=True)}
        frame = without_empty_sides(pl.DataFrame({**columns, "received_at": lines.received(rows[sound])}))
        batch, waits = Series(*instrument, Feed("binance-book-ticker"), frame, QUOTES.name), waits[sound]
        if waits.any():
            if sum(each.frame.height for each in self._waiting) > _MOST_WAITING:
                raise lines.error(
                    rows[0], "the quotes have no time", "Record each line with its receive time."
                )
            self._waiting.append(batch._replace(frame=frame.filter(waits)))
            batch = batch._replace(frame=frame.filter(~waits))
        yield self._in_order(batch)

    def waiting_until(self, time: int) -> Iterator[Series]:
        for batch in self._waiting:
            at = np.maximum(batch.frame["available_at"].to_numpy(), time)
            yield self._in_order(batch._replace(frame=batch.frame.with_columns(ts=at, available_at=at)))
        self._waiting.clear()

    def frames(self, lines: Lines, rows: np.ndarray, seen_at: np.ndarray) -> Iterator[Series]:
        """The mark prices and forced orders on these lines. There are few, so Python parses them."""
        import polars as pl

        found: dict[tuple[str, tuple[str, str]], list[dict[str, Any]]] = defaultdict(list)
        for row, seen, received_at in zip(rows, seen_at[rows].tolist(), lines.received(rows), strict=True):
            message = lines.parsed(row)
            data = message.get("data", message) if isinstance(message, dict) else message
            for frame in data if isinstance(data, list) else [data]:
                try:
                    parsed = _mark_price(frame) if frame["e"] == MARK_PRICE else _forced_order(frame)
                    published = _time(frame["E"])
                except (KeyError, TypeError, ValueError):
                    self._leave_out(lines, np.array([row]), "a markPrice or forceOrder lacks a valid field")
                    continue
                if parsed and (instrument := self._named(lines, np.array([row]), parsed.pop("symbol"))):
                    stamps = {"available_at": max(seen, published, parsed["ts"]), "received_at": received_at}
                    found[frame["e"], instrument].append(parsed | stamps)
        for (event, instrument), records in found.items():
            values = {name: _TYPES[word] for name, word in value_types(_TABLES[event]).items()}
            columns = {"ts": int, "available_at": int, **values, "received_at": int}
            feed = Feed("binance-mark-price", role=PREDICTED)
            if event == FORCE_ORDER:
                feed = Feed("binance-force-order")
            yield Series(*instrument, feed, pl.DataFrame(records, columns), _TABLES[event].name)

    def warn(self) -> None:
        problems: list[tuple[str, int | None]] = [
            (f"{count:,} frames are left out of the series: {reason}", line)
            for reason, (line, count) in self._left_out.items()
        ]
        if count := sum(each.frame.height for each in self._waiting):
            reason = "they have no time, and no later line has one. Record each line with its receive time"
            problems.append((f"{count:,} quotes are left out: {reason}", None))
        for problem, line in problems:
            self._file.warn(f"{problem}.", line)

    def _in_order(self, batch: Series) -> Series:
        """No quote is available before the one above it, unless it lies so far back that files were joined."""
        times = batch.frame["available_at"].to_numpy()
        raised = np.maximum.accumulate(np.append(self._last_at.get(batch.symbol, 0), times))
        self._last_at[batch.symbol] = int(raised[-1])
        at = np.where(raised[1:] - times <= MINUTE, raised[1:], times)
        return batch._replace(frame=batch.frame.with_columns(available_at=at))

    def _named(self, lines: Lines, rows: np.ndarray, stated: str) -> tuple[str, str] | None:
        try:
            if stated not in self._instruments:
                self._instruments[stated] = self._instrument(stated)
            return self._instruments[stated]
        except InputError:
            self._leave_out(lines, rows, "their instrument is not the one that --venue and --symbol give")
            return None

    def _leave_out(self, lines: Lines, rows: np.ndarray, reason: str) -> None:
        if len(rows):
            line, count = self._left_out.get(reason, (int(lines.line_numbers(rows)[0]), 0))
            self._left_out[reason] = line, count + len(rows)


def _mark_price(frame: dict[str, Any]) -> dict[str, Any]:
    """A dated future has no funding: its next time is 0, and its rate is empty or a placeholder."""
    funded = bool(frame.get("T"))
    return {
        "symbol": str(frame["s"]),
        "ts": _time(frame["E"]),
        "funding_at": _time(frame["T"]) if funded else None,
        "predicted_rate": _number(frame["r"]) if funded and frame.get("r", "") != "" else None,
        "mark_price": _number(frame["p"]),
        "index_price": _number(frame["i"]) if "i" in frame else None,
    }


def _forced_order(frame: dict[str, Any]) -> dict[str, Any] | None:
    """The average price and the filled size. The size is a running total, so only an order's last report counts."""
    order = frame["o"]
    if order["X"] in ("NEW", "PARTIALLY_FILLED") or not _number(order["z"]):
        return None
    return {
        "symbol": str(order["s"]),
        "ts": _time(order["T"]),
        "side": {"BUY": "buy", "SELL": "sell"}[order["S"]],
        "price": _number(order["ap"]),
        "size": _number(order["z"]),
    }


def _time(milliseconds: int) -> int:
    from depthstore.ingest.parsing.mapped.clocks import EARLIEST, LATEST

    if not EARLIEST <= milliseconds * MILLISECOND < LATEST:
        raise ValueError(milliseconds)
    return int(milliseconds) * MILLISECOND


def _number(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number
