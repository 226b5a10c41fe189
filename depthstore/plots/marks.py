"""Gaps, held-back days and releases, marked on a time axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from depthstore.charts import ORANGE, RED
from depthstore.market.lookup import micros
from depthstore.plots.heatmap import dates
from depthstore.plots.scene import Scene

_RELEASE = "#a06cd5"
_IMPORTANCE = {"high": 0, "medium": 1, "low": 2}
_FEW_RELEASES, _NAME_LETTERS = 50, 28
_NAME_SHARE = 0.22
"""The share of the time axis that a release's name may take."""


def cover_losses(axes: Axes, scene: Scene, on_top: bool) -> None:
    """With `on_top`, they hide the part of any column that reaches into them."""
    kinds = ((scene.gaps, "gap", RED, "#fbe3e0"), (scene.held_back, "held back", ORANGE, "#fdeeda"))
    for spans, label, edge, face in kinds:
        if not len(spans):
            continue
        starts, ends = dates(spans).T
        bars, place = list(zip(starts, ends - starts, strict=True)), axes.get_xaxis_transform()
        style: Any = {"transform": place, "zorder": 3 if on_top else 0}
        axes.broken_barh(
            bars, (0, 1), facecolor=face, hatch="///", hatchcolor=(edge, 0.35), label=label, **style
        )
        if on_top:
            # Its outline keeps a gap of a few milliseconds in sight on a whole day.
            axes.broken_barh(bars, (0, 0.025), color=edge, linewidth=1.2, **style)


def mark_releases(panels: Sequence[Axes], scene: Scene) -> None:
    """Each has a marker above the first panel. The most important get a name and a line, as far as names fit."""
    if scene.releases.is_empty():
        return
    rank = pl.col("importance").replace_strict(_IMPORTANCE, default=len(_IMPORTANCE))
    releases, top = scene.releases.sort(rank, maintain_order=True), panels[0]
    times, (start, end) = dates(micros(releases["release_at"].to_arrow())), dates(scene.edges[[0, -1]])
    place = top.get_xaxis_transform()
    top.plot(
        times,
        np.ones(len(times)),
        "v",
        color=_RELEASE,
        ms=6 if len(times) <= _FEW_RELEASES else 2.5,
        transform=place,
        clip_on=False,
        zorder=5,
        label="release",
    )
    taken: list[float] = []
    for time, (country, name) in zip(times, releases.select("country", "name").iter_rows(), strict=True):
        middle = np.clip((time - start) / (end - start), _NAME_SHARE / 2, 1 - _NAME_SHARE / 2)
        if all(abs(middle - other) >= _NAME_SHARE for other in taken):
            taken.append(middle)
            text = f"{country or ''} {name}".strip()
            text = (
                text if len(text) <= _NAME_LETTERS else f"{text[: _NAME_LETTERS - 1]}\N{HORIZONTAL ELLIPSIS}"
            )
            top.annotate(
                text,
                (middle, 1),
                (0, 5),
                "axes fraction",
                "offset points",
                ha="center",
                size=8,
                color=_RELEASE,
            )
            for axes in panels:
                axes.axvline(time, color=_RELEASE, linewidth=0.9, linestyle="--", zorder=4)
