"""Tardis `book_snapshot_25`, `book_snapshot_5` and `trades`."""

from collections.abc import Iterator, Sequence

from depthstore.ingest.batches import Batch
from depthstore.ingest.parsing.mapped import Mapping, Vendor, read_table, users_mapping
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.parsing.tabular import find_table
from depthstore.ingest.sources.options import Options

OPENING = ("exchange", "symbol", "timestamp", "local_timestamp")
# Tardis's plain `binance` and `okex` are spot, and its plain `bybit` is derivatives.
TARDIS = Vendor("tardis", is_derivative=lambda venue, symbol: venue == "bybit")
CLOCKS = Mapping(ts="timestamp", received_at="local_timestamp", tz="UTC")
_TRADES = Mapping(kind="trades").over(CLOCKS)


def recognises(file: SourceFile, options: Options) -> bool:
    return find_table(file, _is_header) is not None


def read(file: SourceFile, options: Options) -> Iterator[Batch]:
    table = find_table(file, _is_header)
    assert table is not None
    defaults = CLOCKS if "asks_0_price" in table.names else _TRADES
    return read_table(table, options, users_mapping(table, options, defaults), TARDIS)


def _is_header(names: Sequence[str]) -> bool:
    present = set(names)
    return present >= set(OPENING) and (
        "asks_0_price" in present or present >= {"id", "side", "price", "amount"}
    )
