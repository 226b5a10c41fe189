"""Binance's bookTicker as proof that no unseen order rests ahead of a price."""

import numpy as np

_MOST_DIFFS_AHEAD = 32
_MOST_TICKERS_AHEAD = 50_000
"""A ticker waits for its diff no longer than this many diffs and tickers, which bounds the memory."""
_TICKER = np.dtype(
    [
        ("line", np.int64),
        ("update_id", np.int64),
        ("bid", np.float64),
        ("ask", np.float64),
        ("diffs_left", np.int64),  # how many more diffs it may wait for; 0 once it is used
    ]
)


class Tickers:
    """Gives each diff of one symbol the lowest bid and highest ask that were quoted within its ids.

    When an ask was quoted, nothing rested below it. Whatever came there later is in that diff or a later one.
    A ticker counts only for a diff that arrives after it, so that no book depends on a later line.
    """

    def __init__(self) -> None:
        self._tickers = np.empty(0, _TICKER)

    def add(self, lines: np.ndarray, update_id: np.ndarray, bid: np.ndarray, ask: np.ndarray) -> None:
        """Take a block's tickers, with their line numbers, before `bound` is given that block's diffs."""
        new = np.empty(len(lines), _TICKER)
        new["line"], new["update_id"], new["bid"], new["ask"] = lines, update_id, bid, ask
        new["diffs_left"] = _MOST_DIFFS_AHEAD
        self._tickers = np.concatenate([self._tickers[-_MOST_TICKERS_AHEAD:], new])

    def bound(self, messages: np.ndarray, lines: np.ndarray) -> None:
        """Set `bid_floor` and `ask_ceiling` of the diffs among these messages, which are on `lines`."""
        places = np.flatnonzero(~messages["is_snapshot"])
        diffs, lines, tickers = messages[places], lines[places], self._tickers
        floor, ceiling = np.full(len(diffs), np.inf), np.full(len(diffs), -np.inf)
        arrived = np.searchsorted(tickers["line"], lines)
        waiting = np.flatnonzero(tickers["diffs_left"])
        diff = np.searchsorted(lines, tickers["line"][waiting])
        while (tried := (diff < len(diffs)) & (tickers["diffs_left"][waiting] > 0)).any():
            waiting, diff = waiting[tried], diff[tried]
            ids = tickers["update_id"][waiting]
            within = (diffs["previous_id"][diff] <= ids) & (ids <= diffs["update_id"][diff])
            within &= arrived[diff] - waiting <= _MOST_TICKERS_AHEAD
            np.minimum.at(floor, diff[within], tickers["bid"][waiting[within]])
            np.maximum.at(ceiling, diff[within], tickers["ask"][waiting[within]])
            tickers["diffs_left"][waiting] = np.where(within, 0, tickers["diffs_left"][waiting] - 1)
            diff += 1
        quoted = np.isfinite(floor)
        messages["bid_floor"][places[quoted]] = floor[quoted]
        messages["ask_ceiling"][places[quoted]] = ceiling[quoted]
