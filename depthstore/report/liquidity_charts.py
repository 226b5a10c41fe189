"""The charts of the liquidity study. Each takes the rows of one venue."""

from math import ceil
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from depthstore.features.events.settings import HORIZONS
from depthstore.models.liquidity.scores import ALL, FLOW_CELL, HEADLINE
from depthstore.models.liquidity.state import DESCRIPTORS, STATES
from depthstore.report.blocks import BLUE, GREY, ORANGE, RED, Chart

CURVES = HEADLINE[:3]
"""The steps that get a line in a chart."""
_PANELS = {"events": (BLUE, "event windows"), ALL: (ORANGE, "full panel")}
_CALIBRATION_BINS = 10
_VERDICTS = {"robust": ("full", BLUE), "only admitted": ("left", "#9dc3e6"), "neither": ("none", "#c4cad0")}
"""How a marker is filled, and the colour of a bar."""


def ladder(scores: pl.DataFrame, level: str) -> Chart:
    cells = scores.filter(symbol=ALL, regime=ALL)
    steps = cells.select("model", "baseline").unique(maintain_order=True).rows()
    chart = Chart(
        f"Each model's held-out joint gain over its baseline, symbols pooled, with its {level} interval."
    )
    with chart.drawing(0.9 + 0.27 * len(steps)) as figure:
        for axes, horizon in zip(figure.subplots(1, 2, sharex=True, sharey=True), HORIZONS, strict=True):
            for cell in cells.filter(horizon=horizon).iter_rows(named=True):
                colour = _PANELS[cell["panel"]][0]
                offset = 0.18 if cell["panel"] == ALL else -0.18
                row = steps.index((cell["model"], cell["baseline"])) + offset
                axes.plot([cell["ci_low"], cell["ci_high"]], [row, row], color=colour)
                axes.plot(cell["null_p95"], row, "|", color=RED, markersize=7)
                axes.plot(cell["joint_gain"], row, **_marker(colour, _verdict(cell)))
            for row in range(0, len(steps), 2):
                axes.axhspan(row - 0.5, row + 0.5, color="#f2f4f6", zorder=0)
            axes.locator_params(axis="x", nbins=6)
            axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)
            axes.set(title=f"{horizon} horizon", xlabel="joint gain", ylim=(len(steps) - 0.5, -0.5))
            axes.set_yticks(range(len(steps)), [f"{model} over {baseline}" for model, baseline in steps])
        keys = [
            Line2D([], [], color=colour, marker="o", ms=5, label=name) for colour, name in _PANELS.values()
        ]
        keys += [Line2D([], [], label=verdict, **_marker(GREY, verdict)) for verdict in _VERDICTS]
        keys.append(Line2D([], [], color=RED, marker="|", linestyle="", label="null's 95th percentile"))
        figure.legend(handles=keys, loc="outside upper right", ncols=len(keys))
    return chart


def transitions(counts: pl.DataFrame) -> Chart:
    chart = Chart(
        "Held-out transitions on the full panel: the share of each earlier state that became each later one."
    )
    symbols = counts["symbol"].unique().sort()
    with chart.drawing(2.3 * ceil(len(symbols) / 2)) as figure:
        for axes, (symbol, horizon) in _panels(figure, symbols):
            rows = counts.filter(symbol=symbol, horizon=horizon).select(
                "pre_state", "post_state", "test_count"
            )
            matrix = np.zeros((3, 3))
            for before, after, count in rows.iter_rows():
                matrix[STATES.index(before), STATES.index(after)] += count
            totals = matrix.sum(axis=1)
            shares = matrix / np.maximum(totals, 1)[:, None]
            axes.pcolormesh(range(3), range(3), shares, cmap="Blues", vmin=0, vmax=0.9, edgecolors="white")
            for (i, j), share in np.ndenumerate(shares):
                text = f"{share:.2f}" if totals[i] else "\N{EN DASH}"
                axes.text(j, i, text, ha="center", va="center", color="white" if share > 0.55 else "black")
            axes.set_xticks(range(3), STATES)
            axes.set_yticks(range(3), STATES)
            axes.set(xlabel="after", ylim=(2.5, -0.5))
            axes.spines[:].set_visible(False)
            axes.tick_params(length=0)
        figure.supylabel("before", fontsize=9)
    return chart


def flow(scores: pl.DataFrame, level: str) -> Chart:
    cells = scores.filter(FLOW_CELL, panel=ALL)
    symbols = cells["symbol"].unique().sort()
    chart = Chart(
        f"The gain of tree_flow over tree by earlier state, on the full panel, with its {level} interval."
    )
    with chart.drawing(0.4 + 2.2 * ceil(len(symbols) / 2)) as figure:
        for axes, (symbol, horizon) in _panels(figure, symbols):
            for cell in cells.filter(symbol=symbol, horizon=horizon).iter_rows(named=True):
                x = STATES.index(cell["regime"])
                axes.bar(x, cell["joint_gain"], 0.6, color=_VERDICTS[_verdict(cell)][1])
                axes.plot([x, x], [cell["ci_low"], cell["ci_high"]], color="black", linewidth=1)
                axes.plot([x - 0.4, x + 0.4], [cell["null_p95"]] * 2, color=RED)
                axes.plot([x - 0.4, x + 0.4], [cell["null_p95_hour"]] * 2, ":", color=ORANGE)
            axes.axhline(0, color=GREY, linewidth=0.8)
            axes.set_xticks(range(3), STATES)
        figure.supylabel("joint gain", fontsize=9)
        keys = [
            *(Patch(color=colour, label=verdict) for verdict, (_, colour) in _VERDICTS.items()),
            Line2D([], [], color=RED, label="null's 95th percentile"),
            Line2D([], [], color=ORANGE, linestyle=":", label="with the UTC hour in its blocks"),
        ]
        figure.legend(handles=keys, loc="outside upper right", ncols=len(keys))
    return chart


