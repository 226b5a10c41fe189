"""Arrays from the columns of `trades`."""

import numpy as np
import polars as pl

from depthstore.features.arrays import micros

COLUMNS = ["side", "price", "size", "size_unit", "contract_size", "contract_unit"]
_UNIT = pl.coalesce("contract_unit", "size_unit")


def signs(trades: pl.DataFrame) -> np.ndarray:
    """1 where the taker bought, -1 where it sold, NaN where that is unknown."""
    return (trades["side"] == "buy").cast(pl.Float64).to_numpy() * 2 - 1


def turnover(trades: pl.DataFrame) -> np.ndarray:
    """In the quote currency. NaN where the unit, or the size of a contract, is not known."""
    amount = pl.col("size") * pl.col("contract_size").fill_null(1)
    return (
        trades.select(
            pl.when(_UNIT == "base").then(amount * pl.col("price")).when(_UNIT == "quote").then(amount)
        )
        .to_series()
        .to_numpy()
    )


def flow_before(trades: pl.DataFrame, ends: np.ndarray, width: int) -> dict[str, np.ndarray]:
    """The features of `trade_flow` over `[end - width, end)`, for ends in order. NaN stands for null."""
    first, last = np.searchsorted(micros(trades), [ends - width, ends])
    count, edges = last - first, np.column_stack([first, last]).ravel()

    def total(values: np.ndarray) -> np.ndarray:
        return np.where(count > 0, np.add.reduceat(np.append(values, 0.0), edges)[::2], 0.0)

    price, size, sign = trades["price"].to_numpy(), trades["size"].to_numpy(), signs(trades)
    amount = pl.col("size")
    weights = pl.when(_UNIT == "quote").then(amount / pl.col("price")).when(_UNIT.is_not_null()).then(amount)
    weight = trades.select(weights).to_series().to_numpy()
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
