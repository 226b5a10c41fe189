"""Size that was added, cancelled and traded at and near the touch."""

import numpy as np
import polars as pl

from depthstore.features.arrays import micros, rows_at, timeline_of
from depthstore.features.declare import feature_view
from depthstore.features.inputs import Input
from depthstore.features.trades import signs
from depthstore.features.view import Span
from depthstore.times import MINUTE, SECOND

_DEPTHS = (1, 5)
_SIDES = {"bid": -1, "ask": 1}
"""The sign of the takers that trade with each."""
_LONGEST_WAIT = 30 * SECOND


@feature_view(
    version=1,
    inputs={
        "book_updates": ["side", "size", "previous_size", "level", "at_edge"],
        "books": Input("books", [f"{side}_price_{k}" for side in _SIDES for k in _DEPTHS], lookback="11m"),
        "trades": Input("trades", ["side", "price", "size"], lookback="32s"),
        "book_coverage": None,
        "trade_coverage": Input("trade_coverage", lookback="32s"),
    },
    lookback="2s",
    cadence="1s",
    handles_gaps=True,
    on_request=True,
)
def level_flow(
    book_updates: pl.DataFrame,
    books: pl.DataFrame,
    trades: pl.DataFrame,
    book_coverage: pl.DataFrame,
    trade_coverage: pl.DataFrame,
    span: Span,
) -> pl.DataFrame:
    """Size that came and went in the second before each row, at the touch (1) and on the first five levels (5).

    Sizes are in the venue's unit. A level is that of the book before the message, so a new best price is at the
    touch. A feed shows only the net change between two messages. Snapshots, and levels that cross the edge of the
    feed's depth, do not count. A second that lost data is null, and a quiet one is zero. It reads every level
    change, so it is built only with `include = ["level_flow"]` under `[features]`.

    - `bid_added_1`, `bid_added_5`, `ask_added_1`, `ask_added_5`: the sum of the rises in size.
    - `bid_removed_1`, `bid_removed_5`, `ask_removed_1`, `ask_removed_5`: the sum of the falls.
    - `bid_traded_1`, `bid_traded_5`, `ask_traded_1`, `ask_traded_5`: what takers took there. A trade goes with the
      first message at or after its exchange time, if they arrive within 30 s of each other, and counts once both
      have arrived. Null without trades.
    - `bid_cancelled_1`, `bid_cancelled_5`, `ask_cancelled_1`, `ask_cancelled_5`: removed less traded, and at least
      0. It is an estimate, as no message says why a size fell.
    """
    ends, has_books = timeline_of(book_coverage).windows(span.grid(SECOND), SECOND)
    # A second's first message shows the trades since the message before it.
    last_book = np.append(0, micros(books))[np.searchsorted(micros(books), ends - SECOND)]
    has_trades = timeline_of(trade_coverage).unbroken(
        np.maximum(last_book, ends - SECOND - _LONGEST_WAIT), ends
    )
    near = book_updates.filter(
        pl.col("level") <= max(_DEPTHS),
        pl.col("previous_size").is_not_null(),
        ~pl.col("at_edge").fill_null(False),
    )
    change, changed_at = (near["size"] - near["previous_size"]).to_numpy(), micros(near)
    trades = _with_book_before(trades, books)

    def total(times: np.ndarray, sizes: np.ndarray, whole: np.ndarray) -> np.ndarray:
        place = np.searchsorted(ends, times, "right")
        place[np.append(ends, 0)[place] - SECOND > times] = len(ends)
        return np.where(whole, np.bincount(place, sizes, len(ends) + 1)[:-1], np.nan)

    columns: dict[str, np.ndarray] = {}
    for side, k in ((side, k) for side in _SIDES for k in _DEPTHS):
        own = ((near["side"] == side) & (near["level"] <= k)).to_numpy()
        added, removed = (total(changed_at[own], (way * change[own]).clip(0), has_books) for way in (1, -1))
        traded = total(micros(trades), _taken(trades, side, k), has_books & has_trades)
        flows = {
            "added": added,
            "removed": removed,
            "traded": traded,
            "cancelled": (removed - traded).clip(0),
        }
        columns |= {f"{side}_{name}_{k}": values for name, values in flows.items()}
    return rows_at(ends, columns)


def _with_book_before(trades: pl.DataFrame, books: pl.DataFrame) -> pl.DataFrame:
    """Each trade with the prices of the book that it met, available once the message that shows it is too."""
    shown_by = np.searchsorted(np.maximum.accumulate(micros(books, "ts")), micros(trades, "ts"))
    times = np.append(micros(books), 0)
    matched = np.abs(times[shown_by] - micros(trades)) <= _LONGEST_WAIT
    trades, shown_by = trades.filter(matched), shown_by[matched]
    is_recent = pl.Series(times[shown_by] - times[shown_by - 1] <= 10 * MINUTE)
    prices = books.drop("ts", "available_at")[(shown_by - 1).clip(0)]
    return rows_at(np.maximum(times[shown_by], micros(trades)), {}).with_columns(
        *trades.drop("ts", "available_at"),
        *prices.select(pl.when(is_recent).then(pl.all()).otherwise(np.nan).name.keep()),
    )


def _taken(trades: pl.DataFrame, side: str, depth: int) -> np.ndarray:
    """Each trade's size if it was on that side's first levels, else 0. NaN if its side or that level is unknown."""
    way, sign = _SIDES[side], signs(trades)
    limit = trades[f"{side}_price_{depth}"].fill_null(way * np.inf).to_numpy()
    within = np.where(np.isnan(limit), np.nan, way * trades["price"].to_numpy() <= way * limit)
    return np.where(sign == -way, 0, trades["size"].to_numpy() * within * np.abs(sign))