def calibration(predictions: pl.DataFrame) -> Chart:
    chart = Chart(
        "Calibration on the full panel, by tenths of the predicted probability. On the diagonal it is right."
    )
    with chart.drawing(4.6) as figure:
        grid = figure.subplots(len(HORIZONS), len(STATES), sharex=True, sharey=True)
        for row, horizon in zip(grid, HORIZONS, strict=True):
            for axes, name in zip(row, STATES, strict=True):
                axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
                for model, _ in CURVES:
                    p = pl.col(f"p_{name}")
                    points = (
                        predictions.filter(horizon=horizon, model=model)
                        .group_by(tenth=(p.rank("min") - 1) * _CALIBRATION_BINS // pl.len())
                        .agg(p.mean(), seen=(pl.col("label") == name).mean())
                        .sort("tenth")
                    )
                    axes.plot(points[f"p_{name}"], points["seen"], "o-", ms=3, linewidth=1, label=model)
                axes.set(title=f"{name}, {horizon}", xlim=(0, 1), ylim=(0, 1))
        figure.supxlabel("predicted probability", fontsize=9)
        figure.supylabel("observed share", fontsize=9)
        _legend(figure)
    return chart


def fold_gains(fold_scores: pl.DataFrame) -> Chart:
    chart = Chart("Each fold's joint gain on the full panel, symbols pooled.")
    folds = fold_scores["fold"].unique().sort().to_list()
    with chart.drawing(2.6) as figure:
        for axes, horizon in zip(figure.subplots(1, 2, sharey=True), HORIZONS, strict=True):
            for model, baseline in CURVES:
                rows = fold_scores.filter(
                    symbol=ALL, panel=ALL, horizon=horizon, model=model, baseline=baseline
                )
                _by_fold(axes, folds, rows, "joint_gain", f"{model} over {baseline}")
            axes.axhline(0, color=GREY, linewidth=0.8)
            axes.set_title(f"{horizon} horizon")
        _legend(figure)
    return chart


def flag_shares(cuts: pl.DataFrame) -> Chart:
    chart = Chart(
        "The share of each test month's pre-windows that each descriptor flags as severe. A one-tick spread mostly "
        "tracks the price level, and ties at a cut can flag almost every window."
    )
    symbols, folds = cuts["symbol"].unique().sort(), cuts["fold"].unique().sort().to_list()
    rows = ceil(len(symbols) / 2)
    with chart.drawing(0.3 + 2.1 * rows) as figure:
        for place, symbol in enumerate(symbols, 1):
            axes = figure.add_subplot(rows, min(2, len(symbols)), place, title=symbol, ylim=(-0.02, 1.02))
            for name in DESCRIPTORS:
                own = cuts.filter(symbol=symbol, horizon="5m", descriptor=name)
                _by_fold(axes, folds, own, "test_share", name)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        _legend(figure)
    return chart


def _verdict(cell: dict[str, Any]) -> str:
    return "robust" if cell["robust"] else "only admitted" if cell["admitted"] else "neither"


def _marker(colour: str, verdict: str) -> dict[str, Any]:
    return {"marker": "o", "ms": 6, "linestyle": "", "color": colour, "fillstyle": _VERDICTS[verdict][0]}


def _panels(figure: Figure, symbols: pl.Series) -> list[tuple[Axes, tuple[str, str]]]:
    """A titled panel for each symbol and horizon, four to a row."""
    keys = [(symbol, horizon) for symbol in symbols for horizon in HORIZONS]
    grid = figure.subplots(ceil(len(keys) / 4), 4, sharey=True, squeeze=False).ravel()
    for spare in grid[len(keys) :]:
        spare.set_visible(False)
    for axes, key in zip(grid, keys, strict=False):
        axes.set_title(", ".join(key))
    return list(zip(grid, keys, strict=False))


def _by_fold(axes: Axes, folds: list[str], rows: pl.DataFrame, column: str, label: str) -> None:
    rows = rows.sort("fold")
    axes.plot(
        [folds.index(fold) for fold in rows["fold"]], rows[column].to_numpy(), "o-", ms=3, lw=1, label=label
    )
    step = ceil(len(folds) / 7)
    axes.set_xticks(range(0, len(folds), step), folds[::step])


def _legend(figure: Figure) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper right", ncols=len(labels))
