"""The columns of trades and of each series, by what they mean to the writer that they share."""

from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa

from depthstore.ingest.batches import Feed
from depthstore.ingest.days.treatment import Treatment
from depthstore.lake import Table
from depthstore.market.schemas import TRADES
from depthstore.market.series import (
    BUILT_IN_SERIES,
    EVENTS,
    LIQUIDATIONS,
    QUOTES,
    SHARED_COLUMNS,
    UNIT_COLUMNS,
    own_series,
)

_IDS = {TRADES.name: "trade_id", LIQUIDATIONS.name: "liquidation_id", QUOTES.name: "update_id"}
_CONSTANTS = (*UNIT_COLUMNS, "aggregated")


class Layout(NamedTuple):
    table: Table
    id: str | None
    values: tuple[str, ...]
    is_users: bool

    @property
    def given(self) -> list[str]:
        """The columns of a reader's batch."""
        return ["ts", "available_at", *filter(None, [self.id]), *self.values, "received_at"]

    def constants(self, feed: Feed, treatment: Treatment) -> dict[str, Any]:
        """The columns that have one value for all of a day's rows."""
        known = feed._asdict() | treatment._asdict()
        return {
            name: known[name] for name in _CONSTANTS if name in self.table.schema.names and not self.is_users
        }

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
        return Layout(own_series(kind, types), None, tuple(types), is_users=True)
    others = {*SHARED_COLUMNS, *_CONSTANTS, _IDS.get(kind)}
    values = tuple(name for name in table.schema.names if name not in others)
    return Layout(table, _IDS.get(kind), values, is_users=False)
