"""A feed's last book, in the columns of `store.book`."""

from typing import Any

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.live.books import Books
from depthstore.feature_store.live.market import Market
from depthstore.features.arrays import TIME
from depthstore.market.schemas import LEVEL_FIELDS
from depthstore.market.timeline import NEVER

_ABOUT: dict[str, Any] = {
    "ts": TIME,
    "available_at": TIME,
    "sequence": pl.Int64,
    "update_id": pl.Int64,
    "proven_levels": pl.Int32,
}


def current_book(
    market: Market, venue: str | None, symbol: str | None, depth: int | None, now: int
) -> pl.DataFrame:
    if depth is not None and depth < 1:
        raise DepthstoreError(f"depth must be 1 or more; got {depth}.")
    known = {key.instrument: feed for key, feed in market.arriving.items() if isinstance(feed, Books)}
    chosen = [known[key] for key in known if venue in (None, key.venue) and symbol in (None, key.symbol)]
    if known and len(chosen) != 1:
        raise DepthstoreError(
            f"The venue {venue!r} and the symbol {symbol!r} must name one instrument whose books have been fed: "
            f"{', '.join(map(str, known))}."
        )
    found = chosen[0].book() if chosen and not chosen[0].is_silent(np.array([now]))[0] else None
    levels, about = found or (dict.fromkeys(LEVEL_FIELDS, np.empty(0)), dict.fromkeys(_ABOUT))
    count = min(max(map(len, levels.values())), depth or NEVER)
    padded = {name: np.append(each, np.full(count, np.nan))[:count] for name, each in levels.items()}
    return pl.DataFrame({"level": np.arange(count) + 1, **padded}, nan_to_null=True).select(
        pl.lit(now).cast(TIME).alias("requested_at"),
        pl.all(),
        *(pl.lit(about[name], pl.Int64).cast(kind).alias(name) for name, kind in _ABOUT.items()),
    )
