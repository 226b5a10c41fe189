"""Bars of the mid, and realised volatility."""

import numpy as np
import polars as pl

from depthstore.features.arrays import (
    TIME,
    from_row_before,
    micros,
    minute_windows,
    null_unless,
    rows_at,
    timeline_of,
)
from depthstore.features.declare import feature_view
from depthstore.features.expressions import TOUCH, follows, mid, rel_spread
from depthstore.features.view import Span, View
from depthstore.market.timeline import default_max_age
from depthstore.times import MINUTE, duration

_DESCRIPTION = """Bars of the mid over the {window} before each row. A {window} with no book has no row.

A bar is null if its {window} lost data, as a feed's first one has, or holds a book whose touch is unproven.

- `open`, `high`, `low`, `close`: of the mids that arrived in it, in the quote currency.
- `log_return`: ln(`close` / the previous bar's). Null across a gap, or if that bar is over {limit} older.
- `realised_vol`: the root of the summed squares of ln(mid / the previous book's mid), not annualised.
- `mean_rel_spread`: the mean over its books.
- `book_count`: how many books with a mid arrived.
"""


def _bars(cadence: str, window: str, limit: str) -> View:
    width = duration(cadence)
    longest = default_max_age(width)
    steps = {
        "end": (pl.col("available_at").dt.epoch("us") // width + 1) * width,
        "mid": mid(),
        "rel_spread": rel_spread(),
        # The step from the book before counts too.
        "unproven": (unproven := pl.col("bid_price_1").is_nan().fill_null(False))
        | unproven.shift(fill_value=False),
        "square": pl.when(follows(longest)).then(mid().log().diff() ** 2),
    }
    price = pl.col("mid")
    summaries = {
        "open": price.first(ignore_nulls=True),
        "high": price.max(),
        "low": price.min(),
        "close": price.last(ignore_nulls=True),
        "squares": pl.col("square").sum(),
        "steps": pl.col("square").count(),
        "mean_rel_spread": pl.col("rel_spread").mean(),
        "book_count": price.count(),
        **{name: pl.col(name).any() for name in ("after_gap", "unproven")},
    }

    def bars(books: pl.DataFrame, book_coverage: pl.DataFrame, span: Span) -> pl.DataFrame:
        books = from_row_before(books, span.start - longest - 2 * width)
        grouped = (
            books.lazy().select("after_gap", **steps).group_by("end", maintain_order=True).agg(**summaries)
        )
        # The streaming engine sums in an order that differs from run to run.
        rows = grouped.with_columns(available_at=pl.col("end").cast(TIME)).collect(engine="in-memory")
        timeline, ends = timeline_of(book_coverage), micros(rows)
        follows_last = pl.Series(timeline.unbroken(np.append(ends[:1], ends[:-1]) - 1, ends)) & follows(
            longest
        )
        whole = timeline.unbroken(ends - width, ends) & ~rows["unproven"].to_numpy()
        return null_unless(rows, whole).select(
            *("available_at", "open", "high", "low", "close"),
            log_return=pl.when(follows_last).then(pl.col("close").log().diff()),
            realised_vol=pl.when(pl.col("steps") > 0).then(pl.col("squares").sqrt()),
            mean_rel_spread="mean_rel_spread",
            book_count="book_count",
        )

    bars.__doc__ = _DESCRIPTION.format(window=window, limit=limit)
    inputs = {"books": ["after_gap", *TOUCH], "book_coverage": None}
    return feature_view(
        f"bars_{cadence}", version=1, inputs=inputs, lookback="5m", cadence=cadence, handles_gaps=True
    )(bars)


bars_1s = _bars("1s", "second", "5 seconds")
bars_1m = _bars("1m", "minute", "2 minutes")


@feature_view(
    version=1,
    inputs={"bars_1m@1": ["log_return"], "book_coverage": None},
    lookback="1h",
    cadence="1m",
    handles_gaps=True,
)
def volatility(bars_1m: pl.DataFrame, book_coverage: pl.DataFrame) -> pl.DataFrame:
    """Realised volatility of the mid, from one-minute bars.

    - `realised_vol_5m`, `realised_vol_15m`, `realised_vol_60m`: the root of the summed squares of `log_return`
      over so many minutes, not annualised. Null if those minutes lost data, if one of their bars has no return, or
      unless four fifths of them have a bar.
    """
    # A bar with no return counts as infinite, which the store turns into null.
    squares = minute_windows(bars_1m, bars_1m["log_return"].fill_null(np.inf).to_numpy() ** 2, 60)
    known, timeline, ends, columns = ~np.isnan(squares), timeline_of(book_coverage), micros(bars_1m), {}
    filled = np.where(known, squares, 0)
    for minutes in (5, 15, 60):
        enough = known[:, -minutes:].sum(axis=1) * 5 >= minutes * 4
        enough &= timeline.unbroken(ends - minutes * MINUTE, ends)
        columns[f"realised_vol_{minutes}m"] = np.where(
            enough, np.sqrt(filled[:, -minutes:].sum(axis=1)), np.nan
        )
    return rows_at(micros(bars_1m), columns)
