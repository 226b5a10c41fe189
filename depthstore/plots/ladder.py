"""The book at one instant: a bar for each level, with asks above bids."""

import numpy as np
from matplotlib.axes import Axes

from depthstore.charts import GREEN, RED
from depthstore.plots.heatmap import UNPROVEN, decimals, number_text
from depthstore.plots.scene import DrawnBooks

_MOST_LABELS = 25
"""On each side."""


def draw_ladder(axes: Axes, books: DrawnBooks) -> None:
    """Of the first book. The running total from the touch is shaded behind, on a scale of its own."""
    totals, ticks, prices = axes.twiny(), [], []
    deepest = int((~np.isnan(books.price[0])).sum(axis=0).max())
    every = -(-deepest // _MOST_LABELS)
    for side, (sign, colour, name) in enumerate([(-1, GREEN, "bids"), (1, RED, "asks")]):
        exists = ~np.isnan(books.price[0, :, side])
        price, size, unproven = (each[0, exists, side] for each in (books.price, books.size, books.unproven))
        rows = sign * (np.arange(len(price)) + 0.5 + every / 2)
        for chosen, face, label in ((~unproven, colour, name), (unproven, UNPROVEN, "unproven")):
            if chosen.any():
                bars = axes.barh(rows[chosen], size[chosen], 0.8, color=face, label=label)
                if every == 1:
                    axes.bar_label(bars, list(map(number_text, size[chosen])), padding=3, size=7.5)
        edges = np.column_stack([rows - sign / 2, rows + sign / 2])[~unproven].ravel()
        totals.fill_betweenx(edges, size[~unproven].cumsum().repeat(2), color=colour, alpha=0.13, linewidth=0)
        ticks += [*rows[::every]]
        prices += [*price[::every]]
    places = decimals(prices)
    axes.set_yticks(ticks, [f"{each:,.{places}f}" for each in prices], size=8)
    axes.tick_params(axis="y", length=0)
    axes.margins(x=0.18, y=0.01)
    axes.set_xlabel("Size at each level (bars)")
    totals.set_xlabel("Total from the touch (shaded)")
    totals.set_xlim(left=0)
    totals.spines["top"].set_visible(True)
    for each in (axes, totals):
        each.locator_params(axis="x", nbins=5)
