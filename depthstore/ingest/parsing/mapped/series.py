"""A table whose rows are those of a series, or of several at once."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from depthstore.ingest.batches import Feed, Series
from depthstore.ingest.parsing.mapped.columns import quote_columns
from depthstore.ingest.parsing.mapped.mapping import Mapping
from depthstore.ingest.parsing.mapped.rows import AVAILABLE_AT, RECEIVED_AT, TS, MappedRows
from depthstore.ingest.parsing.mapped.trades import sides
from depthstore.ingest.parsing.tabular import column_key
from depthstore.lake import Day
from depthstore.market.schemas import LEVEL_FIELDS
from depthstore.market.series import (
    BUILT_IN_SERIES,
    FUNDING,
    LIQUIDATIONS,
    NAME,
    NAME_RULE,
    OPEN_INTEREST,
    PREDICTED,
    PREFIX,
    QUOTES,
    SETTLED,
    SHARED_COLUMNS,
    value_types,
)
from depthstore.times import SECOND

_READ_AS = {"number": pl.Float64, "integer": pl.Int64, "text": pl.String, "flag": pl.String, "time": None}
_GIVEN_AS = _READ_AS | {"flag": pl.Boolean, "time": pl.Int64}
_FLAGS = {"true": True, "false": False, "1": True, "0": False, "": None}
_NEEDED: dict[str, list[tuple[str, ...]]] = {
    FUNDING.name: [("settled_rate", "predicted_rate")],
    OPEN_INTEREST.name: [("open_interest",)],
    LIQUIDATIONS.name: [("side",), ("price",), ("size",)],
    QUOTES.name: [("bid_price",), ("ask_price",)],
}
"""One of each group."""
_NOT_NEGATIVE = ("open_interest", "open_interest_value", "price", "size", *LEVEL_FIELDS)
_EXACT = 2**53


def read_series(rows: MappedRows, mappings: Sequence[Mapping]) -> Iterator[Series]:
    """Each mapping gives one series' values. The times and instruments are those of `rows`."""
    readers = [_Values(rows, mapping) for mapping in mappings]
    types = {role: kind for each in readers for role, kind in each.wanted.items()}
    for venue, symbol, frame in rows.pieces(types):
        for each in readers:
            yield each.batch(venue, symbol, frame)


