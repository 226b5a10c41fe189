"""Snapshots with one row a level. A book is a run of rows with the same times and update id."""

from collections.abc import Iterator

import polars as pl

from depthstore.ingest.batches import MAX_LEVELS_A_MESSAGE, Feed, Snapshots
from depthstore.ingest.parsing.mapped.list_books import TOO_MANY_LEVELS
from depthstore.ingest.parsing.mapped.rows import MappedRows
from depthstore.ingest.parsing.tabular import LINE

_IS_ASK = dict.fromkeys(("bid", "bids", "b", "buy"), False) | dict.fromkeys(
    ("ask", "asks", "a", "offer", "s", "sell"), True
)
_NAME_THE_SIDES = 'Correct the row, or give the words for bid and ask in a mapping: sides = ["0", "1"].'
_STAMPS = ["ts", "available_at", "update_id"]
_SAME_SIDE = (pl.col("book") == pl.col("book").shift()) & (pl.col("is_ask") == pl.col("is_ask").shift())
_TOGETHER = "Restore the missing rows, or sort the file by time so that each book's rows are together."


def read_long_books(rows: MappedRows) -> Iterator[Snapshots]:
    table, roles, sides = rows.table, rows.roles, rows.mapping.sides
    if "side" not in roles:
        raise table.error(
            "a table of levels needs a side column. Name it in [[ingest.mappings]] (docs/files.md)."
        )
    words = {sides[0].casefold(): False, sides[1].casefold(): True} if sides else _IS_ASK
    types = {
        "update_id": pl.Int64,
        "side": pl.String,
        "level": pl.Int64,
        "price": pl.Float64,
        "size": pl.Float64,
    }
    values = {role: roles[role] for role in ("level", "price", "size") if role in roles}
    streams: dict[tuple[str, str], _Books] = {}
    for venue, symbol, frame in rows.pieces(types):
        for name in values.values():
            table.refuse(frame, frame[name].is_null(), name, "a number")
        is_ask = rows.choose(frame, "side", words, pl.Boolean, _NAME_THE_SIDES)
        stream = streams.setdefault((venue, symbol), _Books(rows, venue, symbol))
        yield from stream.add(frame.select(LINE, *rows.stamps(), is_ask=is_ask, **values))
    for stream in streams.values():
        yield stream.books(stream.open_book)


class _Books:
    """Gathers one instrument's levels. The last book of a frame may go on in the next."""

    def __init__(self, rows: MappedRows, venue: str, symbol: str) -> None:
        self._table, self._venue, self._symbol = rows.table, venue, symbol
        self._feed = Feed(f"{rows.vendor.name}_snapshots")
        self._best_level: int | None = None
        self._opening = pl.DataFrame()
        self.open_book = pl.DataFrame()

    def add(self, levels: pl.DataFrame) -> Iterator[Snapshots]:
        if not self.open_book.is_empty():
            levels = pl.concat([self.open_book.drop("book"), levels])
        changed = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in _STAMPS)
        levels = levels.with_columns(book=changed.cum_sum().cast(pl.Int64))
        runs = levels["book"].rle().struct.field("len")
        if (runs > MAX_LEVELS_A_MESSAGE).any():
            raise self._table.error(TOO_MANY_LEVELS, levels[LINE][int(runs[: runs.arg_max()].sum())])
        self.open_book = levels.tail(runs[-1])
        if len(runs) > 1:
            yield self.books(levels.head(-runs[-1]))

    def books(self, levels: pl.DataFrame) -> Snapshots:
        levels = self._by_level(levels) if "level" in levels.columns else self._by_price(levels)
        sides = {
            f"{side}_{field}": pl.col(field).filter(pl.col("is_ask") == (side == "ask"))
            for side in ("bid", "ask")
            for field in ("price", "size")
        }
        books = levels.group_by("book", maintain_order=True).agg(
            pl.col(LINE, *_STAMPS).first(), pl.col("received_at").max(), **sides
        )
        # A file sorted by side would otherwise give each book twice, with one side empty.
        seen = pl.concat([self._opening, books]) if len(self._opening) else books
        one_sided = (pl.col("bid_price").list.len() == 0) | (pl.col("ask_price").list.len() == 0)
        split = one_sided & ~pl.struct(_STAMPS).is_first_distinct()
        if len(lines := seen.filter(split)[LINE]):
            raise self._table.error(
                f"this is one side of a book whose time came earlier. {_TOGETHER}", lines[0]
            )
        self._opening = seen.head(1)
        return Snapshots(self._venue, self._symbol, self._feed, books.drop("book", LINE))

    def _by_level(self, levels: pl.DataFrame) -> pl.DataFrame:
        """Sort each side by the file's level numbers, ignoring prices."""
        if self._best_level is None:
            self._best_level = 0 if (levels["level"] == 0).any() else 1
        key = ["book", "is_ask", "level"]
        levels = levels.sort(key, maintain_order=True)
        if self._first_out_of_place(levels) is not None:
            # Two books may share their times. The second starts where a level comes again.
            again = pl.int_range(pl.len()).over(key)
            levels = levels.with_columns(book=pl.col("book") * MAX_LEVELS_A_MESSAGE + again).sort(key)
            if (row := self._first_out_of_place(levels)) is not None:
                raise self._table.error(
                    f"level {levels['level'][row]} does not follow from the levels of its side and time, which "
                    f"must count up from {self._best_level}. {_TOGETHER}",
                    levels[LINE][row],
                )
        return levels

    def _first_out_of_place(self, levels: pl.DataFrame) -> int | None:
        expected = pl.when(_SAME_SIDE).then(pl.col("level").shift() + 1).otherwise(self._best_level)
        return levels.select((pl.col("level") != expected).arg_true().first()).item()

    def _by_price(self, levels: pl.DataFrame) -> pl.DataFrame:
        """Sort each side by price. Refuse zero sizes and repeated prices, which indicate updates or trades."""
        levels = levels.sort("book", "is_ask", pl.when("is_ask").then("price").otherwise(-pl.col("price")))
        remedy = (
            "These look like trades or changes to a book, not whole books: ingest a vendor's update file."
        )
        self._table.refuse(levels, pl.col("size") == 0, "size", "above zero in a snapshot", remedy)
        repeated = _SAME_SIDE & (pl.col("price") == pl.col("price").shift())
        self._table.refuse(levels, repeated, "price", "listed once for one time and side", remedy)
        return levels
