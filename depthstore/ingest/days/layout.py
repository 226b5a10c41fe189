"""The columns of trades and of each series, by what they mean to the writer that they share."""

from functools import cache
from typing import NamedTuple

import pyarrow as pa

from depthstore.ingest.batches import Feed
from depthstore.lake import Table
from depthstore.market.schemas import TRADES
from depthstore.market.series import (
    BUILT_IN_SERIES,
    EVENTS,
    LIQUIDATIONS,
    QUOTES,
    SHARED_COLUMNS,
    own_series,
)

_IDS = {TRADES.name: "trade_id", LIQUIDATIONS.name: "liquidation_id", QUOTES.name: "update_id"}


class Layout(NamedTuple):
    table: Table
    id: str | None
    values: tuple[str, ...]
    constants: dict[str, str | bool]
    """The columns that the feed gives for all its rows."""
    is_users: bool

    @property
    def given(self) -> list[str]:
        """The columns of a reader's batch."""
        return ["ts", "available_at", *filter(None, [self.id]), *self.values, "received_at"]

    @property
    def are_events(self) -> bool:
        return self.table.name in EVENTS

    @property
    def has_text_ids(self) -> bool:
        """A reader may give them as integers all the same."""
        return self.id is not None and self.table.schema.field(self.id).type == pa.string()


@cache
def layout_of(kind: str, feed: Feed) -> Layout:
    table = TRADES if kind == TRADES.name else BUILT_IN_SERIES.get(kind)
    if table is None:
        types = dict(each.split(":") for each in feed.columns.split())
        return Layout(own_series(kind, types), None, tuple(types), {}, is_users=True)
    constants = {
        name: getattr(feed, name) for name in ("size_unit", "aggregated") if name in table.schema.names
    }
    others = {*SHARED_COLUMNS, *constants, _IDS.get(kind)}
    values = tuple(name for name in table.schema.names if name not in others)
    return Layout(table, _IDS.get(kind), values, constants, is_users=False)
