"""A perpetual's price against that of the same exchange's spot market."""

import numpy as np
import polars as pl

from depthstore.features.arrays import micros, rows_at
from depthstore.features.declare import feature_view
from depthstore.features.inputs import Input
from depthstore.features.view import AsOf
from depthstore.times import MINUTE

_SPOT_VENUES = {"binance-usdm": "binance-spot", "bybit-linear": "bybit-spot"}


@feature_view(
    version=1,
    inputs={
        "perpetual": Input("book_state@1", ["mid"]),
        "spot": Input("book_state@1", ["mid"], venue=_SPOT_VENUES),
    },
    lookback="10m",
    handles_gaps=True,
    instruments=[f"{venue} *" for venue in _SPOT_VENUES],
)
def basis(perpetual: pl.DataFrame, spot: pl.DataFrame, as_of: AsOf) -> pl.DataFrame:
    """The perpetual against the spot market of the same symbol, whenever either has a new book.

    Each mid is the one that `get_features` gives at that time. There are no rows without a spot book of the last
    10 minutes.

    - `basis_bps`: (the perpetual's mid / `spot_mid` - 1) x 10,000.
    - `spot_mid`: in the quote currency.
    """
    times = np.union1d(micros(perpetual), micros(spot))
    last_spot = np.append(0, micros(spot))[np.searchsorted(micros(spot), times, "right")]
    rows = as_of(as_of(rows_at(times[times - last_spot <= 10 * MINUTE], {}), "perpetual"), "spot")
    ratio = pl.col("perpetual_mid") / pl.col("spot_mid")
    return rows.select("available_at", basis_bps=(ratio - 1) * 1e4, spot_mid="spot_mid")
