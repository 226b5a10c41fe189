"""From one instrument's values in each window to means and their intervals."""

import numpy as np
import polars as pl

from depthstore.feature_store.event_study.blocks import blocks_of
from depthstore.intervals import block_interval

KINDS = ("event", "control", "difference")


class Estimator:
    """`owners` gives each control's event, as a place in `times`."""

    def __init__(
        self, times: np.ndarray, owners: np.ndarray, controls: np.ndarray, offsets: np.ndarray, level: float
    ) -> None:
        self._owners, self._level = owners, level
        own, reach = np.arange(len(times)), (int(offsets[0]), int(offsets[-1]))
        self._blocks = {
            "event": blocks_of(times, own, times, reach),
            "control": blocks_of(times, owners, controls, reach),
            "difference": blocks_of(times, np.append(own, owners), np.append(times, controls), reach),
        }

    def paired(self, events: np.ndarray, controls: np.ndarray) -> np.ndarray:
        """From values by [window, offset], those by [kind, event, offset]. An event's controls are averaged."""
        known, totals, counts = ~np.isnan(controls), np.zeros_like(events), np.zeros_like(events)
        np.add.at(totals, self._owners, np.where(known, controls, 0))
        np.add.at(counts, self._owners, known)
        control = _divided(totals, counts)
        values = np.stack([events, control, events - control])
        if len(self._owners):
            # All three means are of the same events, so that the difference is that of the other two.
            values[:, np.isnan(values[2])] = np.nan
        return values

    def means(self, values: np.ndarray) -> pl.DataFrame:
        """A row for each offset of `paired` values."""
        columns: dict[str, np.ndarray] = {}
        for kind, by_event in zip(KINDS, values, strict=True):
            ends = np.array([self._interval(each, self._blocks[kind]) for each in by_event.T], float)
            columns |= {kind: mean(by_event, 0), f"{kind}_low": ends[:, 0], f"{kind}_high": ends[:, 1]}
        return pl.DataFrame(columns, nan_to_null=True).with_columns(
            events=np.count_nonzero(~np.isnan(values[0]), axis=0)
        )

    def _interval(self, values: np.ndarray, blocks: np.ndarray) -> tuple[float | None, float | None]:
        known = ~np.isnan(values)
        return block_interval(values[known], blocks[known], self._level)


def mean(values: np.ndarray, axis: int) -> np.ndarray:
    """Of those that are not NaN. `np.nanmean` warns where there are none."""
    return _divided(np.nansum(values, axis), np.count_nonzero(~np.isnan(values), axis))


def _divided(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.divide(totals, counts, out=np.full(totals.shape, np.nan), where=counts > 0)
