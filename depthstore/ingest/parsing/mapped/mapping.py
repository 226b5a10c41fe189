"""One `[[ingest.mappings]]` table of the settings. Columns that it omits are found by their usual names."""

from typing import Literal, Self

import pydantic

from depthstore.errors import DepthstoreError
from depthstore.ingest.sources.options import Options
from depthstore.lake.settings import FILE_NAME, Section
from depthstore.times import duration

COLUMN_SETTINGS = (
    *("ts", "received_at", "venue_column", "symbol_column", "update_id"),
    *("bid_price", "bid_size", "ask_price", "ask_size", "bids", "asks"),
    *("side", "level", "price", "size", "trade_id", "buyer_is_maker"),
)


class Mapping(Section):
    files: str | None = None
    """A pattern for the end of the path. Without it, the mapping is for any table that has its columns."""
    kind: Literal["books", "trades"] | None = None

    ts: str | None = None
    received_at: str | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    tz: str | None = None
    bucket: str | None = None
    """Each timestamp is the start of a bucket of this length."""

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

    @property
    def columns(self) -> dict[str, str]:
        return {role: name for role in COLUMN_SETTINGS if (name := getattr(self, role))}

    @property
    def bucket_micros(self) -> int:
        return duration(self.bucket or "0s", "bucket")

    def over(self, defaults: Self) -> Self:
        return defaults.model_copy(update=self.model_dump(exclude_none=True))


def user_mappings(options: Options) -> list[Mapping]:
    mappings = []
    for number, values in enumerate(options.mappings, 1):
        try:
            mapping = Mapping.model_validate(values)
            duration(mapping.bucket or "0s", "bucket")
            if not mapping.files and not mapping.columns:
                raise DepthstoreError("it names neither `files` nor a column, so it would fit any table.")
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            problem = f"{first['loc'][0]}: {first['msg']} (got {first['input']!r})."
        except DepthstoreError as error:
            problem = str(error)
        else:
            mappings.append(mapping)
            continue
        raise DepthstoreError(f"{FILE_NAME}, [[ingest.mappings]] number {number}: {problem} Correct it.")
    return mappings
