"""The mid on a 100 ms clock, smoothed from the past alone."""

import numpy as np
import polars as pl

from depthstore.features.arrays import micros, rows_at, timeline_of
from depthstore.features.declare import feature_view, sampling
from depthstore.features.expressions import TOUCH, mid
from depthstore.features.smoothers import kalman, savgol_edge, savgol_lagged
from depthstore.features.view import Span
from depthstore.times import DAY, MILLISECOND

_STEP = 100 * MILLISECOND


@sampling
@feature_view(
    version=1,
    inputs={"books": TOUCH, "book_coverage": None},
    lookback="5m",
    cadence="100ms",
    restarts_daily=True,
    handles_gaps=True,
)
def smoothed_mid(books: pl.DataFrame, book_coverage: pl.DataFrame, span: Span) -> pl.DataFrame:
    """The last mid every 100 ms, through three causal smoothers, in the quote currency.

    All start anew at UTC midnight and after a gap. The centred Savitzky-Golay smoother is `mid_savgol_lagged`
    dated one second too early, so the store does not serve it.

    - `mid_kalman`: the Kalman estimate of a random walk, with Q = 0.25 and R = 1. Only their ratio matters.
    - `mid_savgol_lagged`: a cubic fitted to the last 21 mids, at their centre, one second ago.
    - `mid_savgol_edge`: the same cubic, at the newest mid.
    """
    timeline, grid = timeline_of(book_coverage), span._replace(start=span.start // DAY * DAY).grid(_STEP)
    rows = timeline.last_good(micros(books), grid)
    times, mids = grid[rows >= 0], books[TOUCH][rows[rows >= 0]].select(mid()).to_series().to_numpy()
    stretch = timeline.stretch(times)
    restart = (np.diff(times, prepend=0) != _STEP) | (np.diff(stretch, prepend=0) != 0)
    columns = {
        "mid_kalman": kalman(mids, 0.25, 1.0, restart),
        "mid_savgol_lagged": savgol_lagged(mids, restart),
        "mid_savgol_edge": savgol_edge(mids, restart),
    }
    return rows_at(times, columns)
