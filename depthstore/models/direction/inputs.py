"""From books on the 100 ms grid to the rows that a model reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from depthstore.features.library.book_state import MID_WEIGHTS
from depthstore.features.smoothers import LAG
from depthstore.market.schemas import level_columns
from depthstore.models.direction.labels import BASIS_POINTS
from depthstore.models.direction.sampling import STEP, Reach
from depthstore.models.direction.settings import Design, DirectionSettings
from depthstore.models.direction.smoothing import KALMAN_WINDOW, Variances, fit_variances, kernel

CLIP = 8.0
_KALMAN_ROWS = 20_000


class BookGrid(NamedTuple):
    """Series at steps of the grid, in time order, with NaN where there is no book.

    Prices are kept as offsets from the step's own mid, which single precision holds without loss of a tick.
    """

    times: np.ndarray
    mid: np.ndarray
    levels: np.ndarray
    """[step, level, side, (price offset, cube root of size)]"""
    weighted_offset: np.ndarray
    """The offset of the first three levels' mids, averaged with `MID_WEIGHTS`."""
    imbalances: np.ndarray
    """[step, (at the touch, over five levels)]"""
    complete_levels: np.ndarray

    @classmethod
    def of(cls, times: np.ndarray, books: pl.DataFrame, depth: int) -> BookGrid:
        """From rows with the columns of `books`, and the mid and imbalances of `book_state`.

        A level that is missing, or NaN as not proven, has no size, at the price of the last that is there. An
        imbalance that would read such a level is zero.
        """
        values = (
            books.select(level_columns(depth)).to_numpy(order="c", writable=True).reshape(-1, depth, 2, 2)
        )
        prices = values[..., 0]
        mid = np.where(np.isnan(prices[:, 0]).any(axis=1), np.nan, books["mid"].to_numpy())
        for level in range(1, depth):
            np.copyto(prices[:, level], prices[:, level - 1], where=np.isnan(prices[:, level]))
        prices -= mid[:, None, None]
        # A cube root compresses the tail of sizes in any unit and, unlike a logarithm, is defined at zero.
        values[..., 1] = np.cbrt(np.nan_to_num(values[..., 1]))
        imbalances = books.select("imbalance_1", "imbalance_5").fill_null(0)
        complete = pl.min_horizontal("bid_levels", "ask_levels", "proven_levels").fill_null(0)
        return cls(
            times,
            mid,
            values.astype(np.float32),
            (prices[:, :3].mean(axis=2) * list(MID_WEIGHTS.values())).sum(axis=1),
            imbalances.to_numpy(order="c").astype(np.float32),
            books.select(complete).to_series().to_numpy(),
        )

    @classmethod
    def join(cls, parts: Sequence[BookGrid]) -> BookGrid:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def around(self, times: np.ndarray, reach: Reach) -> BookGrid:
        """The part that rows at these times read."""
        first, last = np.searchsorted(self.times, [times[0] - reach.back, times[-1] + reach.ahead + 1])
        return BookGrid(*(each[first:last] for each in self))

    def is_complete(self, times: np.ndarray, design: Design) -> np.ndarray:
        """Whether each snapshot of a row has all the design's levels on both sides, proven."""
        steps, short = (
            np.searchsorted(self.times, times),
            np.append(0, np.cumsum(self.complete_levels < design.depth)),
        )
        return np.asarray(short[steps + 1] == short[steps + 1 - design.history])

    def has_books(self, steps: np.ndarray, reach: Reach) -> np.ndarray:
        """Whether there is a mid at every step within reach of each of `steps`."""
        missing = np.append(0, np.cumsum(np.isnan(self.mid)))
        return missing[steps + reach.ahead // STEP + 1] == missing[steps - reach.back // STEP]


class Filter(NamedTuple):
    """Kalman variances: of the mid in basis points, and of the cube root of the sizes at the touch.

    The first pair smooths all prices, and the second all sizes and imbalances.
    """

    prices: Variances
    sizes: Variances

    @classmethod
    def fit(cls, grid: BookGrid, steps: np.ndarray, settings: DirectionSettings) -> Filter:
        """A pair that is in the settings is taken as it is."""
        windows = steps[:: 1 + len(steps) // _KALMAN_ROWS, None] + np.arange(-KALMAN_WINDOW, 1)
        mids = grid.mid[windows] / grid.mid[windows[:, -1:]] * BASIS_POINTS
        sizes = np.concatenate([grid.levels[windows, 0, side, 1] for side in range(2)])
        pairs = (
            (settings.kalman_q, settings.kalman_r, mids),
            (settings.kalman_size_q, settings.kalman_size_r, sizes),
        )
        return cls(
            *(Variances(q, r) if q and r else fit_variances(values.astype(float)) for q, r, values in pairs)
        )


class Scaler(NamedTuple):
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, inputs: np.ndarray) -> Scaler:
        snapshots = inputs.swapaxes(0, 1)
        mean = np.array([each.mean(axis=0, dtype=float) for each in snapshots])
        spread = np.array([each.std(axis=0, dtype=float) for each in snapshots])
        # Scale a nearly constant column to zero, so that its rounding noise is not amplified.
        scale = np.where(spread > 1e-6 * np.abs(mean) + 1e-9, spread, np.inf)
        return cls(mean.astype(np.float32), scale.astype(np.float32))

    def standardise(self, inputs: np.ndarray) -> np.ndarray:
        """Standardise and clip in place, as the matrix may fill much of memory."""
        inputs -= self.mean
        inputs /= self.scale
        return np.clip(inputs, -CLIP, CLIP, out=inputs)


def input_reach(history: int, centred: bool) -> Reach:
    """How far inputs read: back to the oldest snapshot, plus the longest smoother and one step."""
    return Reach((KALMAN_WINDOW + history - 1) * STEP, LAG * STEP if centred else 0)


def input_rows(
    grid: BookGrid, steps: np.ndarray, design: Design, variances: Filter | None = None
) -> np.ndarray:
    """[row, snapshot, column], with the last snapshot at the row's own step.

    `features` are the previous mid, the two imbalances and the weighted mid change. `book` is bid price, bid
    size, ask price and ask size for each level. Prices are basis points from the raw mid at the row's step.
    """
    for_prices, for_sizes = (kernel(design.smoother, each) for each in variances or (None, None))
    origin, mid = grid.mid[steps], for_prices.smooth(grid.mid)
    to_bps = BASIS_POINTS / origin
    rows = np.empty((len(steps), design.history, design.width // design.history), np.float32)
    snapshots = [(rows[:, -1 - age], steps - age) for age in range(design.history)]
    if design.inputs == "features":
        weighted, imbalances = (
            mid + for_prices.smooth(grid.weighted_offset),
            for_sizes.smooth(grid.imbalances),
        )
        for snapshot, then in snapshots:
            snapshot[:, 0] = (mid[then - 1] - origin) * to_bps
            snapshot[:, 1:3] = imbalances[then]
            snapshot[:, 3] = (weighted[then] - weighted[then - 1]) * to_bps
        return rows
    offsets = for_prices.smooth(grid.levels[:, : design.depth, :, 0])
    sizes = for_sizes.smooth(grid.levels[:, : design.depth, :, 1])
    for snapshot, then in snapshots:
        moved = (mid[then] - origin)[:, None]
        snapshot[:, 0::2] = (offsets[then].reshape(len(steps), -1) + moved) * to_bps[:, None]
        snapshot[:, 1::2] = sizes[then].reshape(len(steps), -1)
    return rows
