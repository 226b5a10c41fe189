"""Decide whether rows of time, side, price and size are book levels or trades. Raise if it is unclear."""

import polars as pl

from depthstore.ingest.parsing.mapped.rows import MappedRows

_BOOK_SIDES = ["bid", "bids", "ask", "asks", "offer"]


def shape_of_rows(rows: MappedRows) -> str:
    """`books` or `trades`."""
    roles = rows.roles
    if rows.mapping.kind:
        return rows.mapping.kind
    if "level" in roles:
        return "books"
    named_trades = "buyer_is_maker" in roles or "trade" in roles.get("trade_id", "") or rows.mapping.trade_id
    if named_trades or (sample := rows.table.sample).is_empty():
        return "trades"
    if {roles.get("side"), roles["price"], rows.columns.clocks[0]} <= set(sample.columns):
        side = pl.col(roles["side"]).cast(pl.String).str.to_lowercase()
        says_book = sample.select(side.is_in(_BOOK_SIDES).any()).item()
        stamps = sample.group_by(rows.columns.clocks[0], maintain_order=True).agg(
            two_sided=side.n_unique() > 1, repeats=pl.struct(side, roles["price"]).is_duplicated().any()
        )
        # The sample may end inside its last book.
        like_books = (
            stamps["two_sided"][:-1].all() and not stamps["repeats"].any() and len(stamps) < len(sample)
        )
        if says_book and like_books:
            return "books"
        if not says_book and not (like_books and len(stamps) > 1):
            return "trades"
    elif "trade_id" in roles:
        return "trades"
    raise rows.table.error(
        "the rows could be trades, levels of whole books, or changes to a book, which cannot be read from a "
        'table. Say which in [[ingest.mappings]], with kind = "trades" or kind = "books" (docs/files.md).'
    )
