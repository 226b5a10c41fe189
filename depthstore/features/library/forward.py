"""Labels: forward returns and markouts of the raw mid."""

import numpy as np
import polars as pl

from depthstore.features.arrays import TIME, micros, rows_at
from depthstore.features.expressions import TOUCH
from depthstore.features.view import Span, View, label_view
from depthstore.market.soundness import uncrossed
from depthstore.times import MINUTE, duration

_LONGEST_SILENCE = 10 * MINUTE
_DESCRIPTION = """What the raw mid does in the {h} after `ts`. A training set evaluates it at each request's own time.

It compares the last book with `ts` <= t + {h} to the last with `ts` <= t. There is no label across a gap, across a
silence longer than the source's maximum age or 10 minutes, or where the data ends before t + {h}.

- `return_{h}`: later mid / mid - 1.
- `buy_markout_{h}`: (later mid - best ask) / mid, in basis points: a taker's buy at t, net of the spread.
- `sell_markout_{h}`: (best bid - later mid) / mid, in basis points.
"""


def _forward(horizon: str, cadence: str) -> View:
    ahead = duration(horizon)

    def forward(books: pl.DataFrame, span: Span, times: np.ndarray) -> pl.DataFrame:
        # Exchange time can step back, and "the last book with ts <= t" is the last in the order of arrival.
        ts = np.minimum.accumulate(micros(books, "ts")[::-1])[::-1]
        silence = np.diff(ts, prepend=ts[0]) > min(span.max_age, _LONGEST_SILENCE)
        stretch = np.append(np.cumsum(books["after_gap"].to_numpy() | silence), -1)
        now, later = np.searchsorted(ts, [times, times + ahead], "right") - 1
        # Only a book at or after the horizon shows that nothing was missed before it.
        witness = np.maximum(np.searchsorted(ts, times + ahead), later)
        whole = (now >= 0) & (stretch[now] == stretch[witness])
        times, now, later = times[whole], now[whole], later[whole]
        bid, ask = (each.to_numpy() for each in books.select(pl.when(uncrossed()).then(pl.col(TOUCH))))
        mid, later_mid = (bid[now] + ask[now]) / 2, (bid[later] + ask[later]) / 2
        columns = {
            "available_at": pl.Series(micros(books)[later]).cast(TIME),
            f"return_{horizon}": later_mid / mid - 1,
            f"buy_markout_{horizon}": (later_mid - ask[now]) / mid * 1e4,
            f"sell_markout_{horizon}": (bid[now] - later_mid) / mid * 1e4,
        }
        return rows_at(times, columns, "ts")

    forward.__doc__ = _DESCRIPTION.format(h=horizon)
    inputs = {"books": ["after_gap", *TOUCH]}
    declare = label_view(
        f"forward_{horizon}", version=1, inputs=inputs, horizon=horizon, lookback="15m", cadence=cadence
    )
    return declare(forward)


forward_1s = _forward("1s", "1s")
forward_10s = _forward("10s", "1s")
forward_1m = _forward("1m", "1m")
forward_5m = _forward("5m", "1m")
