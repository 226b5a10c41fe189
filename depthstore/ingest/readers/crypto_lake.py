"""Crypto Lake `book`, `book_1m` and `trades`, as stored or as its client renames the columns."""

from collections.abc import Iterator, Sequence

from depthstore.ingest.batches import Batch
from depthstore.ingest.parsing.mapped import Mapping, Vendor, read_table, users_mapping
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.parsing.tabular import find_table
from depthstore.ingest.sources.options import Options

_CLOCKS = (("origin_time", "received_time"), ("timestamp", "receipt_timestamp"))
_VENDOR = Vendor("crypto_lake", is_derivative=lambda venue, symbol: symbol.endswith("-PERP"))


def recognises(file: SourceFile, options: Options) -> bool:
    table = find_table(file, _is_header)
    if table is not None and "liquidations" in file.path.absolute().parts[-5:-4]:
        raise file.error(
            "this is Crypto Lake `liquidations`, which are not all trades. Map it with "
            'kind = "series.liquidations" (docs/series.md).'
        )
    return table is not None


def read(file: SourceFile, options: Options) -> Iterator[Batch]:
    table = find_table(file, _is_header)
    assert table is not None
    ts, received_at = next(pair for pair in _CLOCKS if pair[1] in table.names)
    defaults = Mapping(
        kind="trades" if "price" in table.names else "books",
        ts=ts if ts in table.names else received_at,
        received_at=received_at,
        tz="UTC",
        aggregated=True,
    )
    return read_table(table, options, users_mapping(table, options, defaults), _VENDOR)


def _is_header(names: Sequence[str]) -> bool:
    present = set(names)
    books = "bid_0_price" in present or {"bids", "asks"} <= present
    trades = {"side", "price"} <= present and bool(present & {"trade_id", "id"})
    both_clocks = any(present >= set(pair) for pair in _CLOCKS)
    return (both_clocks and (books or trades)) or present >= {
        "received_time",
        "sequence_number",
        "bid_0_price",
    }
