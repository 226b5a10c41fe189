"""Binance's `trades` and `aggTrades` archives: spot, USD-M and COIN-M, with or without a header."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from depthstore.ingest.batches import Batch, Trades
from depthstore.ingest.parsing.mapped import Mapping, Vendor, read_table
from depthstore.ingest.parsing.mapped.columns import is_header
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.parsing.tabular import SourceTable, find_headless_table, find_table
from depthstore.ingest.sources.options import Options

_RAW = ("id", "price", "qty", "quote_qty", "time", "is_buyer_maker")
_AGGREGATED = (
    "agg_trade_id",
    "price",
    "quantity",
    "first_trade_id",
    "last_trade_id",
    "transact_time",
    "is_buyer_maker",
)
_HEADERS = (set(_RAW), set(_AGGREGATED), {*_RAW, "base_qty"} - {"quote_qty"})
_SPOT_ONLY = "is_best_match"
_NUMBER = re.compile(r"-?\d[\d.,\s]*([eE][-+]?\d+)?")
_FILE_NAME = re.compile(r"([^\s-]+)-(?:agg)?trades-\d{4}-\d\d", re.IGNORECASE)


def recognises(file: SourceFile, options: Options) -> bool:
    return _table(file) is not None


def read(file: SourceFile, options: Options) -> Iterator[Batch]:
    table = _table(file)
    assert table is not None
    named = _FILE_NAME.match(file.path.name)
    spot = _SPOT_ONLY in table.names
    vendor = Vendor(
        "binance", "binance", named[1] if named else None, lambda *_: not spot, counts_trades=True
    )
    for batch in read_table(table, options, Mapping(kind="trades", tz="UTC"), vendor):
        assert isinstance(batch, Trades)
        if batch.feed.aggregated and batch.frame["price"].min() == 0:
            # Binance voids a duplicate aggregate by setting its price and quantity to zero.
            batch = batch._replace(frame=batch.frame.filter((pl.col("price") != 0) | (pl.col("size") != 0)))
        yield batch


def _table(file: SourceFile) -> SourceTable | None:
    headed = find_table(file, lambda names: any(set(names) >= header for header in _HEADERS))
    # Match rows by their shape only if the file has no header of another format.
    return headed or (None if find_table(file, is_header) else find_headless_table(file, _columns_of))


def _columns_of(cells: Sequence[str]) -> Sequence[str] | None:
    """Rows end in one flag on futures and in two on spot."""
    shape = "".join(
        "f" if cell.lower() in ("true", "false") else "n" if _NUMBER.fullmatch(cell) else "?" if cell else " "
        for cell in cells
    ).replace("ff ", "ff")
    return {
        "nnnnnf": _RAW,
        "nnnnnff": (*_RAW, _SPOT_ONLY),
        "nnnnnnf": _AGGREGATED,
        "nnnnnnff": (*_AGGREGATED, _SPOT_ONLY),
    }.get(shape)
