"""Any table of snapshots, trades or a series, read through a mapping. Vendors are ready-made mappings."""

from collections.abc import Iterator

from depthstore.ingest.batches import Batch
from depthstore.ingest.parsing.mapped.columns import Shape, fitting, names_best_quotes, resolve
from depthstore.ingest.parsing.mapped.list_books import read_list_books
from depthstore.ingest.parsing.mapped.long_books import read_long_books
from depthstore.ingest.parsing.mapped.mapping import Mapping, user_mappings
from depthstore.ingest.parsing.mapped.rows import MappedRows, Vendor
from depthstore.ingest.parsing.mapped.series import read_series
from depthstore.ingest.parsing.mapped.shapes import shape_of_rows
from depthstore.ingest.parsing.mapped.trades import read_trades
from depthstore.ingest.parsing.mapped.wide_books import read_wide_books
from depthstore.ingest.parsing.tabular import SourceTable
from depthstore.ingest.sources.options import Options
from depthstore.market.schemas import LEVEL_FIELDS
from depthstore.market.series import QUOTES

__all__ = ["Mapping", "Vendor", "read_table", "users_mapping"]


def read_table(table: SourceTable, options: Options, mapping: Mapping, vendor: Vendor) -> Iterator[Batch]:
    if mapping.kind is None and _has_only_quotes(table, mapping):
        mapping = mapping.model_copy(update={"kind": QUOTES.name})
    rows = MappedRows(table, options, mapping, vendor)
    if rows.columns.shape is Shape.SERIES:
        return read_series(rows, [mapping])
    if rows.columns.shape is Shape.WIDE:
        return read_wide_books(rows)
    if rows.columns.shape is Shape.LISTS and _has_one_level(table, rows.roles):
        rows.roles |= {f"{field}_1": rows.roles[field] for field in LEVEL_FIELDS}
        rows.columns = rows.columns._replace(shape=Shape.WIDE, depth=1)
        return read_wide_books(rows)
    if rows.columns.shape is Shape.LISTS:
        return read_list_books(rows)
    return read_long_books(rows) if shape_of_rows(rows) == "books" else read_trades(rows)


def _has_only_quotes(table: SourceTable, mapping: Mapping) -> bool:
    """Whether it has the best bid and ask, and neither deeper levels nor trades."""
    columns = resolve(table.names, mapping)
    if isinstance(columns, str):
        return names_best_quotes(table.names)
    return columns.shape is Shape.LISTS and _has_one_level(table, columns.roles)


def _has_one_level(table: SourceTable, roles: dict[str, str]) -> bool:
    """Whether `bid_price` holds one number a row, the best quote, and not a list of levels."""
    if "bids" in roles or roles.get("bid_price") not in table.sample.columns:
        return False
    cells = table.sample[roles["bid_price"]]
    return not cells.dtype.is_nested() and cells.cast(str).str.contains(r"^[^\[(]").any()


def users_mapping(table: SourceTable, options: Options, defaults: Mapping) -> Mapping:
    """The reader's `defaults`, overridden by the user's mapping that matches the table, if any."""
    mapping = fitting(user_mappings(options), table.file.path, table.names)
    return mapping.over(defaults) if mapping else defaults
