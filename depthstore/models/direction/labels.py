"""The labels that the study orders from the store, and the classes made from them."""

from datetime import timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from depthstore.labels import Label, Markout, PassiveFill, PassiveMarkout, Return

BASIS_POINTS = 1e4
DOWN, FLAT, UP = -1, 0, 1
CLASSES = {"binary": (DOWN, UP), "ternary": (DOWN, FLAT, UP)}
NAMES = {DOWN: "down", FLAT: "flat", UP: "up"}


class Outcome(NamedTuple):
    """What followed each prediction time, over one horizon. `outcome_labels` has the label of each field."""

    move: np.ndarray
    """The change of the mid from the last book that the model saw, in price."""
    gross: np.ndarray
    """The change of the mid from the first book that an order could reach, in basis points like all below."""
    taker: np.ndarray
    """The same for a buy that crosses the spread both ways."""
    passive_buy: np.ndarray
    passive_sell: np.ndarray
    buy_filled: np.ndarray
    sell_filled: np.ndarray

    def of_trades(self, rows: np.ndarray, signal: np.ndarray) -> dict[str, pl.Series]:
        """The columns of `direction_predictions`, for buying where the signal is 1 and selling where it is -1."""
        own = Outcome(*(each[rows] for each in self))
        filled = [(signal > 0) & (own.buy_filled > 0), (signal < 0) & (own.sell_filled > 0)]
        columns = {
            "markout_bps": signal * own.gross,
            "spread_bps": own.gross - own.taker,
            "passive_markout_bps": np.select(filled, [own.passive_buy, own.passive_sell], np.nan),
        }
        return {
            name: pl.Series(values, dtype=pl.Float32, nan_to_null=True) for name, values in columns.items()
        }


def outcome_labels(horizon_ms: int, latency_ms: float) -> list[Label]:
    horizon, latency = timedelta(milliseconds=horizon_ms), timedelta(milliseconds=latency_ms)
    return [
        Return(horizon, start="last_book", unit="price", name=f"move_{horizon_ms}"),
        Return(horizon, latency=latency, unit="bps"),
        Markout(horizon, latency=latency, exit="touch"),
        PassiveMarkout(horizon, latency=latency, side="buy"),
        PassiveMarkout(horizon, latency=latency, side="sell"),
        PassiveFill(horizon, latency=latency, side="buy"),
        PassiveFill(horizon, latency=latency, side="sell"),
    ]


def fit_epsilon(moves: np.ndarray) -> float:
    """The half-width of the flat band, in price, that brings the three classes nearest to even.

    A band in basis points could split the one-tick moves, and the label would then reveal the price level.
    """
    ordered, candidates = np.sort(moves), np.unique(np.append(np.abs(moves), 0.0))
    down = np.searchsorted(ordered, -candidates, "left")
    up = len(moves) - np.searchsorted(ordered, candidates, "right")
    counts = np.stack([down, len(moves) - down - up, up])
    return float(candidates[np.argmin(counts.var(axis=0))])


def classify(moves: np.ndarray, epsilon: float) -> np.ndarray:
    return np.asarray(np.sign(moves) * (np.abs(moves) > epsilon), np.int8)
