"""When each line of a Binance recording was known. Many of its frames have no time of their own."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from depthstore.ingest.parsing.recordings.lines import Lines


class BinanceClock:
    """The latest exchange time, and how far the recorder's clock was behind it."""

    def __init__(self, opening: Lines) -> None:
        # Lines before the first exchange time use its clock offset or, with no receive times, that time.
        received, _, clocks = _clocks(opening)
        first_published, behind = clocks[0] if len(clocks) else (-1, 0)
        self._latest = np.array([-1 if (received > 0).any() else first_published, behind])

    def seen_at(self, lines: Lines) -> np.ndarray:
        """Each line's `available_at`. Receive times are shifted by the latest offset to the exchange's clock."""
        received, stamped, clocks = _clocks(lines)
        clocks = np.vstack([self._latest, clocks])
        self._latest = clocks[-1]
        last_published, behind = clocks[np.cumsum(stamped)].T
        return np.asarray(np.maximum(np.where(received > 0, received + behind, -1), last_published))


def event_times(lines: Lines, rows: np.ndarray, seen_at: np.ndarray) -> np.ndarray:
    matched, published = lines.times(rows, "T"), lines.times(rows, "E")
    return np.where(matched > 0, matched, np.where(published > 0, published, seen_at))


def _clocks(lines: Lines) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return receive times, a mask of lines with an exchange time, and those lines' (time, recorder's lag)."""
    rows = np.arange(len(lines))
    received, published = lines.times(rows, None), np.maximum(lines.times(rows, "E"), lines.times(rows, "T"))
    behind = np.where(received > 0, np.maximum(published - received, 0), 0)
    return received, published > 0, np.column_stack([published, behind])[published > 0]


def is_untimed(lines: Lines, rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.all([lines.times(rows, key) < 0 for key in (None, "E", "T")], axis=0))


def next_exchange_times(lines: Lines) -> np.ndarray:
    """For each line, the exchange time of the first line from it on that has one, or -1."""
    _, stamped, clocks = _clocks(lines)
    return np.asarray(np.append(clocks[:, 0], -1)[np.cumsum(stamped) - stamped])
