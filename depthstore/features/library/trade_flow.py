"""What takers did in each second or minute."""

import numpy as np
import polars as pl

from depthstore.features.arrays import micros, rows_at
from depthstore.features.trades import COLUMNS, flow_before
from depthstore.features.view import Span, View, feature_view
from depthstore.times import duration

_DESCRIPTION = """Taker flow over the {window} before each row.

A {window} with no trades has zero volume. One for which the lake has no trade data has no row. Sizes are in the
trades' `size_unit`. Signed features are null if a trade's side is unknown.

- `trade_count`: rows of `trades`, so taker orders rather than fills where the source is aggregated.
- `volume`: the quantity traded.
- `signed_volume`: bought less sold by takers.
- `volume_imbalance`: `signed_volume` / `volume`.
- `count_imbalance`: (buys - sells) / `trade_count`.
- `turnover`: price x size in the quote currency, or the size itself where that counts quote or contracts.
- `vwap`: the mean price, weighted by coins or contracts.
- `last_price`: the price of its last trade.
- `trade_return`: ln(its last price / its first).
- `covered`: the share of the {window} that the trade data covers. It is under 1 where a recording starts or ends.
"""


def _trade_flow(name: str, cadence: str, window: str) -> View:
    width = duration(cadence)

    def flow(trades: pl.DataFrame, trade_coverage: pl.DataFrame, span: Span) -> pl.DataFrame:
        ends, covered = _covered(span.grid(width), width, trade_coverage)
        return rows_at(ends, flow_before(trades, ends, width) | {"covered": covered})

    flow.__doc__ = _DESCRIPTION.format(window=window)
    inputs = {"trades": COLUMNS, "trade_coverage": None}
    return feature_view(name, version=1, inputs=inputs, lookback=cadence, cadence=cadence)(flow)


def _covered(ends: np.ndarray, width: int, coverage: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The windows that the data covers at all, and what share of each."""
    overlap = np.zeros(len(ends), np.int64)
    for start, end in zip(micros(coverage, "start_at"), micros(coverage, "end_at"), strict=True):
        overlap += (np.minimum(ends, end) - np.maximum(ends - width, start)).clip(0)
    return ends[overlap > 0], overlap[overlap > 0] / width


trade_flow = _trade_flow("trade_flow", "1m", "minute")
trade_flow_1s = _trade_flow("trade_flow_1s", "1s", "second")
