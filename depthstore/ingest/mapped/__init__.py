"""Any table of snapshots or trades, read through a mapping of its columns. Vendors are ready-made mappings."""

from collections.abc import Iterator

from depthstore.ingest.batches import Batch
from depthstore.ingest.mapped.columns import Shape, fitting
from depthstore.ingest.mapped.list_books import list_books
from depthstore.ingest.mapped.long_books import long_books
from depthstore.ingest.mapped.mapping import Mapping, user_mappings
from depthstore.ingest.mapped.rows import Rows, Vendor
from depthstore.ingest.mapped.shapes import shape_of_rows
from depthstore.ingest.mapped.trades import trades
from depthstore.ingest.mapped.wide_books import wide_books
from depthstore.ingest.options import Options
from depthstore.ingest.tabular import Table

__all__ = ["Mapping", "Vendor", "read_table", "users_mapping"]


def read_table(table: Table, options: Options, mapping: Mapping, vendor: Vendor) -> Iterator[Batch]:
    rows = Rows(table, options, mapping, vendor)
    if rows.columns.shape is Shape.WIDE:
        return wide_books(rows)
    if rows.columns.shape is Shape.LISTS:
        return list_books(rows)
    return long_books(rows) if shape_of_rows(rows) == "books" else trades(rows)


def users_mapping(table: Table, options: Options, defaults: Mapping) -> Mapping:
    """A reader's own mapping, changed by the one in the settings that fits the table, if any does."""
    mapping = fitting(user_mappings(options), table.file.path, table.names)
    return mapping.over(defaults) if mapping else defaults
