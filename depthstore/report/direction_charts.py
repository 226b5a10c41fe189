"""The charts of the direction study. Each takes rows of its scores or markouts."""

import textwrap

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from depthstore.charts import BLUE, GREEN, GREY, ORANGE, RED
from depthstore.features.smoothers import LAG, savgol_weights
from depthstore.models.direction.tables import WALK_FORWARD
from depthstore.report.blocks import Chart
from depthstore.report.words import sentence_case, word

_COLOURS = (BLUE, ORANGE, GREEN, GREY, "#7a52a1", "#8c6239", "#222222")
"""Red is kept for the leak."""
_ACCURACY = ("accuracy", "ci_low", "ci_high")


def smoother_by_model(scores: pl.DataFrame, caption: str) -> Chart:
    chart, tests = Chart(caption), scores.partition_by("test_set")
    smoothers, models = (_values(scores, name) for name in ("smoother", "model"))
    names = [textwrap.fill(word("smoother", each), 9) for each in smoothers]
    for sheet in chart.sheets():
        for axes, rows in zip(sheet.panels(len(tests), 3, sharey=True), tests, strict=True):
            for number, model in enumerate(models):
                own, colour = rows.filter(model=model), _COLOURS[number]
                places = np.array([smoothers.index(each) for each in own["smoother"]])
                _points(
                    axes, places + _dodge(number, len(models)), own, _ACCURACY, word("model", model), colour
                )
            axes.axhline(rows["majority_rate"][0], color=GREY, linestyle=":", label="base rate")
            axes.set_xticks(range(len(smoothers)), names, size=8.5)
            for place in map(smoothers.index, _values(scores.filter("leaky"), "smoother")):
                axes.get_xticklabels()[place].set_color(RED)
                axes.axvspan(place - 0.5, place + 0.5, color=RED, alpha=0.08, linewidth=0)
            test = sentence_case(word("test_set", rows["test_set"][0]))
            axes.set(title=f"{test}: {rows['n'][0]:,} rows", xlim=(-0.5, len(smoothers) - 0.5))
            _accuracy_axis(axes)
        sheet.legend()
    return chart


def by_day(days: pl.DataFrame, caption: str) -> Chart:
    chart, models = Chart(caption), _values(days, "model")
    panels = {"balanced_accuracy": "balanced accuracy", "edge_bps": "edge, bp"}
    for sheet in chart.sheets():
        for axes, (name, title) in zip(sheet.panels(2, 2.6), panels.items(), strict=True):
            for (model, test_set), rows in days.partition_by("model", "test_set", as_dict=True).items():
                style, colour = ".-" if test_set == WALK_FORWARD else ".:", _COLOURS[models.index(model)]
                label = f"{word('model', str(model))}, {word('test_set', str(test_set))}"
                axes.plot(rows["day"].dt.day(), rows[name], style, color=colour, label=label)
            axes.set(xlabel="day of the month", ylabel=title)
            axes.locator_params(axis="x", integer=True)
        axes.axhline(0, color=GREY, linewidth=0.6)
        sheet.legend()
    return chart


def leak(scores: pl.DataFrame, caption: str) -> Chart:
    chart, horizons, groups = Chart(caption), _values(scores, "horizon_ms"), scores.partition_by("smoother")
    offsets = np.arange(-LAG, LAG + 1) * 100
    for sheet in chart.sheets():
        window, accuracy = sheet.panels(2, 2.7)
        window.axvspan(0, 1_050, color=RED, alpha=0.08, linewidth=0)
        window.axhline(0, color=GREY, linewidth=0.6)
        window.plot(offsets - LAG * 100, savgol_weights(0), ".-", color=GREEN)
        window.plot(offsets, savgol_weights(0), ".-", color=RED)
        window.text(-LAG * 100, 0.114, "lagged", color=GREEN, ha="center")
        window.text(0, 0.114, "centred (leaks)", color=RED, ha="center")
        window.text(450, -0.065, "the future", color=RED, ha="center")
        window.set(xlabel="ms from the prediction", ylabel="weight", ylim=(-0.075, 0.13))
        window.locator_params(nbins=4)
        for number, rows in enumerate(groups):
            places = np.array([horizons.index(each) for each in rows["horizon_ms"]])
            colour, label = (
                RED if rows["leaky"][0] else _COLOURS[number],
                word("smoother", rows["smoother"][0]),
            )
            _points(accuracy, places + _dodge(number, len(groups)), rows, _ACCURACY, label, colour)
        accuracy.set_xticks(range(len(horizons)), [f"{each} ms" for each in horizons])
        _accuracy_axis(accuracy)
        sheet.legend()
    return chart


def depth_against_completeness(scores: pl.DataFrame, caption: str) -> Chart:
    chart, depths, models = Chart(caption), _values(scores, "depth"), _values(scores, "model")
    for sheet in chart.sheets():
        accuracy, support = sheet.panels(2, 2.5)
        for shift, (sample, face) in enumerate([("all", None), ("complete", "white")]):
            for number, model in enumerate(models):
                rows = scores.filter(model=model, sample=sample)
                places = np.array([depths.index(each) for each in rows["depth"]])
                dodged = places + _dodge(2 * number + shift, 2 * len(models))
                label = f"{word('model', model)}, {word('sample', sample)}"
                _points(accuracy, dodged, rows, _ACCURACY, label, _COLOURS[number], face)
            support.bar(places + 0.4 * shift - 0.2, rows["n"], 0.36, color=face or GREY, edgecolor=GREY)
        for axes in (accuracy, support):
            axes.set_xticks(range(len(depths)), [f"{each} levels" for each in depths])
        _accuracy_axis(accuracy)
        support.set(ylabel="rows scored", title="All rows (filled), and complete books")
        sheet.legend()
    return chart


def markouts(deciles: pl.DataFrame, caption: str) -> Chart:
    chart, models = Chart(caption), deciles.partition_by("model")
    gross = ("markout_gross_bps", "markout_gross_bps_low", "markout_gross_bps_high")
    nets = {"markout_net_spread_bps": "After the spread", "markout_net_bps": "After the spread and fees"}
    for sheet in chart.sheets():
        panels = sheet.panels(3, 2.4)
        for number, rows in enumerate(models):
            places = rows["decile"].to_numpy() + _dodge(number, len(models))
            _points(panels[0], places, rows, gross, word("model", rows["model"][0]), _COLOURS[number])
            for axes, name in zip(panels[1:], nets, strict=True):
                axes.plot(places, rows[name], "o", color=_COLOURS[number], markersize=4)
        for axes, title in zip(panels, ["Before costs", *nets.values()], strict=True):
            axes.axhline(0, color=GREY, linewidth=0.6)
            axes.set(title=title, xlabel="confidence decile", ylabel="bp a trade", xticks=range(1, 11))
        sheet.legend()
    return chart


def _accuracy_axis(axes: Axes) -> None:
    axes.set_ylabel("accuracy")
    axes.yaxis.set_major_formatter(PercentFormatter(1))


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
