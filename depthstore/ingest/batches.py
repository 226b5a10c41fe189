"""What every reader yields: rows of one instrument, in file order, in pieces of bounded size.

Readers give `available_at` as the latest of receive time, publish time and `ts`. Ingest then adds the
source's latency, splits by UTC day, orders the rows and drops repeats.

Every frame also has `received_at`: the recorder's own clock in Int64 microseconds, null where there is none.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from depthstore.book.messages import Rule

if TYPE_CHECKING:
    import polars as pl

    from depthstore.book.dictionary import Coded

MAX_LEVELS_A_MESSAGE = 500_000


class Feed(NamedTuple):
    """A kind of stream. Files of one feed continue each other; of several feeds, one wins a day."""

    name: str
    depth: int | None = None
    """The most levels a side that it carries; None when it has no limit, or its files do not say."""
    rule: Rule = Rule.NO_IDS
    """For updates: how one message must follow another."""
    aggregated: bool = False
    """For trades: a row merges the fills of one taker order at one price."""
    size_unit: str | None = None
    """`base`, `quote` or `contracts`, if a mapping states it. Otherwise the venue's facts do."""
    role: str = ""
    """Feeds with different roles, such as settled and predicted funding, share a day."""
    columns: str = ""
    """For a series of the user's own: its values, such as `note:text score:number`, in order of name."""
    is_venues_own: bool = False
    """For a table of trades: it has the venue's own fields, so its sides are as the venue gives them."""

    @property
    def is_users(self) -> bool:
        """Whether it is of a table that no vendor's reader knows."""
        return self.name.startswith("table_")

    @property
    def identity(self) -> Feed:
        """Without what it says of how to read its rows, which a later reading of the same file may say better."""
        return self._replace(size_unit=None, is_venues_own=False)


class Updates(NamedTuple):
    """Whole messages (`book.messages.MESSAGE`). Each owns the next `bids` and then `asks` levels."""

    venue: str
    symbol: str
    feed: Feed
    messages: np.ndarray
    price: Coded
    size: Coded


class Snapshots(NamedTuple):
    """One book a row, with the same columns in every batch of a file.

    `ts` and `available_at` (Int64 microseconds), `update_id` (Int64, may be null), and Float64 `bid_price_k`,
    `bid_size_k`, `ask_price_k` and `ask_size_k` for k from 1, best first, null where the level is missing.
    Either every level has its columns, or the four are given whole as List(Float64) columns `bid_price`,
    `bid_size`, `ask_price` and `ask_size`. A `feed.depth` of None means the deepest row of the day.
    """

    venue: str
    symbol: str
    feed: Feed
    frame: pl.DataFrame


class Trades(NamedTuple):
    """`ts` and `available_at` (Int64 microseconds), `trade_id` (Int64 or String, may be null), `side`
    (the taker's `buy` or `sell`, or null), and Float64 `price` and `size`.

    Trades with one time keep their order, which is reversed if the file runs newest first.
    """

    venue: str
    symbol: str
    feed: Feed
    frame: pl.DataFrame


class Series(NamedTuple):
    """`ts`, `available_at` and the values of the table `name`, but for a built-in `size_unit`. Times are Int64."""

    venue: str
    symbol: str
    feed: Feed
    frame: pl.DataFrame
    name: str


class Releases(NamedTuple):
    """A whole calendar file, in the columns that `ingest.calendar` keeps for each source."""

    frame: pl.DataFrame
    synthetic: bool


Batch = Updates | Snapshots | Trades | Series | Releases
