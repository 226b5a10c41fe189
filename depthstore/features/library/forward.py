"""Labels: forward returns and markouts of the raw mid."""

import numpy as np
import polars as pl

from depthstore.features.arrays import TIME, micros, rows_at, timeline_of
from depthstore.features.expressions import TOUCH
from depthstore.features.view import LABEL_START, View, label_view
from depthstore.market.soundness import uncrossed
from depthstore.times import MINUTE, duration

_REACH = 15 * MINUTE
_DESCRIPTION = """What the raw mid does in {h}, from the first book at or after `ts`.

It runs from the feed's first publication at or after t, which is `label_start_at`, to its first at or after that time
plus {h}. A stream that skips a publication because nothing changed has a quiet book, which is its own base. There is
no label across lost data, or where the data ends first. A training set evaluates it at each request's own time.

- `return_{h}`: later mid / mid - 1.
- `buy_markout_{h}`: (later mid - best ask) / mid, in basis points: a taker's buy at the start, net of the spread.
- `sell_markout_{h}`: (best bid - later mid) / mid, in basis points.
"""


def _forward(horizon: str, cadence: str) -> View:
    ahead = duration(horizon)

    def forward(books: pl.DataFrame, book_coverage: pl.DataFrame, times: np.ndarray) -> pl.DataFrame:
        timeline, times = timeline_of(book_coverage), times if books.height else times[:0]
        # Exchange time can step back. Lowering the stamps before it can only start a label later.
        ts = np.minimum.accumulate(micros(books, "ts")[::-1])[::-1]
        feed = ts, micros(books), books["replayed"].to_numpy()
        base, start, began = timeline.next_publication(*feed, times)
        later, end, ended = timeline.next_publication(*feed, start + ahead)
        whole = (np.maximum(began, ended) < times + ahead + _REACH) & timeline.unbroken(times, ended)
        base, later = base[whole], later[whole]
        bid, ask = (each.to_numpy() for each in books.select(pl.when(uncrossed()).then(pl.col(TOUCH))))
        mid, later_mid = (bid[base] + ask[base]) / 2, (bid[later] + ask[later]) / 2
        columns = {
            "available_at": pl.Series(np.maximum(micros(books)[later], end[whole])).cast(TIME),
            f"return_{horizon}": later_mid / mid - 1,
            f"buy_markout_{horizon}": (later_mid - ask[base]) / mid * 1e4,
            f"sell_markout_{horizon}": (bid[base] - later_mid) / mid * 1e4,
            LABEL_START: pl.Series(start[whole]).cast(TIME),
        }
        return rows_at(times[whole], columns, "ts")

    forward.__doc__ = _DESCRIPTION.format(h=horizon)
    return label_view(
        f"forward_{horizon}",
        version=1,
        inputs={"books": ["replayed", *TOUCH], "book_coverage": None},
        horizon=horizon,
        lookback="15m",
        cadence=cadence,
        handles_gaps=True,
    )(forward)


forward_1s = _forward("1s", "1s")
forward_10s = _forward("10s", "1s")
forward_1m = _forward("1m", "1m")
forward_5m = _forward("5m", "1m")
