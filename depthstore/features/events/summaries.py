"""What the book and the takers did before a time, and what the book did after it, from rows of `book_state`."""

from itertools import pairwise

import numpy as np
import polars as pl

from depthstore.features.arrays import TIME, micros
from depthstore.features.events.columns import CONTEXT, SCALES
from depthstore.features.events.settings import PRE_MINUTES
from depthstore.features.trades import flow_before
from depthstore.times import MINUTE, SECOND

STATE_COLUMNS = ["mid", "rel_spread", "depth_20", "imbalance_20"]
_DESCRIPTORS = {
    "spread": pl.col("rel_spread"),
    "depth": pl.col("depth_20"),
    "imbalance": pl.col("imbalance_20"),
    "abs_imbalance": pl.col("imbalance_20").abs(),
}
_DIGITS = 12
"""The mean of equal values must equal them, or rounding would decide which side of a cut a tie is on."""


class _Minutes:
    """The books in each of `count` minutes from each start. `books` are in the order of `clock`."""

    def __init__(self, books: pl.DataFrame, clock: str, starts: np.ndarray, count: int) -> None:
        self._books = books
        self.edges = np.searchsorted(micros(books, clock), starts[:, None] + np.arange(count + 1) * MINUTE)
        self._sizes = np.diff(self.edges, axis=1)
        self.filled = self._sizes > 0

    def means(self, descriptor: pl.Expr) -> np.ndarray:
        """[start, minute]. It is zero in a minute with no book."""
        values = self._books.select(descriptor).to_series().to_numpy()
        sums = [_reduce(np.add, values, first, last) for first, last in pairwise(self.edges.T)]
        return np.column_stack(sums) / np.maximum(self._sizes, 1)

    def latest(self, count: int) -> np.ndarray:
        """[start, minute]: whether it is one of the last `count` minutes that have a book."""
        return self.filled & (self.filled[:, ::-1].cumsum(axis=1)[:, ::-1] <= count)


def usable(book_state: pl.DataFrame) -> pl.DataFrame:
    """Leave out a book that is crossed, one-sided, unproven or from too shallow a source."""
    return book_state.drop_nulls(STATE_COLUMNS)


def with_books(books: pl.DataFrame, clock: str, times: np.ndarray, start: int, end: int) -> np.ndarray:
    """Those of the times that have a book in `[time + start, time + end)`."""
    first, last = np.searchsorted(micros(books, clock), [times + start, times + end])
    return times[last > first]


def book_summaries(books: pl.DataFrame, times: np.ndarray) -> pl.DataFrame:
    """A row for each time, from the books that became available in the five minutes before it. Each has some."""
    minutes = _Minutes(books, "available_at", times - PRE_MINUTES * MINUTE, PRE_MINUTES)
    columns: dict[str, np.ndarray] = {}
    for name, scales in SCALES.items():
        means = minutes.means(_DESCRIPTORS[name])
        columns |= {f"{name}_{count}m": means.mean(axis=1, where=minutes.latest(count)) for count in scales}
    mid, first, last = books["mid"].to_numpy(), minutes.edges[:, 0], minutes.edges[:, -1] - 1
    minute_before = np.maximum(
        first, minutes.edges[np.arange(len(times)), minutes.latest(1).argmax(axis=1)] - 1
    )
    columns["volatility_bps_5m"] = np.sqrt(
        _reduce(np.add, _basis_points(mid[1:], mid[:-1]) ** 2, first, last)
    )
    return pl.DataFrame(columns).select(
        pl.all().round_sig_figs(_DIGITS),
        mid_change_bps_1m=_basis_points(mid[last], mid[minute_before]),
        mid_change_bps_5m=_basis_points(mid[last], mid[first]),
        books=minutes.filled.sum(axis=1),
        last_mid=mid[last],
        book_age=(times - micros(books)[last]) / SECOND,
        last_book_at=books["ts"][last],
    )


def flow_summaries(trades: pl.DataFrame, ends: np.ndarray, mid: np.ndarray) -> pl.DataFrame:
    """A row for each end, from the trades that became available in the five minutes before it."""
    whole, last = (flow_before(trades, ends, minutes * MINUTE) for minutes in (PRE_MINUTES, 1))
    columns = {
        "signed_volume_1m": last["signed_volume"],
        **{
            f"{name}_5m": whole[name].astype(float)
            for name in ("signed_volume", "volume_imbalance", "count_imbalance", "trade_count", "volume")
        },
        "vwap_bps_5m": _basis_points(whole["vwap"], mid),
        "return_bps_5m": whole["trade_return"] * 1e4,
    }
    return pl.DataFrame(columns, nan_to_null=True)


def context(summaries: pl.DataFrame, times: np.ndarray) -> pl.DataFrame:
    """A row for each time, from the summaries that end by the start of its own five minutes."""
    columns, known = {}, micros(summaries)
    last = np.searchsorted(known, times - PRE_MINUTES * MINUTE, "right")
    for name, (summary, reach) in CONTEXT.items():
        first, totals = (
            np.searchsorted(known, times - reach),
            np.append(0, summaries[summary].to_numpy().cumsum()),
        )
        columns[name] = (totals[last] - totals[first]) / np.where(last > first, last - first, np.nan)
    return pl.DataFrame(columns, nan_to_null=True)


def book_outcomes(books: pl.DataFrame, times: np.ndarray, count: int) -> pl.DataFrame:
    """A row for each time, from the books stamped in the `count` minutes that start with it. Each has some."""
    minutes = _Minutes(books, "ts", times, count)
    means = {
        f"post_{name}": minutes.means(each).mean(axis=1, where=minutes.filled)
        for name, each in _DESCRIPTORS.items()
    }
    known_at = _reduce(np.maximum, micros(books), minutes.edges[:, 0], minutes.edges[:, -1])
    return pl.DataFrame(means).select(
        pl.all().round_sig_figs(_DIGITS),
        books=minutes.filled.sum(axis=1),
        available_at=pl.Series(known_at).cast(TIME),
    )


def _reduce(how: np.ufunc, values: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Over `values[first:last]` for each pair, and zero where that is empty."""
    reduced = how.reduceat(np.append(values, 0), np.column_stack([first, last]).ravel())[::2]
    return np.where(last > first, reduced, 0)


def _basis_points(price: np.ndarray, base: np.ndarray) -> np.ndarray:
    return (price / base - 1) * 1e4
