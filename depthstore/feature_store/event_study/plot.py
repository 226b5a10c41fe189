"""The picture of an event study."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from depthstore.charts import BLUE, GREY, ORANGE, check_file_name, drawing, save
from depthstore.errors import DepthstoreError
from depthstore.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND

if TYPE_CHECKING:
    from depthstore.feature_store.event_study.study import EventStudy

_MOST_ROWS = 60
_UNITS = {"days": DAY, "hours": HOUR, "minutes": MINUTE, "seconds": SECOND, "milliseconds": MILLISECOND}
_COLOURS = {"event": BLUE, "control": GREY, "difference": ORANGE}


def plot(study: EventStudy, path: str | os.PathLike[str] | None) -> Figure:
    check_file_name(path)
    curves = study.frame.partition_by("venue", "symbol", "feature", as_dict=True)
    if len(curves) > _MOST_ROWS:
        raise DepthstoreError(
            f"A plot has at most {_MOST_ROWS} rows, and this would have {len(curves)}. Study fewer features or "
            "instruments."
        )
    furthest = np.abs(study.frame["offset"].to_physical().to_numpy()).max()
    unit = next((name for name, size in _UNITS.items() if furthest >= 3 * size), "milliseconds")
    with drawing(0.6 + 2.4 * len(curves)) as figure:
        grid = figure.subplots(len(curves), 2, sharex=True, squeeze=False)
        for (left, right), ((venue, symbol, feature), rows) in zip(grid, curves.items(), strict=True):
            offsets = rows["offset"].to_physical().to_numpy() / _UNITS[unit]
            _draw(left, offsets, rows, "control", "event")
            _draw(right, offsets, rows, "difference")
            right.axhline(0, color="black", linewidth=0.6)
            left.set_title(f"{feature}, {venue} {symbol}", loc="left")
            right.set_title(f"Event less control, {rows['events'].to_numpy().max():,} events", loc="left")
        grid[0, 0].legend()
        figure.supxlabel(
            f"{unit.capitalize()} from the event. Bands are {study.level * 100:g}% intervals at each offset."
            + " Synthetic data." * study.synthetic,
            size="medium",
        )
    return save(figure, path)


def _draw(axes: Axes, offsets: np.ndarray, rows: pl.DataFrame, *kinds: str) -> None:
    for kind in kinds:
        mean, low, high = (rows[kind + end].to_numpy() for end in ("", "_low", "_high"))
        marker = "o" if len(offsets) == 1 else None
        axes.plot(offsets, mean, color=_COLOURS[kind], linewidth=1.2, label=kind, marker=marker)
        axes.fill_between(offsets, low, high, color=_COLOURS[kind], alpha=0.2, linewidth=0)
    if offsets[0] <= 0 <= offsets[-1]:
        axes.axvline(0, color="black", linewidth=0.6, linestyle=":")
