"""Any other table of snapshots or trades, by the usual column names or by `[[ingest.mappings]]`."""

from collections.abc import Iterator, Sequence

from depthstore.ingest.batches import Batch
from depthstore.ingest.parsing.instruments import okx_market
from depthstore.ingest.parsing.mapped import Mapping, Vendor, read_table, users_mapping
from depthstore.ingest.parsing.mapped.columns import fitting, is_header, resolve
from depthstore.ingest.parsing.mapped.mapping import user_mappings
from depthstore.ingest.parsing.near_misses import refuse_near_miss
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.parsing.tabular import SourceTable, find_table
from depthstore.ingest.sources.options import Options

_OKX_TRADES = {"instrument_name", "trade_id", "side", "price", "size", "created_time"}
"""Its daily archives have the usual names, and differ from any other table only in that the venue is known."""
_OKX = Vendor("table", "okx", is_derivative=lambda venue, symbol: okx_market(symbol) != "okx-spot")


def recognises(file: SourceFile, options: Options) -> bool:
    return _table(file, options) is not None


def read(file: SourceFile, options: Options) -> Iterator[Batch]:
    table = _table(file, options)
    assert table is not None
    mapping = users_mapping(table, options, Mapping())
    is_okx = set(table.names) >= _OKX_TRADES and not (options.venue or mapping.venue)
    return read_table(table, options, mapping, _OKX if is_okx else Vendor("table"))


def _table(file: SourceFile, options: Options) -> SourceTable | None:
    mappings = user_mappings(options)

    def is_mapped(names: Sequence[str]) -> bool:
        mapping = fitting(mappings, file.path, names)
        return mapping is not None and not isinstance(resolve(tuple(names), mapping), str)

    table = find_table(file, is_mapped) if mappings else None
    # A mapping with `kind` skips the check for unsupported formats.
    if table is None or users_mapping(table, options, Mapping()).kind is None:
        refuse_near_miss(file)
    if table is not None:
        return table
    # With no valid header, use the likeliest one, so that the error names the missing column.
    is_meant = fitting(mappings, file.path, ()) is not None
    return (
        find_table(
            file, lambda names: is_header(names) and not isinstance(resolve(tuple(names), Mapping()), str)
        )
        or find_table(file, is_header)
        or find_table(file, lambda names: is_meant)
    )
