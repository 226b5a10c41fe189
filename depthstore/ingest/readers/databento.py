"""Databento's MBP-10, as CSV, Parquet or DBN. Each record has the top ten levels, and some are trades too."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from depthstore.ingest.batches import Batch, Feed, Snapshots, Trades
from depthstore.ingest.parsing.instruments import instrument
from depthstore.ingest.parsing.mapped import Mapping, users_mapping
from depthstore.ingest.parsing.mapped.clocks import EARLIEST, LATEST, Clock
from depthstore.ingest.parsing.mapped.trades import SIDE
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.parsing.tabular import LINE, SourceTable, find_table
from depthstore.ingest.sources.options import Options
from depthstore.times import DAY

_DEPTH = 10
_BOOKS, _TRADES = Feed("databento_mbp_10", _DEPTH), Feed("databento_trades")
_LEVELS = {
    f"{side}_{ours}_{k + 1}": f"{side}_{theirs}_{k:02}"
    for k in range(_DEPTH)
    for side in ("bid", "ask")
    for ours, theirs in (("price", "px"), ("size", "sz"))
}
_PRICES = ["price", *(name for name in _LEVELS.values() if "_px_" in name)]
_CLOCKS = ("ts_event", "ts_recv")
_WHOLE = ("publisher_id", "instrument_id", "flags", "sequence")
_TYPES: dict[str, Any] = {
    **dict.fromkeys(_WHOLE, pl.Int64),
    **dict.fromkeys(("action", "side"), pl.String),
    **dict.fromkeys(("price", "size", *_LEVELS.values()), pl.Float64),
}
_ENDS_EVENT, _AFTER_GAP = 128, 4
_RAW_SCALE, _NO_PRICE = 1e9, float(2**63 - 1)
_OFF_EXCHANGE = "xoff"
_PUBLISHERS = {
    **{1: "glbx", 2: "xnas", 3: "xbos", 4: "xpsx", 5: "bats", 6: "baty", 7: "edga", 8: "edgx", 9: "xnys"},
    **{10: "xcis", 11: "xase", 12: "xchi", 15: "memx", 16: "eprl", 39: "xchi", 40: "xcis", 41: "iexg"},
    **{42: "eprl", 43: "arcx", 57: "ifeu", 58: "ndex", 97: "ifus", 99: "ifll", 101: "xeur", 102: "xeee"},
    **{105: "xcbf", 107: "ocea"},
    **dict.fromkeys((84, 85, 98, 100, 103, 104, 106), _OFF_EXCHANGE),
}
"""The venue, by its market identifier code, of each publisher id that has depth."""


def recognises(file: SourceFile, options: Options) -> bool:
    if _is_dbn(file):
        return True
    table = find_table(file, _is_header)
    # A mapping with `kind` was the first release's way to read these files.
    return table is not None and users_mapping(table, options, Mapping()).kind is None


def read(file: SourceFile, options: Options) -> Iterator[Batch]:
    streams: dict[tuple[str, str], _Stream] = {}
    for frame in _dbn_records(file) if _is_dbn(file) else _table_records(file):
        for (publisher, symbol), rows in frame.group_by("publisher_id", "symbol", maintain_order=True):
            venue = None if options.venue else _PUBLISHERS.get(publisher)
            # ICE ends the symbols of its futures in "!".
            key = instrument(file, options, venue, symbol and symbol.removesuffix("!"))
            yield from streams.setdefault(key, _Stream(file, *key)).add(rows)
    for stream in streams.values():
        yield from stream.close()


def _is_dbn(file: SourceFile) -> bool:
    return file.head[:3] == b"DBN" and file.head[3:4] < b"\t"


def _is_header(names: Sequence[str]) -> bool:
    return set(names) >= {*_CLOCKS, *_TYPES}


def _dbn_records(file: SourceFile) -> Iterator[pl.DataFrame]:
    from depthstore.ingest.parsing.dbn import mbp_10_frames

    for frame in mbp_10_frames(file, _TYPES | dict.fromkeys(_CLOCKS, pl.UInt64) | {"symbol": pl.String}):
        micros = (pl.col(_CLOCKS) // 1000).cast(pl.Int64)
        frame = frame.with_columns(pl.when(micros.is_between(EARLIEST, LATEST, "left")).then(micros))
        yield _checked(file, _scaled(frame))


def _table_records(file: SourceFile) -> Iterator[pl.DataFrame]:
    table = find_table(file, _is_header)
    assert table is not None
    clocks, is_raw = [Clock(table, name, None, "UTC", None) for name in _CLOCKS], _has_raw_prices(table)
    named = {"symbol": pl.String} if "symbol" in table.names else {}
    for frame in table.frames(_TYPES | dict.fromkeys((*_CLOCKS, *_LEVELS.values())) | named):
        frame = _with_numeric_levels(table, frame)
        frame = frame.with_columns(clock.micros(frame).alias(clock.name) for clock in clocks)
        frame = frame if named else frame.with_columns(symbol=pl.lit(None, pl.String))
        yield _checked(file, _scaled(frame) if is_raw else frame)


def _with_numeric_levels(table: SourceTable, frame: pl.DataFrame) -> pl.DataFrame:
    """No record depends on another, so a stray garbled level costs its own book and not the file."""
    numbers = frame.select(pl.col(list(_LEVELS.values())).cast(pl.Float64, strict=False))
    for cells in numbers:
        if cells.null_count() > frame[cells.name].null_count():
            garbled = cells.is_null() & frame[cells.name].is_not_null()
            if garbled.sum() > frame.height // 1000:
                table.refuse(frame, garbled, cells.name, "a number")
            for line in frame[LINE].filter(garbled):
                table.file.warn(f"{cells.name} is not a number, so this record's book has no levels.", line)
            frame = frame.with_columns(flags=pl.col("flags") | garbled.cast(pl.Int64) * _AFTER_GAP)
    return frame.with_columns(numbers.fill_nan(None))


def _has_raw_prices(table: SourceTable) -> bool:
    """They count billionths, and no cell is empty. Decimals have a point, as pandas may give raw ones too."""
    cells = pl.concat([table.sample[name].cast(pl.String) for name in _PRICES])
    is_whole = not cells.has_nulls() and cells.str.contains(r"^-?\d+$").all()
    return bool(is_whole or (cells.cast(pl.Float64, strict=False).fill_nan(0).abs() >= 1e7).any())


def _scaled(frame: pl.DataFrame) -> pl.DataFrame:
    # NumPy divides. Polars would multiply by the reciprocal, and miss the nearest float.
    prices = ((name, frame[name].to_numpy()) for name in _PRICES)
    return frame.with_columns(
        pl.Series(name, np.where(raw < _NO_PRICE, raw / _RAW_SCALE, np.nan), nan_to_null=True)
        for name, raw in prices
    )


def _checked(file: SourceFile, frame: pl.DataFrame) -> pl.DataFrame:
    """With the columns of a batch's times."""
    for name in ("ts_recv", "action", "size", *_WHOLE):
        if frame[name].has_nulls():
            line = frame.filter(pl.col(name).is_null())[LINE][0]
            raise file.error(f"the record has no valid {name}. Correct or delete it.", line)
    ts = pl.coalesce(_CLOCKS)
    return frame.with_columns(ts=ts, available_at=pl.max_horizontal(_CLOCKS), received_at="ts_recv")


