"""Labels: forward returns and markouts of the raw mid."""

import numpy as np
import polars as pl

from depthstore.features.declare import label_view
from depthstore.features.touch import INPUTS, LONGEST_WAIT, Touch
from depthstore.features.view import View
from depthstore.labels import Markout, Return
from depthstore.times import duration, duration_text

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
    labels = {
        f"return_{horizon}": Return(horizon),
        f"buy_markout_{horizon}": Markout(horizon, side="buy"),
        f"sell_markout_{horizon}": Markout(horizon, side="sell"),
    }

    def forward(books: pl.DataFrame, book_coverage: pl.DataFrame, times: np.ndarray) -> pl.DataFrame:
        touch, times = Touch(books, book_coverage), times if books.height else times[:0]
        held = touch.from_next_book(times, ahead)
        return held.rows(times, ahead, {name: label.values(touch, held) for name, label in labels.items()})

    forward.__doc__ = _DESCRIPTION.format(h=horizon)
    return label_view(
        f"forward_{horizon}",
        version=1,
        inputs=INPUTS,
        horizon=horizon,
        lookback=duration_text(LONGEST_WAIT),
        cadence=cadence,
        handles_gaps=True,
    )(forward)


forward_1s = _forward("1s", "1s")
forward_10s = _forward("10s", "1s")
forward_1m = _forward("1m", "1m")
forward_5m = _forward("5m", "1m")
