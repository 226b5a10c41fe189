"""From one instrument's values in each window to means and their intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from depthstore.feature_store.event_study.blocks import blocks_of
from depthstore.intervals import block_interval


class Sample(NamedTuple):
    """Values by [row, offset], and the weight of each. One that is missing is zero, with no weight."""

    values: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> "Sample":
        return cls(np.where(weights > 0, values, 0), weights.astype(float))

    def pooled(self, parts: Sequence[np.ndarray]) -> "Sample":
        """With a column for each group of offsets."""
        totals, weights = (
            np.column_stack([each[:, part].sum(axis=1) for part in parts])
            for each in (self.values * self.weights, self.weights)
        )
        return Sample(_divided(totals, weights), weights)


class EventMeans:
    """`owners` gives each control's event, as a place in `times`."""

    def __init__(
        self, times: np.ndarray, owners: np.ndarray, controls: np.ndarray, offsets: np.ndarray, level: float
    ) -> None:
        self._owners, self._level = owners, level
        own, reach = np.arange(len(times)), (int(offsets[0]), int(offsets[-1]))
        self._blocks = {
            "event": blocks_of(times, own, times, reach),
            "control": blocks_of(controls, np.arange(len(controls)), controls, reach),
            "difference": blocks_of(times, np.append(own, owners), np.append(times, controls), reach),
        }

    def samples(self, events: np.ndarray, controls: np.ndarray) -> dict[str, Sample]:
        """From values by [window, offset]. Each event weighs the same, and so do its controls together."""
        known, totals, counts = ~np.isnan(controls), np.zeros_like(events), np.zeros_like(events)
        np.add.at(totals, self._owners, np.where(known, controls, 0))
        np.add.at(counts, self._owners, known)
        # All three are of the same events, so that the difference is that of the other two.
        paired = ~np.isnan(events) & (counts > 0)
        return {
            "event": Sample.of(events, paired if len(controls) else ~np.isnan(events)),
            "control": Sample.of(controls, known * _divided(paired, counts)[self._owners]),
            "difference": Sample.of(events - _divided(totals, counts), paired),
        }

    def means(self, samples: dict[str, Sample]) -> pl.DataFrame:
        """A row for each of the samples' columns."""
        columns: dict[str, np.ndarray] = {}
        for kind, (values, weights) in samples.items():
            found = [self._mean(*each, self._blocks[kind]) for each in zip(values.T, weights.T, strict=True)]
            columns |= zip((kind, f"{kind}_low", f"{kind}_high"), np.array(found, float).T, strict=True)
        events = np.count_nonzero(samples["event"].weights, axis=0)
        return pl.DataFrame(columns | {"events": events}, nan_to_null=True)

    def _mean(self, values: np.ndarray, weights: np.ndarray, blocks: np.ndarray) -> tuple[float | None, ...]:
        if not (known := weights > 0).any():
            return None, None, None
        interval = block_interval(values[known], blocks[known], self._level, counts=weights[known])
        return values @ weights / weights.sum(), *interval


def _divided(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.divide(totals, counts, out=np.zeros(totals.shape), where=counts > 0)
