"""The charts of the direction study. Each takes rows of its scores or markouts."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from depthstore.features.smoothers import LAG, savgol_weights
from depthstore.models.direction.tables import WALK_FORWARD
from depthstore.report.blocks import BLUE, GREEN, GREY, ORANGE, RED, Chart

LEAKS = " (leaks)"
_COLOURS = (BLUE, ORANGE, GREEN, GREY, "#7a52a1", "#8c6239", "#222222")
"""Red is kept for the leak."""
_ACCURACY = ("accuracy", "ci_low", "ci_high")


def smoother_by_model(scores: pl.DataFrame, caption: str) -> Chart:
    chart, tests = Chart(caption), scores.partition_by("test_set")
    smoothers, models = (_values(scores, name) for name in ("smoother", "model"))
    with chart.drawing(3.2) as figure:
        panels = figure.subplots(1, len(tests), sharey=True, squeeze=False)[0]
        for axes, rows in zip(panels, tests, strict=True):
            for number, model in enumerate(models):
                own = rows.filter(model=model)
                places = np.array([smoothers.index(each) for each in own["smoother"]])
                _points(axes, places + _dodge(number, len(models)), own, _ACCURACY, model, _COLOURS[number])
            axes.axhline(rows["majority_rate"][0], color=GREY, linestyle=":", label="majority rate")
            axes.set_xticks(
                range(len(smoothers)), [each.replace(LEAKS, "\n(leaks)") for each in smoothers], size=8
            )
            for place, label in enumerate(axes.get_xticklabels()):
                if smoothers[place].endswith(LEAKS):
                    label.set_color(RED)
                    axes.axvspan(place - 0.5, place + 0.5, color=RED, alpha=0.08, linewidth=0)
            axes.set(title=f"{rows['test_set'][0]}: {rows['n'][0]:,} rows", xlim=(-0.5, len(smoothers) - 0.5))
        panels[0].set_ylabel("accuracy")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=8)
    return chart


def by_day(days: pl.DataFrame, caption: str) -> Chart:
    chart, models = Chart(caption), _values(days, "model")
    panels = {"balanced_accuracy": "balanced accuracy", "edge_bps": "edge, bp"}
    with chart.drawing(3.0) as figure:
        for axes, (name, title) in zip(figure.subplots(1, 2), panels.items(), strict=True):
            for (model, test_set), rows in days.partition_by("model", "test_set", as_dict=True).items():
                style, colour = ".-" if test_set == WALK_FORWARD else ".:", _COLOURS[models.index(model)]
                axes.plot(rows["day"].dt.day(), rows[name], style, color=colour, label=f"{model}, {test_set}")
            axes.set(xlabel="day of the month", ylabel=title)
            axes.locator_params(axis="x", integer=True)
        axes.axhline(0, color=GREY, linewidth=0.6)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return chart


def leak(scores: pl.DataFrame, caption: str) -> Chart:
    chart, horizons = Chart(caption), _values(scores, "horizon_ms")
    with chart.drawing(3.2) as figure:
        window, accuracy = figure.subplots(1, 2)
        offsets = np.arange(-LAG, LAG + 1) * 100
        window.axvspan(0, 1_050, color=RED, alpha=0.08, linewidth=0)
        window.axhline(0, color=GREY, linewidth=0.6)
        window.plot(offsets - LAG * 100, savgol_weights(0), ".-", color=GREEN)
        window.plot(offsets, savgol_weights(0), ".-", color=RED)
        window.text(-LAG * 100, 0.114, "lagged", color=GREEN, ha="center")
        window.text(0, 0.114, "centred" + LEAKS, color=RED, ha="center")
        window.text(400, -0.05, "the future", color=RED, ha="center")
        window.set(xlabel="ms from the prediction", ylabel="weight", ylim=(-0.07, 0.13))
        groups = scores.partition_by("smoother")
        for number, rows in enumerate(groups):
            places = np.array([horizons.index(each) for each in rows["horizon_ms"]])
            colour = RED if rows["leaky"][0] else _COLOURS[number]
            _points(
                accuracy, places + _dodge(number, len(groups)), rows, _ACCURACY, rows["smoother"][0], colour
            )
        accuracy.set_xticks(range(len(horizons)), [f"{each} ms" for each in horizons])
        accuracy.set_ylabel("accuracy")
        figure.legend(loc="outside lower right", ncols=5)
    return chart


def depth_against_completeness(scores: pl.DataFrame, caption: str) -> Chart:
    chart, depths, models = Chart(caption), _values(scores, "depth"), _values(scores, "model")
    with chart.drawing(3.0) as figure:
        accuracy, support = figure.subplots(1, 2, width_ratios=[3, 2])
        for shift, (sample, face) in enumerate([("all", None), ("complete", "white")]):
            for number, model in enumerate(models):
                rows = scores.filter(model=model, sample=sample)
                places = np.array([depths.index(each) for each in rows["depth"]])
                dodged = places + _dodge(2 * number + shift, 2 * len(models))
                _points(accuracy, dodged, rows, _ACCURACY, f"{model}, {sample}", _COLOURS[number], face)
            bars = support.bar(
                places + 0.4 * shift - 0.2, rows["n"], 0.36, color=face or GREY, edgecolor=GREY
            )
            support.bar_label(bars, [f"{sample}\n{n:,}" for n in rows["n"]], size=7)
        for axes, name in ((accuracy, "accuracy"), (support, "rows scored")):
            axes.set_xticks(range(len(depths)), [f"{each} levels" for each in depths])
            axes.set_ylabel(name)
        support.margins(y=0.2)
        figure.legend(loc="outside lower left", ncols=4)
    return chart


def markouts(deciles: pl.DataFrame, caption: str) -> Chart:
    chart, models = Chart(caption), deciles.partition_by("model")
    gross = ("markout_gross_bps", "markout_gross_bps_low", "markout_gross_bps_high")
    nets = {"markout_net_spread_bps": "net of the spread", "markout_net_bps": "net of the spread and fees"}
    with chart.drawing(2.9) as figure:
        panels = figure.subplots(1, 3, sharex=True)
        for number, rows in enumerate(models):
            places = rows["decile"].to_numpy() + _dodge(number, len(models))
            _points(panels[0], places, rows, gross, rows["model"][0], _COLOURS[number])
            for axes, name in zip(panels[1:], nets, strict=True):
                axes.plot(places, rows[name], "o", color=_COLOURS[number], markersize=4)
        for axes, title in zip(panels, ["gross", *nets.values()], strict=True):
            axes.axhline(0, color=GREY, linewidth=0.6)
            axes.set(title=title, xlabel="confidence decile", xticks=range(1, 11))
        panels[0].set_ylabel("mean markout, bp")
        figure.legend(loc="outside lower center", ncols=7)
    return chart


def _values(rows: pl.DataFrame, name: str) -> list:
    return rows[name].unique(maintain_order=True).to_list()


def _dodge(number: int, count: int) -> float:
    return 0.6 * ((number + 0.5) / count - 0.5)


def _points(
    axes: Axes,
    places: np.ndarray,
    rows: pl.DataFrame,
    columns: tuple[str, str, str],
    label: str,
    colour: str,
    face: str | None = None,
) -> None:
    value, low, high = (rows[name].to_numpy() for name in columns)
    axes.vlines(places, low, high, color=colour, linewidth=1.2)
    axes.plot(places, value, "o", color=colour, markerfacecolor=face or colour, markersize=4.5, label=label)
