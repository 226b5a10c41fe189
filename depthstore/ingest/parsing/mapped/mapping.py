"""One `[[ingest.mappings]]` table of the settings. Columns that it omits are found by their usual names."""

import re
from typing import Any, Literal, Self

import pydantic

from depthstore.errors import DepthstoreError
from depthstore.ingest.parsing.tabular import column_key
from depthstore.ingest.sources.options import Options
from depthstore.lake.settings import FILE_NAME, Section
from depthstore.market.series import NAME, NAME_RULE, is_series
from depthstore.times import duration

COLUMN_SETTINGS = (
    *("ts", "available_at", "received_at", "venue_column", "symbol_column", "update_id"),
    *("bid_price", "bid_size", "ask_price", "ask_size", "bids", "asks"),
    *("side", "level", "price", "size", "trade_id", "buyer_is_maker"),
)


class Mapping(Section):
    files: str | None = None
    """A pattern for the end of the path. Without it, the mapping is for any table that has its columns."""
    kind: str | None = None
    """`books`, `trades`, or the table of a series."""

    ts: str | None = None
    available_at: str | None = None
    received_at: str | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    tz: str | None = None
    bucket: str | None = None
    """Each timestamp is the start of a bucket of this length."""
    delay: str | None = None
    """No row was known until this long after its `ts`."""

    venue: str | None = None
    symbol: str | None = None
    venue_column: str | None = None
    symbol_column: str | None = None

    update_id: str | None = None
    bid_price: str | None = None
    bid_size: str | None = None
    ask_price: str | None = None
    ask_size: str | None = None
    bids: str | None = None
    asks: str | None = None
    level: str | None = None

    side: str | None = None
    sides: tuple[str, str] | None = None
    """The words for bid and ask, or for a taker's buy and sell."""
    price: str | None = None
    size: str | None = None
    trade_id: str | None = None
    buyer_is_maker: str | None = None
    size_unit: Literal["base", "quote", "contracts"] | None = None
    aggregated: bool | None = None

    values: tuple[tuple[str, str], ...] | None = None
    """For a series: each value with its column. It is written as a table, or as a list of columns."""
    types: tuple[tuple[str, Literal["number", "integer", "text", "flag", "time"]], ...] | None = None

    @pydantic.field_validator("kind")
    @classmethod
    def _check_kind(cls, kind: str | None) -> str | None:
        if kind is not None and not re.fullmatch(rf"books|trades|series\.{NAME}", kind):
            raise ValueError(
                f"it must be 'books', 'trades', 'frames' or 'series.<name>', where a name has {NAME_RULE}"
            )
        return kind

    @pydantic.field_validator("values", "types", mode="before")
    @classmethod
    def _as_pairs(cls, given: object) -> object:
        if isinstance(given, list | tuple):
            return [(column_key(each), each) if isinstance(each, str) else each for each in given]
        return list(given.items()) if isinstance(given, dict) else given

    @property
    def is_series(self) -> bool:
        return is_series(self.kind or "")

    @property
    def columns(self) -> dict[str, str]:
        """By role. That of a series' value is its name after `=`."""
        named = {role: name for role in COLUMN_SETTINGS if (name := getattr(self, role))}
        return named | {f"={value}": name for value, name in self.values or ()}

    def over(self, defaults: Self) -> Self:
        return defaults.model_copy(update=self.model_dump(exclude_none=True))


def user_mappings(options: Options) -> list[Mapping]:
    return [
        checked_mapping(values, f"{FILE_NAME}, [[ingest.mappings]] number {number}")
        for number, values in enumerate(options.mappings, 1)
        if values.get("kind") != "frames"
    ]


def checked_mapping(values: dict[str, Any], place: str) -> Mapping:
    try:
        mapping = Mapping.model_validate(values)
        for name in ("bucket", "delay"):
            duration(getattr(mapping, name) or "0s", name)
        if not mapping.files and not mapping.columns:
            raise DepthstoreError("it names neither `files` nor a column, so it would fit any table.")
        if (mapping.values or mapping.types) and not mapping.is_series:
            raise DepthstoreError('`values` and `types` are for a series, and need kind = "series.<name>".')
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        problem = f"{first['loc'][0]}: {first['msg'].removeprefix('Value error, ')} (got {first['input']!r})."
    except DepthstoreError as error:
        problem = str(error)
    else:
        return mapping
    raise DepthstoreError(f"{place}: {problem} Correct it.")
