"""Arrays from the columns of `trades`."""

import numpy as np
import polars as pl

from depthstore.features.arrays import micros

COLUMNS = ["side", "price", "size", "size_unit"]


def signs(trades: pl.DataFrame) -> np.ndarray:
    """1 where the taker bought, -1 where it sold, NaN where that is unknown."""
    return (trades["side"] == "buy").cast(pl.Float64).to_numpy() * 2 - 1


def turnover(trades: pl.DataFrame) -> np.ndarray:
    size = trades["size"].to_numpy()
    return np.where((trades["size_unit"] == "base").to_numpy(), size * trades["price"].to_numpy(), size)


def flow_before(trades: pl.DataFrame, ends: np.ndarray, width: int) -> dict[str, np.ndarray]:
    """The features of `trade_flow` over `[end - width, end)`, for ends in order. NaN stands for null."""
    first, last = np.searchsorted(micros(trades), [ends - width, ends])
    count, edges = last - first, np.column_stack([first, last]).ravel()

    def total(values: np.ndarray) -> np.ndarray:
        return np.where(count > 0, np.add.reduceat(np.append(values, 0.0), edges)[::2], 0.0)

    price, size, sign = trades["price"].to_numpy(), trades["size"].to_numpy(), signs(trades)
    weight = np.where((trades["size_unit"] == "quote").to_numpy(), size / price, size)
    volume, signed, padded = total(size), total(size * sign), np.append(price, np.nan)
    closing = np.where(count > 0, padded[last - 1], np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "trade_count": count,
            "volume": volume,
            "signed_volume": signed,
            "volume_imbalance": signed / volume,
            "count_imbalance": total(sign) / count,
            "turnover": total(turnover(trades)),
            "vwap": total(price * weight) / total(weight),
            "last_price": closing,
            "trade_return": np.log(closing / padded[first]),
        }
