"""Arrays from the columns of `trades`, and the spans that trade data covers."""

from collections.abc import Callable

import numpy as np
import polars as pl

from depthstore.features.arrays import micros
from depthstore.times import DAY, MINUTE, SECOND

COLUMNS = ["side", "price", "size", "size_unit"]
_SHORTEST_HOLE = 10 * MINUTE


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


def coverage(times: np.ndarray, sources: Callable[[], pl.Series]) -> np.ndarray:
    """The half-open spans that one day's trades cover, as rows of start and end.

    Trade files do not say when they were recording. A silence is taken as a hole if it is far longer than the
    day's pace explains, or is long and lies between two files. The data reaches midnight if the silence there is
    within twice the longest quiet spell.
    """
    steps = np.diff(times)
    pace = np.minimum(steps, _SHORTEST_HOLE).mean() if len(steps) else 0
    hole = steps > max(_SHORTEST_HOLE, 200 * pace)
    doubtful = np.flatnonzero(steps > max(5 * SECOND, 20 * pace))
    if len(doubtful):
        source = sources()
        hole[doubtful] |= (source.gather(doubtful) != source.gather(doubtful + 1)).to_numpy()
    spans = np.column_stack([times[np.append(True, hole)], times[np.append(hole, True)] + 1])
    quiet, midnight = max(5 * SECOND, 2 * steps[~hole].max(initial=0)), times[0] // DAY * DAY
    if spans[0, 0] - midnight <= quiet:
        spans[0, 0] = midnight
    if midnight + DAY - spans[-1, 1] <= quiet:
        spans[-1, 1] = midnight + DAY
    return spans