class _Stream:
    """One instrument's records. The last is held until the next shows whether its event goes on."""

    def __init__(self, file: SourceFile, venue: str, symbol: str) -> None:
        self._file, self._instrument = file, (venue, symbol)
        self._held: list[pl.DataFrame] = []
        self._ids: dict[int, list[int]] = {}

    def add(self, rows: pl.DataFrame) -> Iterator[Batch]:
        self._require_one_book(rows)
        side = pl.col("side").replace_strict({"B": "buy", "A": "sell"}, default=None, return_dtype=SIDE)
        trades = rows.lazy().filter(pl.col("action") == "T", pl.col("price").is_not_null())
        columns: dict[str, Any] = {
            "trade_id": pl.lit(None, pl.String),
            "side": side,
            "price": "price",
            "size": "size",
        }
        trades = trades.select("ts", "available_at", **columns, received_at="received_at")
        yield Trades(*self._instrument, _TRADES, trades.collect())
        if self._instrument[0] == _OFF_EXCHANGE:
            return
        rows = pl.concat([*self._held, rows.drop(_CLOCKS)])
        self._held = [rows[-1]]
        # Part of the way through an event, the levels are no book that the exchange had.
        goes_on = (pl.col("flags") & _ENDS_EVENT == 0) & (pl.col("received_at").diff(-1) == 0)
        yield self._books(rows[:-1].filter(~rows.select(goes_on).to_series()[:-1]))

    def close(self) -> Iterator[Batch]:
        return map(self._books, self._held)

    def _books(self, rows: pl.DataFrame) -> Snapshots:
        """A book that Databento doubts, after a gap in its feed, has no levels."""
        is_sound = pl.col("flags") & _AFTER_GAP == 0
        levels = {
            ours: pl.when(is_sound & pl.col(theirs.replace("_sz_", "_px_")).is_not_null()).then(theirs)
            for ours, theirs in _LEVELS.items()
        }
        frame = rows.select("ts", "available_at", "received_at", update_id="sequence", **levels)
        return Snapshots(*self._instrument, _BOOKS, frame)

    def _require_one_book(self, rows: pl.DataFrame) -> None:
        """Ids can change from day to day, but two on one day are two books."""
        firsts = rows.select(pl.col("received_at") // DAY, "publisher_id", "instrument_id", LINE)
        for day, *ids, line in firsts.unique(
            firsts.columns[:3], keep="first", maintain_order=True
        ).iter_rows():
            if self._ids.setdefault(day, ids) != ids:
                raise self._file.error(
                    f"two instruments or publishers would both be {' '.join(self._instrument)}. Request the file "
                    "with its symbols, and leave out --venue and --symbol.",
                    line,
                )
