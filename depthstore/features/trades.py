"""Arrays from the columns of `trades`."""

import numpy as np
import polars as pl

from depthstore.features.arrays import micros

COLUMNS = ["side", "price", "size", "size_unit", "contract_size", "contract_unit"]
_UNIT = pl.coalesce("contract_unit", "size_unit")
_SIZE, _PRICE = pl.col("size"), pl.col("price")
_AMOUNT = _SIZE * pl.col("contract_size").fill_null(1)
_TURNOVER = pl.when(_UNIT == "base").then(_AMOUNT * _PRICE).when(_UNIT == "quote").then(_AMOUNT)
_WEIGHT = pl.when(_UNIT == "quote").then(_SIZE / _PRICE).when(_UNIT.is_not_null()).then(_SIZE)


def signs(trades: pl.DataFrame) -> np.ndarray:
    """1 where the taker bought, -1 where it sold, NaN where that is unknown."""
    return (trades["side"] == "buy").cast(pl.Float64).to_numpy() * 2 - 1


def turnover(trades: pl.DataFrame) -> np.ndarray:
    """In the quote currency. NaN where the unit, or the size of a contract, is not known."""
    return trades.select(_TURNOVER).to_series().to_numpy()


def flow_before(trades: pl.DataFrame, ends: np.ndarray, width: int) -> dict[str, np.ndarray]:
    """The features of `trade_flow` over `[end - width, end)`, for ends in order. NaN stands for null."""
    first, last = np.searchsorted(micros(trades), [ends - width, ends])
    counts = last - first
    # On a thin market most windows are empty, so only the others are worked out.
    traded = np.flatnonzero(counts)
    first, last = first[traded], last[traded]
    edges = np.column_stack([first, last]).ravel()

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(np.append(values, 0.0), edges)[::2]

    def every(values: np.ndarray, when_empty: float) -> np.ndarray:
        spread = np.full(len(ends), when_empty)
        spread[traded] = values
        return spread

    price, size, sign = trades["price"].to_numpy(), trades["size"].to_numpy(), signs(trades)
    weight, value = (each.to_numpy() for each in trades.select(weight=_WEIGHT, value=_TURNOVER))
    volume, signed, closing = total(size), total(size * sign), price[last - 1]
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "trade_count": counts,
            "volume": every(volume, 0.0),
            "signed_volume": every(signed, 0.0),
            "volume_imbalance": every(signed / volume, np.nan),
            "count_imbalance": every(total(sign) / (last - first), np.nan),
            "turnover": every(total(value), 0.0),
            "vwap": every(total(price * weight) / total(weight), np.nan),
            "last_price": every(closing, np.nan),
            "trade_return": every(np.log(closing / price[first]), np.nan),
        }
