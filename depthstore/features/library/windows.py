"""The liquidity study's inputs and outcomes, at every minute: the five minutes before it, and those after it."""

import numpy as np
import polars as pl

from depthstore.features.arrays import TIME, micros, null_unless, rows_at, timeline_of
from depthstore.features.declare import feature_view, label_view
from depthstore.features.events import summaries
from depthstore.features.events.columns import BOOK_SUMMARIES, CONTEXT, FLOW_SUMMARIES, LAST_BOOK
from depthstore.features.events.settings import HORIZONS, PRE_MINUTES
from depthstore.features.trades import COLUMNS
from depthstore.features.view import STAMPS, View
from depthstore.times import MINUTE

_WINDOW = PRE_MINUTES * MINUTE
_LATE = 5 * MINUTE
"""A book that arrives this long after its `ts` is too late to set a cut-off, or to be in a label."""
_STATE = {"book_state@1": summaries.STATE_COLUMNS, "book_coverage": None}


@feature_view(
    version=1,
    inputs=_STATE | {"trades": COLUMNS, "trade_coverage": None},
    lookback="15m",
    cadence="1m",
    handles_gaps=True,
)
def window_summaries(
    book_state: pl.DataFrame,
    book_coverage: pl.DataFrame,
    trades: pl.DataFrame,
    trade_coverage: pl.DataFrame,
    times: np.ndarray,
    flow_ends_with_books: bool = True,
) -> pl.DataFrame:
    """The book over the five minutes before each row, and taker flow up to the last of those books.

    Every book counts. A mean is taken within each minute and then over the minutes that have a book, so a busy minute
    weighs no more than a quiet one. There is no row without a book, and all but `books` is null if books were lost.

    - `books`: how many of the five minutes have a book with 20 proven levels.
    - `spread_1m`, `spread_3m`, `spread_5m`: the mean `rel_spread` over the last 1, 3 and 5 of those minutes.
    - `depth_1m`, `depth_3m`, `depth_5m`: the mean `depth_20`.
    - `imbalance_1m`, `imbalance_5m`, `abs_imbalance_5m`: the mean `imbalance_20`, and that of its absolute value.
    - `mid_change_bps_1m`, `mid_change_bps_5m`: to the last mid, from the last of the minute before and from the first.
    - `volatility_bps_5m`: the root of the summed squares of the mid's changes from book to book.
    - `last_mid`, `book_age`: the last book's mid, and the seconds since it became available.

    Flow is over the minutes before the last book's `ts`, since fresher trades would give away a newer book. No trades
    is zero volume, and lost trades are null.

    - `signed_volume_1m`, `signed_volume_5m`, `volume_5m`, `trade_count_5m`, `volume_imbalance_5m`,
      `count_imbalance_5m`: as in `trade_flow`.
    - `vwap_bps_5m`: the VWAP's distance from `last_mid`.
    - `return_bps_5m`: the log return from the first trade to the last.
    """
    books = summaries.usable(book_state)
    times = summaries.with_books(books, "available_at", times, -_WINDOW, 0)
    if not len(times):
        nothing = dict.fromkeys([*BOOK_SUMMARIES, *LAST_BOOK, *FLOW_SUMMARIES], np.empty(0))
        return rows_at(times, {"books": times, **nothing})
    book = summaries.book_summaries(books, times)
    ends = micros(book, "last_book_at") if flow_ends_with_books else times
    has_trades = timeline_of(trade_coverage).unbroken(ends - _WINDOW, ends) & (
        ends >= times - _WINDOW - _LATE
    )
    flow = null_unless(summaries.flow_summaries(trades, ends, book["last_mid"].to_numpy()), has_trades)
    rows = rows_at(times, book.select("books", *BOOK_SUMMARIES, *LAST_BOOK).to_dict())
    whole = timeline_of(book_coverage).unbroken(times - _WINDOW, times)
    return null_unless(rows.hstack(flow), whole, keep=(*STAMPS, "books"))


@feature_view(
    version=1,
    inputs={"window_summaries@1": sorted({summary for summary, _ in CONTEXT.values()})},
    lookback="24h",
    cadence="1m",
    handles_gaps=True,
)
def window_context(window_summaries: pl.DataFrame, times: np.ndarray) -> pl.DataFrame:
    """What the book was like before the five minutes of `window_summaries`: the level that it drifts around.

    Each is a mean over the rows of `window_summaries` that have values, and is null only if none has.

    - `spread_1h`, `depth_1h`, `abs_imbalance_1h`: of `spread_5m`, `depth_5m` and `abs_imbalance_5m`, from an hour
      before the row until five minutes before it.
    - `depth_24h`: the same for `depth_5m`, from 24 hours before.
    """
    times = summaries.with_books(window_summaries, "available_at", times, -_WINDOW, 1)
    return rows_at(times, summaries.context(window_summaries.drop_nulls(), times).to_dict())


_OUTCOMES = """The book over the {horizon} from `ts`, averaged as in `window_summaries`.

There is no row without a book stamped in that time, and all but `books` is null if books were lost.

- `books`: how many of its minutes have a book with 20 proven levels.
- `post_spread`, `post_depth`, `post_imbalance`, `post_abs_imbalance`: the means of `rel_spread`, `depth_20`,
  `imbalance_20` and its absolute value.
"""


def _outcomes(horizon: str) -> View:
    ahead = HORIZONS[horizon] * MINUTE

    def outcomes(book_state: pl.DataFrame, book_coverage: pl.DataFrame, times: np.ndarray) -> pl.DataFrame:
        on_time = micros(book_state) - micros(book_state, "ts") < _LATE
        books = summaries.usable(book_state.filter(on_time)).sort("ts", maintain_order=True)
        times = summaries.with_books(books, "ts", times, 0, ahead)
        rows = summaries.book_outcomes(books, times, HORIZONS[horizon])
        whole = timeline_of(book_coverage).unbroken(times, times + ahead)
        return null_unless(rows.with_columns(ts=pl.Series(times).cast(TIME)), whole, keep=(*STAMPS, "books"))

    outcomes.__doc__ = _OUTCOMES.format(horizon=horizon)
    name = f"window_outcomes_{horizon}"
    return label_view(
        name, version=1, inputs=_STATE, horizon=horizon, lookback="5m", cadence="1m", handles_gaps=True
    )(outcomes)


window_outcomes_1m = _outcomes("1m")
window_outcomes_5m = _outcomes("5m")
