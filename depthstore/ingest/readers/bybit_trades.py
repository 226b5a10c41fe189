"""Bybit's public trade archives: linear, inverse and spot."""

import re
from collections.abc import Iterator

from depthstore.ingest.batches import Batch
from depthstore.ingest.parsing.mapped import Mapping, Vendor, read_table
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.parsing.tabular import Delimited, SourceTable, find_table
from depthstore.ingest.sources.options import Options

_DERIVATIVES = {"timestamp", "symbol", "side", "size", "price", "trdmatchid", "tickdirection"}
_SPOT = {"id", "timestamp", "price", "volume", "side"}
_SPOT_FILE_NAME = re.compile(r"([A-Z0-9]+)(_\d{4}-\d\d-\d\d|-\d{4}-\d\d)(?![\d-])")


def recognises(file: SourceFile, options: Options) -> bool:
    return _table(file, options) is not None


def read(file: SourceFile, options: Options) -> Iterator[Batch]:
    table = _table(file, options)
    assert table is not None
    mapping = Mapping(kind="trades", tz="UTC")
    if "symbol" in table.names:
        return read_table(table, options, mapping, Vendor("bybit", "bybit", None, lambda *_: True))
    if isinstance(table, Delimited) and table.names[-1] == "side":
        # Monthly files gained the RPI flag in their rows, and not in their header.
        table.spare_cells = 1
    named = _SPOT_FILE_NAME.match(file.path.name)
    vendor = Vendor("bybit", "bybit-spot", named[1] if named else None, counts_trades=True)
    return read_table(table, options, mapping, vendor)


def _table(file: SourceFile, options: Options) -> SourceTable | None:
    """The spot header is generic, so it also needs a Bybit file name or a Bybit `--venue`."""
    # BitMEX has the same columns, with dates for times.
    derivatives = find_table(file, lambda names: {name.replace("_", "") for name in names} >= _DERIVATIVES)
    if derivatives is not None:
        stamps = derivatives.sample["timestamp"].cast(str)
        return None if stamps.str.contains(r"^\d{4}-\d\d-\d\dD").any() else derivatives
    venue = (options.venue or "").lower()
    if venue.startswith("bybit") if venue else _SPOT_FILE_NAME.match(file.path.name):
        return find_table(file, lambda names: set(names) - {"rpi", ""} == _SPOT)
    return None
