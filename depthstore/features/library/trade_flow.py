"""What takers did in each second or minute."""

import polars as pl

from depthstore.features.arrays import null_unless, rows_at, timeline_of
from depthstore.features.declare import feature_view
from depthstore.features.trades import COLUMNS, flow_before
from depthstore.features.view import Span, View
from depthstore.times import duration

_DESCRIPTION = """Taker flow over the {window} before each row.

A {window} with no trades has zero volume. One that lost trades is null, or has no row if it lost them all.
Sizes are in the trades' `size_unit`. Signed features are null if a trade's side is unknown.

- `trade_count`: rows of `trades`, so taker orders rather than fills where the source is aggregated.
- `volume`: the quantity traded.
- `signed_volume`: bought less sold by takers.
- `volume_imbalance`: `signed_volume` / `volume`.
- `count_imbalance`: (buys - sells) / `trade_count`.
- `turnover`: the value traded, in the quote currency. Null where the unit or a contract's size is not known.
- `vwap`: the mean price, weighted by coins. Null where the unit is not known.
- `last_price`: the price of its last trade.
- `trade_return`: ln(its last price / its first).
- `covered`: the share of the {window} that the trade data covers. Under 1, the other features are null.
"""


def _trade_flow(name: str, cadence: str, window: str) -> View:
    width = duration(cadence)

    def flow(trades: pl.DataFrame, trade_coverage: pl.DataFrame, span: Span) -> pl.DataFrame:
        timeline = timeline_of(trade_coverage)
        ends, whole = timeline.windows(span.grid(width), width)
        rows = null_unless(rows_at(ends, flow_before(trades, ends, width)), whole)
        return rows.with_columns(covered=timeline.covered(ends - width, ends) / width)

    flow.__doc__ = _DESCRIPTION.format(window=window)
    inputs = {"trades": COLUMNS, "trade_coverage": None}
    return feature_view(name, version=1, inputs=inputs, lookback=cadence, cadence=cadence, handles_gaps=True)(
        flow
    )


trade_flow = _trade_flow("trade_flow", "1m", "minute")
trade_flow_1s = _trade_flow("trade_flow_1s", "1s", "second")
