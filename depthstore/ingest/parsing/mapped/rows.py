"""Resolve the times and the instrument of each row, for tables of any shape."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import polars as pl

from depthstore.ingest.parsing.instruments import instrument, spelling
from depthstore.ingest.parsing.mapped.clocks import Clock
from depthstore.ingest.parsing.mapped.columns import resolve
from depthstore.ingest.parsing.mapped.mapping import Mapping
from depthstore.ingest.parsing.tabular import LINE, SourceTable
from depthstore.ingest.sources.options import Options
from depthstore.times import duration

TS, AVAILABLE_AT, RECEIVED_AT = "#ts", "#available_at", "#received_at"
"""No column key has a `#`, so these cannot clash with the table's own."""
_NAMING = ("venue_column", "symbol_column", "market")


class Vendor(NamedTuple):
    """What the reader knows about a file from its format and name."""

    name: str
    venue: str | None = None
    symbol: str | None = None
    is_derivative: Callable[[str, str], bool] | None = None
    """Takes a venue and a symbol. For vendors that use one exchange name for spot and derivatives."""
    counts_trades: bool = False
    """Whether its trade ids are integers."""


class MappedRows:
    def __init__(self, table: SourceTable, options: Options, mapping: Mapping, vendor: Vendor) -> None:
        columns = resolve(table.names, mapping)
        if isinstance(columns, str):
            raise table.error(columns)
        self.table, self.mapping, self.vendor, self.columns = table, mapping, vendor, columns
        self.roles = dict(columns.roles)
        self._options = options._replace(
            venue=options.venue or mapping.venue, symbol=options.symbol or mapping.symbol
        )
        self.clocks = [self.clock(name) for name in columns.clocks]
        self._naming = {role: self.roles[role] for role in _NAMING if role in self.roles}
        self.instrument = cache(self._instrument)

    @property
    def unused(self) -> list[str]:
        """The columns that give neither a time nor the instrument."""
        used = {"", *self.columns.clocks, *self._naming.values(), self.roles.get("date")}
        return [name for name in self.table.names if name not in used]

    def clock(self, name: str) -> Clock:
        zone = self.mapping.tz or self._options.tz
        return Clock(self.table, name, self.mapping.time_unit, zone, self._options.date_order)

    def pieces(
        self, types: dict[str, Any], part: SourceTable | None = None
    ) -> Iterator[tuple[str, str, pl.DataFrame]]:
        """Yield venue, symbol and a frame of the three times, `LINE` and each role in `types` that exists."""
        wanted: dict[str, Any] = dict.fromkeys(self.columns.clocks)
        wanted |= dict.fromkeys(self._naming.values(), pl.String)
        wanted |= {
            self.roles[role]: kind
            for role, kind in {**types, "date": pl.String}.items()
            if role in self.roles
        }
        for frame in (part or self.table).frames(wanted):
            frame = self._stamped(frame)
            names = list(self._naming.values())
            for name in names:
                if frame[name].has_nulls():
                    self.table.refuse(frame, frame[name].is_null(), name, "filled in")
            if all((frame[name] == frame[name][0]).all() for name in names):
                yield *self._instrument_of(frame), frame
                continue
            # Two spellings of one instrument are one stream, whose rows must stay in order.
            parts: dict[tuple[str, str], list[pl.DataFrame]] = {}
            for rows in frame.partition_by(names, maintain_order=True):
                parts.setdefault(self._instrument_of(rows), []).append(rows)
            for key, spellings in parts.items():
                yield *key, pl.concat(spellings).sort(LINE)

    def stamps(self) -> list[pl.Expr]:
        """The times and `update_id`, as a batch of snapshots has them."""
        update_id = pl.col(self.roles["update_id"]) if "update_id" in self.roles else pl.lit(None, pl.Int64)
        return [
            pl.col(TS).alias("ts"),
            pl.col(AVAILABLE_AT).alias("available_at"),
            update_id.alias("update_id"),
            pl.col(RECEIVED_AT).alias("received_at"),
        ]

    def choose(
        self, frame: pl.DataFrame, role: str, words: dict[str, Any], kind: Any, remedy: str = ""
    ) -> pl.Series:
        """Map each cell through `words`, ignoring case. An empty cell is looked up as ''."""
        name = self.roles[role]
        cells = frame[name].fill_null("") if frame[name].has_nulls() else frame[name]
        # Comparing with each of a few spellings is several times as fast as hashing every cell.
        meanings: list[Any] = []
        codes, left = np.zeros(len(cells), np.uint16), np.ones(len(cells), np.bool_)
        while left.any():
            cell = cells[int(left.argmax())]
            same = (cells == cell).to_numpy()
            if cell.casefold() not in words:
                self.table.refuse(
                    frame, pl.Series(same), name, "one of " + ", ".join(filter(None, words)), remedy
                )
            codes += same * np.uint16(len(meanings))
            meanings.append(words[cell.casefold()])
            left &= ~same
        return pl.Series(meanings, dtype=kind).gather(codes)

    def _instrument(
        self, venue: str | None, symbol: str | None, market: str | None = None
    ) -> tuple[str, str]:
        """Normalise a row's venue and symbol. Folders such as `symbol=BTC-USDT` supply missing ones."""
        folders = dict(
            unquote(part).partition("=")[::2] for part in self.table.file.path.absolute().parts[:-1]
        )
        venue = venue or self.vendor.venue or folders.get("exchange") or folders.get("venue") or None
        symbol = symbol or self.vendor.symbol or folders.get("symbol") or None
        derivative = None
        if self.vendor.is_derivative:
            derivative = self.vendor.is_derivative(
                spelling("venue", venue) or "", spelling("symbol", symbol or self._options.symbol) or ""
            )
        elif market and re.match(r"spot|fut|perp|swap|linear|inverse", market.lower()):
            derivative = market.lower() != "spot"
        return instrument(self.table.file, self._options, venue, symbol, derivative)

    def _instrument_of(self, frame: pl.DataFrame) -> tuple[str, str]:
        return self.instrument(
            *(frame[self._naming[role]][0] if role in self._naming else None for role in _NAMING)
        )

    def _stamped(self, frame: pl.DataFrame) -> pl.DataFrame:
        if "date" in self.roles and frame["time"].dtype in (pl.String, pl.Time):
            time = pl.col("time").cast(pl.String)
            whole = pl.concat_str("date", time, separator=" ")
            frame = frame.with_columns(
                time=pl.when(time.str.contains(r"^\d\d?:")).then(whole).otherwise(time)
            )
        times = [clock.micros(frame) for clock in self.clocks]
        ts = times[0]
        for later in times[1:]:
            ts = ts.fill_null(later) if ts.has_nulls() else ts
        if ts.has_nulls():
            self.table.refuse(frame, ts.is_null(), self.clocks[0].name, "a time")
        if self.mapping.bucket:
            ts = ts + duration(self.mapping.bucket)
        latest = ts.to_numpy()
        if self.mapping.delay:
            latest = latest + duration(self.mapping.delay)
        if name := self.roles.get("available_at"):
            self.table.refuse(frame, times[self.columns.clocks.index(name)].is_null(), name, "a time")
        for other in times[1:]:
            latest = np.maximum(latest, (other.fill_null(0) if other.has_nulls() else other).to_numpy())
        received = times[-1] if "received_at" in self.roles else ts.clear(len(ts))
        return frame.hstack([ts.alias(TS), pl.Series(AVAILABLE_AT, latest), received.alias(RECEIVED_AT)])
