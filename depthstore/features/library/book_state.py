"""The state of the book after each message."""

import numpy as np
import polars as pl

from depthstore.features.arrays import from_row_before, micros, timeline_of
from depthstore.features.declare import feature_view
from depthstore.features.expressions import levels
from depthstore.features.view import STAMPS, Span
from depthstore.times import MINUTE

_COLUMNS = [
    *("sequence", "proven_levels", "source_depth", "after_gap"),
    *levels(3, "bid_price", "ask_price"),
    *levels(20, "bid_size", "ask_size"),
]
MID_WEIGHTS = {1: 6 / 11, 2: 3 / 11, 3: 2 / 11}
_DEPTHS = (1, 5, 20)


@feature_view(version=1, inputs={"books": _COLUMNS, "book_coverage": None}, lookback="10m", handles_gaps=True)
def book_state(books: pl.DataFrame, book_coverage: pl.DataFrame, span: Span | None = None) -> pl.DataFrame:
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
    books = from_row_before(books, span.start) if span else books
    times, columns = micros(books), {each.name: each for each in books.get_columns()}
    bids, asks = (
        [columns[name].to_numpy() for name in levels(3, side)] for side in ("bid_price", "ask_price")
    )
    crossed = bids[0] >= asks[0]
    mids = [np.where(crossed, np.nan, (bid + ask) / 2) for bid, ask in zip(bids, asks, strict=True)]
    before = np.append(times[:1], times[:-1])
    follows = ~columns["after_gap"].to_numpy() & (times - before <= 10 * MINUTE)
    follows &= timeline_of(book_coverage).unbroken(before, times)
    change = sum(weight * np.diff(mids[k - 1], prepend=np.nan) for k, weight in MID_WEIGHTS.items())
    bid, ask = (_depths(columns, side, crossed) for side in ("bid_size", "ask_size"))
    with np.errstate(invalid="ignore", divide="ignore"):
        values = {
            "mid": mids[0],
            "rel_spread": (asks[0] - bids[0]) / np.where(mids[0] > 0, mids[0], np.nan),
            **{f"imbalance_{k}": (bid[k] - ask[k]) / (bid[k] + ask[k]) for k in _DEPTHS},
            "depth_20": bid[20] + ask[20],
            "weighted_mid_change": np.where(follows, change, np.nan),
        }
    proven = columns["proven_levels"]
    return pl.DataFrame(
        [
            *(columns[name] for name in STAMPS),
            *(pl.Series(name, each, nan_to_null=True) for name, each in values.items()),
            proven.clone().scatter(np.flatnonzero(crossed), None) if crossed.any() else proven,
        ]
    )


def _depths(columns: dict[str, pl.Series], side: str, crossed: np.ndarray) -> dict[int, np.ndarray]:
    """A level that does not exist is null and adds nothing. One that is not proven is NaN, and so is its sum."""
    carried, total, depths = columns["source_depth"].to_numpy(), np.zeros(len(crossed)), {}
    for k, name in enumerate(levels(20, side), 1):
        sizes = columns[name]
        total += (sizes.fill_null(0) if sizes.has_nulls() else sizes).to_numpy()
        if k in _DEPTHS:
            depths[k] = np.where(crossed | (carried < k), np.nan, total)
    return depths
