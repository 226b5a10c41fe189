"""How size is laid out behind the touch, and what it costs to take."""

import numpy as np
import polars as pl

from depthstore.features.declare import feature_view
from depthstore.features.expressions import levels
from depthstore.market.schemas import level_columns

_DEPTH = 20
_COUNTS = (1, 5, 10, 20)
_BANDS = (1, 5, 25)
_NOTIONALS = {"10k": 1e4, "100k": 1e5, "1m": 1e6}


@feature_view(
    version=1, inputs={"books": ["sequence", "proven_levels", "source_depth", *level_columns(_DEPTH)]}
)
def book_shape(books: pl.DataFrame, size_unit: str | None) -> pl.DataFrame:
    """Depth, slope and the cost of sweeping, from the first 20 levels, one row for each row of `books`.

    Sizes are in the venue's unit. Distances are basis points of the mid. A crossed or locked book has null
    features, and a feature is null unless the levels that it reads are proven.

    - `spread`: best ask - best bid, in the quote currency.
    - `weighted_mid`: (best bid x ask size + best ask x bid size) / (bid size + ask size) at the touch.
    - `bid_depth_1`, `ask_depth_1`, `bid_depth_5`, `ask_depth_5`, `bid_depth_10`, `ask_depth_10`, `bid_depth_20`,
      `ask_depth_20`: the size on those of so many levels that exist. Null where the source carries fewer.
    - `imbalance_10`: (bid size - ask size) / (bid size + ask size) over 10 levels.
    - `bid_slope`, `ask_slope`: the least-squares slope, through the origin, of cumulative size against distance
      from the mid, in size for each basis point.
    - `bid_depth_1bp`, `ask_depth_1bp`, `bid_depth_5bp`, `ask_depth_5bp`, `bid_depth_25bp`, `ask_depth_25bp`: the
      size within that distance of the mid. Null when the visible levels end nearer.
    - `buy_cost_10k`, `sell_cost_10k`, `buy_cost_100k`, `sell_cost_100k`, `buy_cost_1m`, `sell_cost_1m`: the
      distance from the mid of the average price of a market order for 10,000, 100,000 or 1,000,000 of the quote
      currency. Null when the visible levels hold less, and unless sizes are known to be in coins.
    - `proven_levels`: how many levels from the touch are certain.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        shape = _shape(books, size_unit == "base")
    values = [pl.Series(name, each, nan_to_null=True) for name, each in shape.items()]
    return books.select("ts", "available_at", "sequence").hstack([*values, books["proven_levels"]])


def _shape(books: pl.DataFrame, in_coins: bool) -> dict[str, np.ndarray]:
    from depthstore.features.sweep import sweep

    bid, ask, bid_size, ask_size = (
        np.stack([books.get_column(name).to_numpy() for name in levels(_DEPTH, field)])
        for field in ("bid_price", "ask_price", "bid_size", "ask_size")
    )
    mid, carried = (bid[0] + ask[0]) / 2, books["source_depth"].fill_null(_DEPTH).to_numpy()
    # A spread's mid can be zero or less, and nothing is relative to that.
    mid[mid <= 0] = np.nan
    # Unproven levels are NaN, which the sweep takes as absent.
    partly = books[f"bid_price_{_DEPTH}"].is_nan().fill_null(False).to_numpy()
    carried = np.where(partly, np.minimum(carried, books["proven_levels"].to_numpy()), carried)
    shape = {
        "spread": ask[0] - bid[0],
        "weighted_mid": (bid[0] * ask_size[0] + ask[0] * bid_size[0]) / (bid_size[0] + ask_size[0]),
    }
    marks = np.array(_COUNTS), np.array(_BANDS), np.array([*_NOTIONALS.values()])
    for side, taker, price, size in (("bid", "sell", bid, bid_size), ("ask", "buy", ask, ask_size)):
        unknown: dict[str, np.ndarray | bool] = {
            **{f"{side}_depth_{k}": carried < k for k in _COUNTS},
            f"{side}_slope": partly,
            **{f"{side}_depth_{band}bp": False for band in _BANDS},
            **{f"{taker}_cost_{name}": not in_coins for name in _NOTIONALS},
        }
        found = np.empty((len(unknown), len(mid)))
        sweep(price, size, mid, marks, np.zeros((3, _DEPTH + 1)), found)
        for name, values in zip(unknown, found, strict=True):
            values[unknown[name]] = np.nan
            shape[name] = values
    ten_bid, ten_ask = shape["bid_depth_10"], shape["ask_depth_10"]
    shape["imbalance_10"] = (ten_bid - ten_ask) / (ten_bid + ten_ask)
    crossed = bid[0] >= ask[0]
    for values in shape.values():
        values[crossed] = np.nan
    return shape
