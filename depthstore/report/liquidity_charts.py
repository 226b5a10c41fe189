"""The charts of the liquidity study. Each takes the rows of one venue."""

from math import ceil
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from depthstore.charts import BLUE, GREY, ORANGE, RED
from depthstore.features.events.settings import HORIZONS
from depthstore.models.liquidity.scores import ALL, FLOW_CELL, HEADLINE
from depthstore.models.liquidity.state import DESCRIPTORS, STATES
from depthstore.report.blocks import Chart, Sheet
from depthstore.report.words import step, word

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
    for sheet in chart.sheets():
        names = [step(*each).replace(" over ", "\nover " if sheet.narrow else " over ") for each in steps]
        height = 0.7 + (0.34 if sheet.narrow else 0.27) * len(steps)
        for axes, horizon in zip(sheet.panels(2, height, sharex=True, sharey=True), HORIZONS, strict=True):
            for cell in cells.filter(horizon=horizon).iter_rows(named=True):
                colour = _PANELS[cell["panel"]][0]
                offset = 0.18 if cell["panel"] == ALL else -0.18
                row = steps.index((cell["model"], cell["baseline"])) + offset
                axes.plot([cell["ci_low"], cell["ci_high"]], [row, row], color=colour)
                axes.plot(cell["null_p95"], row, "|", color=RED, markersize=7)
                axes.plot(cell["joint_gain"], row, **_marker(colour, _verdict(cell)))
            for row in range(0, len(steps), 2):
                axes.axhspan(row - 0.5, row + 0.5, color="#f2f4f6", zorder=0)
            axes.locator_params(axis="x", nbins=3 if sheet.narrow else 6)
            axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)
            axes.set(title=f"{horizon} horizon", xlabel="gain", ylim=(len(steps) - 0.5, -0.5))
            axes.set_yticks(range(len(steps)), names)
            axes.tick_params(labelbottom=True)
        keys = [
            Line2D([], [], color=colour, marker="o", ms=5, label=name) for colour, name in _PANELS.values()
        ]
        keys += [Line2D([], [], label=verdict, **_marker(GREY, verdict)) for verdict in _VERDICTS]
        keys.append(Line2D([], [], color=RED, marker="|", linestyle="", label="luck's 95th percentile"))
        sheet.legend(keys)
    return chart


def transitions(counts: pl.DataFrame) -> Chart:
    chart = Chart(
        "Held-out transitions on the full panel: the share of each earlier state that became each later one."
    )
    symbols = counts["symbol"].unique().sort()
    for sheet in chart.sheets():
        for axes, (symbol, horizon) in _panels(sheet, symbols):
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
            axes.set_yticks(range(3), STATES)
            axes.set(xlabel="after", ylim=(2.5, -0.5))
            axes.spines[:].set_visible(False)
            axes.tick_params(length=0)
        sheet.figure.supylabel("before", fontsize=9)
    return chart


def flow(scores: pl.DataFrame, level: str) -> Chart:
    cells = scores.filter(FLOW_CELL, panel=ALL)
    symbols = cells["symbol"].unique().sort()
    chart = Chart(
        f"What trades add to the book, by earlier state, on the full panel, with its {level} interval."
    )
    for sheet in chart.sheets():
        for axes, (symbol, horizon) in _panels(sheet, symbols):
            for cell in cells.filter(symbol=symbol, horizon=horizon).iter_rows(named=True):
                x = STATES.index(cell["regime"])
                axes.bar(x, cell["joint_gain"], 0.6, color=_VERDICTS[_verdict(cell)][1])
                axes.plot([x, x], [cell["ci_low"], cell["ci_high"]], color="black", linewidth=1)
                axes.plot([x - 0.4, x + 0.4], [cell["null_p95"]] * 2, color=RED)
                axes.plot([x - 0.4, x + 0.4], [cell["null_p95_hour"]] * 2, ":", color=ORANGE)
            axes.axhline(0, color=GREY, linewidth=0.8)
        sheet.figure.supylabel("gain", fontsize=9)
        keys = [
            *(Patch(color=colour, label=verdict) for verdict, (_, colour) in _VERDICTS.items()),
            Line2D([], [], color=RED, label="luck's 95th percentile"),
            Line2D([], [], color=ORANGE, linestyle=":", label="the same, within each hour"),
        ]
        sheet.legend(keys)
    return chart


