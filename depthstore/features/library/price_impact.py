"""Measures of liquidity and informed trading that are estimated from trades."""

import numpy as np
import polars as pl

from depthstore.features.arrays import micros, minute_windows, null_unless, rows_at, timeline_of
from depthstore.features.declare import feature_view
from depthstore.features.trades import COLUMNS, signs, turnover
from depthstore.features.view import Span
from depthstore.times import DAY, MINUTE

_MINUTES, _FEWEST = 30, 5
_BUCKETS, _BUCKET_SIZES = 50, {"100k": 1e5, "1m": 1e6, "10m": 1e7}


@feature_view(
    version=1,
    inputs={"trade_flow@1": ["last_price", "signed_volume", "turnover"], "trade_coverage": None},
    lookback="32m",
    cadence="1m",
    handles_gaps=True,
)
def price_impact(trade_flow: pl.DataFrame, trade_coverage: pl.DataFrame) -> pl.DataFrame:
    """Estimates from the last 30 one-minute returns, r = ln(`last_price` / that of the minute before).

    Each is null with fewer than 5 observations, or if those 31 minutes lost trades.

    - `roll_spread`: 2 x sqrt(-cov(r, the previous r)), as a share of the price; 0 if the covariance is positive.
    - `amihud`: the mean of |r| / `turnover`.
    - `kyle_lambda`: the least-squares slope of r on `signed_volume`.
    """
    changes = np.diff(minute_windows(trade_flow, np.log(trade_flow["last_price"].to_numpy()), _MINUTES + 1))
    signed, traded = (
        minute_windows(trade_flow, trade_flow[name].to_numpy(), _MINUTES)
        for name in ("signed_volume", "turnover")
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = np.abs(changes) / traded
        known = np.isfinite(ratios)
        joint, spread = _moments(signed, changes)
        columns = {
            "roll_spread": 2 * np.sqrt(np.maximum(-_moments(changes[:, 1:], changes[:, :-1])[0], 0)),
            "amihud": ratios.sum(axis=1, where=known) / _count(known),
            "kyle_lambda": joint / spread,
        }
    ends = micros(trade_flow)
    return null_unless(
        rows_at(ends, columns), timeline_of(trade_coverage).unbroken(ends - (_MINUTES + 1) * MINUTE, ends)
    )


def _count(known: np.ndarray) -> np.ndarray:
    count = known.sum(axis=1)
    return np.where(count >= _FEWEST, count, np.nan)


def _moments(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's sample covariance of x and y, and variance of x, over the pairs that are known."""
    known = ~np.isnan(x + y)
    count = _count(known)
    dx, dy = (np.where(known, each - (each.sum(axis=1, where=known) / count)[:, None], 0) for each in (x, y))
    return np.einsum("nk,nk->n", dx, dy) / (count - 1), np.einsum("nk,nk->n", dx, dx) / (count - 1)


@feature_view(
    version=1, inputs={"trades": COLUMNS, "trade_coverage": None}, cadence="1m", restarts_daily=True
)
def vpin(trades: pl.DataFrame, trade_coverage: pl.DataFrame, span: Span) -> pl.DataFrame:
    """Volume-synchronised probability of informed trading, from the takers' own sides.

    Trades fill buckets of equal `turnover`, and one that overflows a bucket is split. The buckets start anew at
    UTC midnight and after a gap in the trades.

    - `vpin_100k`, `vpin_1m`, `vpin_10m`: the mean of |bought - sold| / bucket size over the last 50 full buckets
      of 100,000, 1,000,000 or 10,000,000. Null until 50 are full, or if one holds a trade of unknown side.
    """
    available, traded, sign = micros(trades), turnover(trades), signs(trades)
    grid, parts = span.grid(MINUTE), []
    for start, end in zip(micros(trade_coverage, "start_at"), micros(trade_coverage, "end_at"), strict=True):
        start = max(start, span.start // DAY * DAY)
        times, own = grid[(grid >= start) & (grid < end)], slice(*np.searchsorted(available, [start, end]))
        total, net, unsigned = (
            np.append(0, np.cumsum(each[own]))
            for each in (traded, np.nan_to_num(traded * sign), traded * np.isnan(sign))
        )
        so_far, columns = total[np.searchsorted(available[own], times)], {}
        for name, size in _BUCKET_SIZES.items():
            full, which = np.unique(so_far // size, return_inverse=True)
            edges = (full[:, None] + np.arange(-_BUCKETS, 1)) * size
            value = np.abs(np.diff(np.interp(edges, total, net))).mean(axis=1) / size
            sided = np.diff(np.interp(edges[:, [0, -1]], total, unsigned))[:, 0] == 0
            columns[f"vpin_{name}"] = np.where((full >= _BUCKETS) & sided, value, np.nan)[which]
        parts.append(rows_at(times, columns))
    return pl.concat(parts or [rows_at(grid[:0], {f"vpin_{name}": np.empty(0) for name in _BUCKET_SIZES})])
