"""The state of the book after each message."""

import numpy as np
import polars as pl

from depthstore.features.arrays import micros, timeline_of
from depthstore.features.expressions import depth, follows, imbalance, levels, mid, rel_spread
from depthstore.features.view import feature_view
from depthstore.market.soundness import uncrossed
from depthstore.times import MINUTE

_COLUMNS = [
    *("sequence", "proven_levels", "source_depth", "after_gap"),
    *levels(3, "bid_price", "ask_price"),
    *levels(20, "bid_size", "ask_size"),
]
MID_WEIGHTS = {1: 6 / 11, 2: 3 / 11, 3: 2 / 11}


@feature_view(version=1, inputs={"books": _COLUMNS, "book_coverage": None}, lookback="10m", handles_gaps=True)
def book_state(books: pl.DataFrame, book_coverage: pl.DataFrame) -> pl.DataFrame:
    """Spread, depth and imbalance, one row for each row of `books`.

    Sums take the levels that exist, and are null where the source carries fewer levels than they ask for.
    A crossed or locked book has null features, and a feature is null unless the levels that it reads are proven.

    - `mid`: (best bid + best ask) / 2, in the quote currency.
    - `rel_spread`: (best ask - best bid) / `mid`.
    - `imbalance_1`, `imbalance_5`, `imbalance_20`: (bid size - ask size) / (bid size + ask size) over the first
      1, 5 and 20 levels, from -1 to 1.
    - `depth_20`: the size on the first 20 levels of both sides, in the venue's unit of size.
    - `weighted_mid_change`: the changes since the previous book in the mids of levels 1, 2 and 3, weighted 6/11,
      3/11 and 2/11, in the quote currency. Null after lost data, or if that book is over 10 minutes older.
    - `proven_levels`: how many levels from the touch are certain.
    """
    times = micros(books)
    unbroken = pl.Series(timeline_of(book_coverage).unbroken(np.append(times[:1], times[:-1]), times))
    sums = books.with_columns(
        **{f"{side}_{k}": depth(side, k) for side in ("bid", "ask") for k in (1, 5, 20)},
        change=pl.when(follows(10 * MINUTE) & unbroken).then(
            sum(w * mid(k).diff() for k, w in MID_WEIGHTS.items())
        ),
    )
    return sums.select(
        "ts",
        "available_at",
        "sequence",
        mid=mid(),
        rel_spread=rel_spread(),
        **{f"imbalance_{k}": imbalance(pl.col(f"bid_{k}"), pl.col(f"ask_{k}")) for k in (1, 5, 20)},
        depth_20=pl.col("bid_20") + pl.col("ask_20"),
        weighted_mid_change="change",
        proven_levels=pl.when(uncrossed() | pl.col("bid_price_1").is_nan()).then("proven_levels"),
    )