def calibration(predictions: pl.DataFrame) -> Chart:
    chart = Chart(
        "Calibration on the full panel, by tenths of the predicted probability. On the diagonal it is right."
    )
    for sheet in chart.sheets():
        keys = [(each, name) for each in HORIZONS for name in STATES]
        keys.sort(key=lambda key: STATES.index(key[1]) if sheet.narrow else 0)
        panels = sheet.panels(len(keys), 2, len(STATES), len(HORIZONS), sharex=True, sharey=True)
        for axes, (horizon, name) in zip(panels, keys, strict=True):
            axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
            for model, _ in CURVES:
                p = pl.col(f"p_{name}")
                points = (
                    predictions.filter(horizon=horizon, model=model)
                    .group_by(tenth=(p.rank("min") - 1) * _CALIBRATION_BINS // pl.len())
                    .agg(p.mean(), seen=(pl.col("label") == name).mean())
                    .sort("tenth")
                )
                axes.plot(
                    points[f"p_{name}"], points["seen"], "o-", ms=3, linewidth=1, label=word("model", model)
                )
            axes.set(title=f"{name}, {horizon}", xlim=(0, 1), ylim=(0, 1), xlabel="predicted chance")
            axes.label_outer()
        sheet.figure.supylabel("observed share", fontsize=9)
        sheet.legend()
    return chart


def fold_gains(fold_scores: pl.DataFrame) -> Chart:
    chart = Chart("Each fold's joint gain on the full panel, symbols pooled.")
    folds = fold_scores["fold"].unique().sort().to_list()
    for sheet in chart.sheets():
        for axes, horizon in zip(sheet.panels(2, 2.3, sharey=True), HORIZONS, strict=True):
            for model, baseline in CURVES:
                rows = fold_scores.filter(
                    symbol=ALL, panel=ALL, horizon=horizon, model=model, baseline=baseline
                )
                _by_fold(axes, folds, rows, "joint_gain", step(model, baseline))
            axes.axhline(0, color=GREY, linewidth=0.8)
            axes.set_title(f"{horizon} horizon")
        sheet.legend()
    return chart


def flag_shares(cuts: pl.DataFrame) -> Chart:
    chart = Chart(
        "The share of each test month's pre-windows that each descriptor flags as severe. A one-tick spread mostly "
        "tracks the price level, and ties at a cut can flag almost every window."
    )
    symbols, folds = cuts["symbol"].unique().sort(), cuts["fold"].unique().sort().to_list()
    for sheet in chart.sheets():
        for axes, symbol in zip(sheet.panels(len(symbols), 2.1, across=2), symbols, strict=True):
            axes.set(title=symbol, ylim=(-0.02, 1.02))
            for name in DESCRIPTORS:
                own = cuts.filter(symbol=symbol, horizon="5m", descriptor=name)
                _by_fold(axes, folds, own, "test_share", name)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        sheet.legend()
    return chart


def _verdict(cell: dict[str, Any]) -> str:
    return "robust" if cell["robust"] else "only admitted" if cell["admitted"] else "neither"


def _marker(colour: str, verdict: str) -> dict[str, Any]:
    return {"marker": "o", "ms": 6, "linestyle": "", "color": colour, "fillstyle": _VERDICTS[verdict][0]}


def _panels(sheet: Sheet, symbols: pl.Series) -> list[tuple[Axes, tuple[str, str]]]:
    """A titled panel for each symbol and horizon, with the states along it."""
    keys = [(symbol, horizon) for symbol in symbols for horizon in HORIZONS]
    panels = sheet.panels(len(keys), 2.2, narrow_across=len(HORIZONS), sharey=True)
    for axes, key in zip(panels, keys, strict=True):
        axes.set_title(("\n" if sheet.narrow else ", ").join(key))
        axes.set_xticks(range(len(STATES)), STATES, rotation=30 * sheet.narrow)
    return list(zip(panels, keys, strict=True))


def _by_fold(axes: Axes, folds: list[str], rows: pl.DataFrame, column: str, label: str) -> None:
    rows = rows.sort("fold")
    axes.plot(
        [folds.index(fold) for fold in rows["fold"]], rows[column].to_numpy(), "o-", ms=3, lw=1, label=label
    )
    every = ceil(len(folds) / 4)
    axes.set_xticks(range(0, len(folds), every), folds[::every])