class _Values:
    def __init__(self, rows: MappedRows, mapping: Mapping) -> None:
        assert mapping.kind is not None
        self._rows, self._table, self._name = rows, rows.table, mapping.kind
        self._is_users = self._name not in BUILT_IN_SERIES
        named = {value: column_key(name) for value, name in mapping.values or ()}
        self._columns, self._types = self._own(named) if self._is_users else self._built_in(named)
        rows.roles |= {f"={value}": name for value, name in self._columns.items()}
        self._clocks = {
            value: rows.clock(name) for value, name in self._columns.items() if self._types[value] == "time"
        }
        # A quote or a liquidation is published when it happens, as a trade is. Other figures often come later.
        is_prompt = self._name in (QUOTES.name, LIQUIDATIONS.name)
        self._goes_by_receipt = not (
            is_prompt or rows.mapping.delay or rows.mapping.bucket or "available_at" in rows.roles
        )
        if self._goes_by_receipt and "received_at" not in rows.roles:
            raise self._table.error(
                f"nothing says when these rows of {self._name} could first be known. Name a column as `available_at` "
                'or `received_at`, or give the `delay` after their `ts`, which may be "0s" (docs/series.md).'
            )

    @property
    def wanted(self) -> dict[str, Any]:
        return {f"={value}": _READ_AS[self._types[value]] for value in self._columns}

    def batch(self, venue: str, symbol: str, frame: pl.DataFrame) -> Series:
        if self._goes_by_receipt:
            self._table.refuse(frame, frame[RECEIVED_AT].is_null(), self._rows.roles["received_at"], "a time")
        values = {value: self._cells(frame, value) for value in self._types}
        rows = frame.select(ts=TS, available_at=AVAILABLE_AT, **values, received_at=RECEIVED_AT)
        feed = Feed(f"{self._rows.vendor.name}_{self._name.removeprefix(PREFIX)}")
        if self._is_users:
            feed = feed._replace(columns=" ".join(map(":".join, self._types.items())))
        elif self._name == QUOTES.name:
            rows = without_empty_sides(rows)
        elif self._name == FUNDING.name:
            rows = _funding(rows, self._columns.keys() - {"funding_at", "interval_hours"})
            feed = feed._replace(role=PREDICTED if "predicted_rate" in self._columns else SETTLED)
        else:
            rows = rows.drop_nulls("open_interest") if self._name == OPEN_INTEREST.name else rows
            feed = feed._replace(size_unit=self._rows.mapping.size_unit)
        return Series(venue, symbol, feed, rows, self._name)

    def _cells(self, frame: pl.DataFrame, value: str) -> pl.Series | pl.Expr:
        if value not in self._columns:
            return pl.lit(None, _GIVEN_AS[self._types[value]])
        if value in self._clocks:
            return self._clocks[value].micros(frame)
        if self._types[value] == "flag":
            return self._rows.choose(frame, f"={value}", _FLAGS, pl.Boolean)
        cells = frame[self._columns[value]]
        if self._is_users:
            if self._types[value] == "number" and self._is_whole(cells.name):
                remedy = f'Keep its digits with types = {{{value} = "integer"}}.'
                self._table.refuse(frame, cells.abs() >= _EXACT, cells.name, "under 2^53", remedy)
        elif value == "side":
            return sides(self._rows, frame, "=side")
        elif value in _NOT_NEGATIVE:
            filled = cells.fill_null(-1) if self._name == LIQUIDATIONS.name else cells
            self._table.refuse(frame, filled < 0, cells.name, "a number, zero or more")
        return cells

    def _built_in(self, named: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
        """Each value's column, and the type of every value, whether the table has it or not."""
        types = value_types(BUILT_IN_SERIES[self._name])
        if unknown := named.keys() - types.keys():
            raise self._table.error(
                f"{self._name} has no value {min(unknown)!r}. Choose from {', '.join(types)}, or use a series of "
                "your own."
            )
        roles = self._rows.roles
        usual = {name: name for name in self._rows.unused} | quote_columns(self._rows.unused) | roles
        found = usual | {"liquidation_id": usual.get("liquidation_id") or roles.get("trade_id", "")} | named
        columns = {value: found[value] for value in types if found.get(value)}
        for group in _NEEDED[self._name]:
            if columns.keys().isdisjoint(group):
                raise self._table.error(
                    f"{self._name} needs {' or '.join(group)}. Name its column in `values` (docs/series.md)."
                )
        return columns, types

    def _own(self, named: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
        columns = dict(sorted((named or {name: name for name in self._rows.unused}).items()))
        stated = dict(self._rows.mapping.types or ())
        if not columns:
            raise self._table.error(f"{self._name} needs a column of values beside its times. Add one.")
        if unknown := stated.keys() - columns.keys():
            raise self._table.error(f"`types` names {min(unknown)!r}. Choose from {', '.join(columns)}.")
        taken = (*Day._fields, *SHARED_COLUMNS)
        if bad := [value for value in columns if value in taken or not re.fullmatch(NAME, value)]:
            raise self._table.error(
                f"{bad[0]!r} cannot be the name of a value: a name has {NAME_RULE}, and is none of "
                f"{', '.join(taken)}. Rename it or leave it out with `values` (docs/series.md)."
            )
        return columns, {
            value: stated.get(value) or self._type_of(value, name) for value, name in columns.items()
        }

    def _type_of(self, value: str, name: str) -> str:
        """Whole numbers are numbers too, as one file of a series may have nothing else by chance."""
        if name not in self._table.sample.columns:
            return "number"
        cells = self._table.sample[name]
        if isinstance(cells.dtype, pl.Datetime):
            return "time"
        if cells.dtype == pl.Boolean:
            return "flag"
        if cells.dtype == pl.String and self._table.is_typed:
            return "text"
        if cells.dtype == pl.String and cells.count() and not cells.str.contains(r"(?i)^([-+.,\d]|n)").any():
            raise self._table.error(
                f'column {name!r} holds no numbers. Say so with types = {{{value} = "text"}}.'
            )
        return "number"

    def _is_whole(self, name: str) -> bool:
        cells = self._table.sample[name]
        return cells.dtype.is_integer() or (cells.dtype == pl.String and cells.str.contains(r"^-?\d+$").all())


def without_empty_sides(quotes: pl.DataFrame) -> pl.DataFrame:
    """Binance sends an empty side as a price and a size of zero."""
    return quotes.with_columns(
        pl.when(pl.col(f"{side}_price").ne_missing(0) | (pl.col(f"{side}_size") > 0))
        .then(pl.col(f"{side}_price", f"{side}_size"))
        .name.keep()
        for side in ("bid", "ask")
        if quotes[f"{side}_price"].min() == 0
    )


def _funding(rows: pl.DataFrame, figures: set[str]) -> pl.DataFrame:
    """Without blank rows. A settlement is stamped with a few milliseconds of jitter, and is not known before it."""
    is_settled = pl.col("settled_rate").is_not_null() & pl.col("predicted_rate").is_null()
    settled_at = pl.coalesce("funding_at", (pl.col("ts") + SECOND // 2) // SECOND * SECOND)
    return rows.filter(pl.any_horizontal(pl.col(figures).is_not_null())).with_columns(
        funding_at=pl.when(is_settled).then(settled_at).otherwise("funding_at"),
        available_at=pl.max_horizontal("available_at", pl.when(is_settled).then(settled_at)),
    )
