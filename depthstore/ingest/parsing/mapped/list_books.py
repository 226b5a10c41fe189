"""Snapshots whose sides are lists: of prices and of sizes, or of pairs. In CSV a list is its JSON text."""

from collections.abc import Iterator

import polars as pl

from depthstore.ingest.batches import MAX_LEVELS_A_MESSAGE, Feed, Snapshots
from depthstore.ingest.parsing.mapped.columns import PRICE_WORDS, SIZE_WORDS
from depthstore.ingest.parsing.mapped.rows import MappedRows
from depthstore.ingest.parsing.tabular import LINE, SourceTable, column_key
from depthstore.market.schemas import LEVEL_FIELDS

TOO_MANY_LEVELS = (
    f"the message has more than the limit of {MAX_LEVELS_A_MESSAGE:,} levels. Check that the file's times "
    "tell its messages apart."
)
_ITEM = r"[^\[\],]+"
_NUMBERS = rf"^\[({_ITEM}(,{_ITEM})*)?\]$"
_PAIR = rf"\[{_ITEM}(,{_ITEM})+\]"
_PAIRS = rf"^\[({_PAIR}(,{_PAIR})*)?\]$"


def read_list_books(rows: MappedRows) -> Iterator[Snapshots]:
    table, roles = rows.table, rows.roles
    paired = bool(rows.mapping.bids) or not all(field in roles for field in LEVEL_FIELDS)
    feed = Feed(f"{rows.vendor.name}_snapshots")
    types = {"update_id": pl.Int64} | dict.fromkeys(("bids", "asks") if paired else LEVEL_FIELDS)
    for venue, symbol, frame in rows.pieces(types):
        lists: dict[str, pl.Series] = {}
        for side in ("bid", "ask"):
            names = [roles[f"{side}s"]] * 2 if paired else [roles[f"{side}_price"], roles[f"{side}_size"]]
            parts = (
                _unzip(table, frame, names[0]) if paired else [_items(table, frame, name) for name in names]
            )
            price, size = (_floats(table, frame, *each) for each in zip(names, parts, strict=True))
            table.refuse(frame, price.list.len() != size.list.len(), names[1], f"as long as {names[0]}")
            lists |= {f"{side}_price": price, f"{side}_size": size}
        too_deep = lists["bid_price"].list.len() + lists["ask_price"].list.len() > MAX_LEVELS_A_MESSAGE
        if too_deep.any():
            raise table.error(TOO_MANY_LEVELS, frame[LINE][too_deep.arg_true()[0]])
        yield Snapshots(venue, symbol, feed, frame.select(*rows.stamps(), **lists))


def _items(table: SourceTable, frame: pl.DataFrame, name: str) -> pl.Series:
    cells = _as_lists(frame[name])
    if isinstance(cells.dtype, pl.List) and not cells.dtype.inner.is_nested():
        return cells
    text = _text(table, frame, name, _NUMBERS, "a list of numbers such as [10.5, 10.4]")
    return text.str.strip_chars("[]").replace("", None).str.split(",")


def _unzip(table: SourceTable, frame: pl.DataFrame, name: str) -> list[pl.Series]:
    """Split levels into prices and sizes. A third value, such as an order count, is dropped."""
    cells = _as_lists(frame[name])
    inner = cells.dtype.inner if isinstance(cells.dtype, pl.List) else None
    if isinstance(inner, pl.Struct):
        fields = {column_key(field.name): field.name for field in inner.fields}
        found = [[fields[word] for word in words if word in fields] for words in (PRICE_WORDS, SIZE_WORDS)]
        if not all(found):
            raise table.error(f"the levels in column {name!r} need fields named price and size. Rename them.")
        return [cells.list.eval(pl.element().struct.field(each[0])) for each in found]
    if isinstance(inner, pl.Array):
        cells = cells.list.eval(pl.element().arr.to_list())
    elif not isinstance(inner, pl.List):
        text = _text(
            table, frame, name, _PAIRS, "a list of price and size pairs such as [[10.5, 3], [10.4, 7]]"
        )
        pairs = text.str.strip_chars("[]").replace("", None).str.split("],[")
        cells = pairs.list.eval(pl.element().str.split(","))
    return [cells.list.eval(pl.element().list.get(i, null_on_oob=True)) for i in (0, 1)]


def _as_lists(cells: pl.Series) -> pl.Series:
    return cells.arr.to_list() if isinstance(cells.dtype, pl.Array) else cells


def _text(table: SourceTable, frame: pl.DataFrame, name: str, pattern: str, rule: str) -> pl.Series:
    """Strip quotes and spaces from lists in JSON or Python syntax, and check them against `pattern`."""
    cells = frame[name]
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        table.refuse(frame, cells.is_not_null(), name, rule, "Convert the column.")
        return pl.Series([None] * len(cells), dtype=pl.String)
    text = cells.cast(pl.String).str.replace_many(['"', "'", "(", ")"], ["", "", "[", "]"])
    text = text.str.replace_all(r"\s*([\[\],])\s*", "$1")
    table.refuse(frame, ~text.str.contains(pattern), name, rule)
    return text


def _floats(table: SourceTable, frame: pl.DataFrame, name: str, lists: pl.Series) -> pl.Series:
    if lists.dtype != pl.List(pl.Float64):
        lists = lists.cast(pl.List(pl.String)).cast(pl.List(pl.Float64), strict=False)
    lists = lists.fill_null([])
    whole = lists.list.sum().is_finite() & (lists.list.drop_nulls().list.len() == lists.list.len())
    table.refuse(frame, ~whole, name, "a list with nothing but finite numbers")
    return lists
