"""Features that remember hours. They read one-minute bars, so a long lookback costs little on any source.

Each has a window that ends, so that its rows do not depend on where a partition or the lake begins.
"""

import numpy as np
import polars as pl

from depthstore.features.arrays import micros, minute_windows, rows_at, timeline_of
from depthstore.features.declare import feature_view
from depthstore.times import MINUTE

_HALF_LIVES = {"5m": 5, "15m": 15, "1h": 60}
_HALF_LIVES_KEPT = 10
_Z_MINUTES, _FEWEST_BARS = 60, 10


@feature_view(
    version=1,
    inputs={"bars_1m@1": ["close", "log_return", "mean_rel_spread"], "book_coverage": None},
    lookback="10h",
    cadence="1m",
    handles_gaps=True,
)
def ewm(bars_1m: pl.DataFrame, book_coverage: pl.DataFrame) -> pl.DataFrame:
    """Exponentially weighted means of `bars_1m`, with half-lives of 5 minutes, 15 minutes and 1 hour.

    A bar that is k minutes old weighs 2^(-k / half-life). The window is ten half-lives, which leaves out 0.1% of the
    weight. Each is null if its own window lost data or holds a null bar.

    - `ewm_return_5m`, `ewm_return_15m`, `ewm_return_1h`: of `log_return`, per minute.
    - `ewm_vol_5m`, `ewm_vol_15m`, `ewm_vol_1h`: the root of that of its square, not annualised.
    - `ewm_spread_5m`, `ewm_spread_15m`, `ewm_spread_1h`: of `mean_rel_spread`.
    """
    ends, timeline = micros(bars_1m), timeline_of(book_coverage)
    columns: dict[str, np.ndarray] = {}
    returns, spreads = bars_1m["log_return"].to_numpy(), bars_1m["mean_rel_spread"].to_numpy()
    null_bars = ends[bars_1m["close"].is_null().to_numpy()]
    for name, half_life in _HALF_LIVES.items():
        starts = ends - _HALF_LIVES_KEPT * half_life * MINUTE
        has_null_bar = np.searchsorted(null_bars, starts, "right") < np.searchsorted(null_bars, ends, "right")
        whole = timeline.unbroken(starts, ends) & ~has_null_bar
        means = {
            "return": _weighted_mean(ends, returns, half_life),
            "vol": np.sqrt(_weighted_mean(ends, returns**2, half_life)),
            "spread": _weighted_mean(ends, spreads, half_life),
        }
        columns |= {f"ewm_{what}_{name}": np.where(whole, values, np.nan) for what, values in means.items()}
    return rows_at(ends, columns)


def _weighted_mean(ends: np.ndarray, values: np.ndarray, half_life: int) -> np.ndarray:
    """Over the bars that have a value. A quiet minute has no bar."""
    if not len(ends):
        return values
    places, weights = (ends - ends[0]) // MINUTE, 0.5 ** (np.arange(_HALF_LIVES_KEPT * half_life) / half_life)
    total, weight = (
        np.convolve(np.bincount(places, each), weights)[places]
        for each in (np.nan_to_num(values), ~np.isnan(values))
    )
    return np.asarray(total / np.where(weight > 0, weight, np.nan))


@feature_view(
    version=1, inputs={"bars_1m@1": ["close", "log_return", "mean_rel_spread"]}, cadence="1m", warm_up="61m"
)
def zscore(bars_1m: pl.DataFrame) -> pl.DataFrame:
    """Each one-minute bar against the 60 minutes before it: (its value - their mean) / their standard deviation.

    Null if those 61 minutes lost data or hold a null bar, with fewer than 10 values, or if those do not vary.

    - `price_z`: of `close`.
    - `return_z`: of `log_return`.
    - `spread_z`: of `mean_rel_spread`.
    """
    is_null = bars_1m["close"].is_null().cast(pl.Float64).to_numpy()
    whole, columns = ~(minute_windows(bars_1m, is_null, _Z_MINUTES + 1) == 1).any(axis=1), {}
    for name, source in {"price_z": "close", "return_z": "log_return", "spread_z": "mean_rel_spread"}.items():
        window = minute_windows(bars_1m, bars_1m[source].to_numpy(), _Z_MINUTES + 1)
        past, known = window[:, :-1], ~np.isnan(window[:, :-1])
        count = np.where(whole & (known.sum(axis=1) >= _FEWEST_BARS), known.sum(axis=1), np.nan)
        mean = past.sum(axis=1, where=known) / count
        deviation = np.sqrt(np.square(past - mean[:, None]).sum(axis=1, where=known) / (count - 1))
        # Equal values can have a deviation that is only rounding.
        columns[name] = (window[:, -1] - mean) / np.where(deviation > 1e-9 * np.abs(mean), deviation, np.nan)
    return rows_at(micros(bars_1m), columns)
