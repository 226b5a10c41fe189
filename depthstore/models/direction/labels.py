"""Moves of the raw mid, and the classes made from them."""

from typing import NamedTuple

import numpy as np

from depthstore.models.direction.sampling import Books

BASIS_POINTS = 1e4
DOWN, FLAT, UP = -1, 0, 1
CLASSES = {"binary": (DOWN, UP), "ternary": (DOWN, FLAT, UP)}
NAMES = {DOWN: "down", FLAT: "flat", UP: "up"}


class Outcome(NamedTuple):
    """The price move, markout and spread after each prediction time, over one horizon."""

    move: np.ndarray
    """The change of the mid, in price."""
    markout_bps: np.ndarray
    """The change of the mid over one horizon from the entry, which is a latency later."""
    spread_bps: np.ndarray
    """Half the spread at the entry and half at the exit."""


class Touch:
    """The best quotes of consecutive books, looked up by exchange time."""

    def __init__(self, books: Books) -> None:
        self._ts, self._mid, self._spread = books.ts, (books.bid + books.ask) / 2, books.ask - books.bid

    def outcome(self, times: np.ndarray, horizon: int, latency: int) -> Outcome:
        start, end, entry, leave = (
            np.searchsorted(self._ts, times + offset, "right") - 1
            for offset in (0, horizon, latency, latency + horizon)
        )
        scale = BASIS_POINTS / self._mid[entry]
        spread = (self._spread[entry] + self._spread[leave]) / 2
        return Outcome(self._change(start, end), self._change(entry, leave) * scale, spread * scale)

    def _change(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The mid's change, rounded to 12 digits of the price: equal mids can differ in their last bit."""
        scale = 10.0 ** (11 - np.floor(np.log10(self._mid[start])))
        return np.rint((self._mid[end] - self._mid[start]) * scale) / scale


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


def inverse_frequency(codes: np.ndarray) -> np.ndarray:
    """Row weights with a mean of one, under which each class weighs the same."""
    counts = np.bincount(codes)
    return np.asarray(len(codes) / (len(counts) * counts[codes]), np.float32)
