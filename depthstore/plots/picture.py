"""`FeatureStore.plot` and `depthstore plot`: check what is asked for, read it, and lay out the panels."""

import os
from collections.abc import Sequence
from datetime import datetime
from numbers import Integral

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from depthstore.book.absence import why_no_book
from depthstore.charts import BLUE, check_file_name, drawing, save, time_axis
from depthstore.errors import DepthstoreError
from depthstore.feature_store.read.features import FeatureReader, age_limit
from depthstore.feature_store.read.numeric import numeric_columns
from depthstore.features.view import Duration
from depthstore.lake import Day
from depthstore.market.schemas import is_synthetic
from depthstore.market.timeline import in_gap
from depthstore.plots.heatmap import (
    NO_BOOK,
    TRADES,
    UNPROVEN,
    dates,
    draw_depth,
    draw_price,
    draw_scale,
    draw_steps,
    number_text,
    travels_far,
)
from depthstore.plots.ladder import draw_ladder
from depthstore.plots.marks import cover_losses, mark_releases
from depthstore.plots.scene import DrawnBooks, Scene, Subject, extent, is_held_back, read_books, read_scene
from depthstore.times import DAY, day_of, from_micros, instant, to_micros

COLUMNS = 1_100
"""About one for each pixel."""
HEATMAP_DEPTH, LADDER_DEPTH, MOST_LEVELS = 500, 20, 2_000
MOST_FEATURES = 40
_BESIDE_DEPTH = 15
_INK = "#1d2329"
Time = datetime | str


def plot(
    reader: FeatureReader,
    venue: str,
    symbol: str,
    start: Time | None,
    end: Time | None,
    at: Time | None,
    features: Sequence[str],
    depth: int | None,
    centred: bool | None,
    max_age: Duration | None,
    path: str | os.PathLike[str] | None,
) -> Figure:
    check_file_name(path)
    if depth is not None and (not isinstance(depth, Integral) or not 1 <= depth <= MOST_LEVELS):
        raise DepthstoreError(f"depth must be a whole number from 1 to {MOST_LEVELS:,}; got {depth!r}.")
    lake, moment = reader.lake, _micros(at, "at")
    subject = Subject(lake, venue, symbol, depth or HEATMAP_DEPTH, age_limit(max_age))
    title = str(subject) + " (synthetic data)" * is_synthetic(lake)
    if moment is not None and start is None and end is None:
        if features:
            raise DepthstoreError("Features are drawn over time. Give a start or an end (--from, --to) too.")
        ladder = _book_at(subject._replace(depth=depth or LADDER_DEPTH), moment)
        with drawing(7.5, 6.5) as figure:
            _draw_instant(figure, ladder, f"{title}\n{_time_text(moment)} UTC")
        return save(figure, path)
    first, last = _span(subject, start, end)
    if moment is not None and not first <= moment < last:
        raise DepthstoreError(f"at must be from {_time_text(first)} to before {_time_text(last)}; got {at}.")
    columns = numeric_columns(reader, features) if features else []
    if len(columns) > MOST_FEATURES:
        raise DepthstoreError(f"A plot has at most {MOST_FEATURES} features; got {len(columns)}. Name fewer.")
    scene = read_scene(subject, first, last, COLUMNS)
    if not scene.books.found.any():
        raise DepthstoreError(_nothing_to_draw(subject, first, last))
    found = reader.at(scene.times, [(venue, symbol, np.arange(len(scene.times)))], columns, None, False)
    widths = [11] if moment is None else [11, 3.5]
    with drawing(5.8 + 1.1 * len(found), sum(widths)) as figure:
        left, *right = figure.subfigures(1, len(widths), False, width_ratios=widths)[0]
        panels = _draw_span(
            left, scene, found, travels_far(scene.books) if centred is None else centred, bool(depth)
        )
        left.suptitle(title, x=0.01, ha="left", weight="bold", size=12)
        panels[-1].set_xlabel(
            " to ".join(f"{from_micros(each):%Y-%m-%d %H:%M:%S}" for each in (first, last)) + " UTC"
        )
        if moment is not None:
            ladder = _book_at(subject._replace(depth=min(subject.depth, _BESIDE_DEPTH)), moment)
            _draw_instant(right[0], ladder, _time_text(moment))
            for axes in panels:
                axes.axvline(dates(np.array([moment]))[0], color="#e8b400", linewidth=1.2, zorder=4)
    return save(figure, path)


def _span(subject: Subject, start: Time | None, end: Time | None) -> tuple[int, int]:
    """An end that is left out is that of the books, within 24 hours of the other."""
    lake, days = subject.lake, subject.days
    first = _micros(start, "start (--from)")
    last = _micros(end, "end (--to)")
    if last is None:
        last = extent(lake, days)[1] if first is None else extent(lake, days, first, first + DAY)[1]
    if first is None:
        first = extent(lake, days, last - DAY, last)[0]
    if last <= first:
        raise DepthstoreError(
            f"The start (--from) must be before the end (--to), which is not included; got {start} and {end}. "
            "A date means its midnight, so one day runs to the next date."
        )
    return first, last


def _micros(time: Time | None, name: str) -> int | None:
    if time is None:
        return None
    if not 1970 <= (moment := instant(time, name)).year < 3000:
        raise DepthstoreError(f"{name} must be in a year from 1970 to 2999; got {time}.")
    return to_micros(moment)


def _book_at(subject: Subject, time: int) -> DrawnBooks:
    books = read_books(subject, np.array([time]))
    if not books.found[0]:
        reason = _why(subject, time)
        raise DepthstoreError(f"{subject} has no trustworthy book at {_time_text(time)}: {reason}")
    return books


def _nothing_to_draw(subject: Subject, first: int, last: int) -> str:
    """A short recording can lie between two columns of a long span."""
    start, end = extent(subject.lake, subject.days, first, last)
    span = f"{subject} has no book to draw from {_time_text(first)} to {_time_text(last)}."
    if end - start <= (last - first) / COLUMNS:
        return f"{span} Its books there are too brief to show. Draw {_time_text(start)} to {_time_text(end)}."
    return f"{span} At {_time_text((start + end) // 2)}, {_why(subject, (start + end) // 2)}"


def _why(subject: Subject, time: int) -> str:
    lake, venue, symbol, _, max_age = subject
    if is_held_back(lake, day := Day(venue, symbol, day_of(time))):
        return f"{day.date} is held back by a quality check. `depthstore check` says which."
    return why_no_book(lake, venue, symbol, int(time), max_age)


def _draw_instant(figure: Figure | SubFigure, books: DrawnBooks, title: str) -> None:
    draw_ladder(axes := figure.subplots(), books)
    bid, ask = books.price[0, 0]
    if bid < ask:
        title += f"\nmid {number_text((bid + ask) / 2)}, spread {number_text(float(f'{ask - bid:.6g}'))}"
    figure.suptitle(title, size=10)
    _legend(figure, [axes], [])


def _draw_span(
    figure: Figure | SubFigure, scene: Scene, features: Sequence[pl.Series], centred: bool, whole: bool
) -> list[Axes]:
    heights = [*([1.7, 3] if centred else [4.7]), *[1.1] * len(features)]
    panels = list(figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0])
    price, depth = panels[0], panels[centred]
    draw_scale(depth, *draw_depth(depth, scene, centred, whole))
    draw_price(price, scene, _INK if centred else "white")
    price.set_ylabel("Price")
    if centred:
        depth.set_ylabel("Distance from the mid")
    for axes, values in zip(panels[1 + centred :], features, strict=True):
        draw_steps(axes, scene, values.cast(pl.Float64).to_numpy(), BLUE)
        axes.set_title(values.name + " (null throughout)" * (not values.count()), loc="left", size=9, pad=3)
    for axes in panels:
        cover_losses(axes, scene, on_top=axes in (price, depth))
    mark_releases(panels, scene)
    time_axis(panels[-1], 12)
    panels[-1].set_xlim(*dates(scene.edges[[0, -1]]))
    keys: list[Artist] = [Line2D([], [], color=_INK, linewidth=0.9, label="mid")]
    for side in scene.trades["side"].unique().sort(nulls_last=True):
        keys.append(Line2D([], [], color=TRADES[side][0], marker="o", linestyle="", label=TRADES[side][1]))
    lost = in_gap(np.concatenate([scene.gaps, scene.held_back]), scene.times + 1, scene.times)
    if not (scene.books.found | lost).all():
        keys.append(Patch(color=NO_BOOK, label="no book"))
    if scene.books.unproven.any():
        keys.append(Patch(color=UNPROVEN, label="unproven levels"))
    _legend(figure, panels, keys)
    return panels


def _legend(figure: Figure | SubFigure, panels: Sequence[Axes], own: Sequence[Artist]) -> None:
    """`own` keys, and then each label of the panels once."""
    handles = [handle for axes in panels for handle in axes.get_legend_handles_labels()[0]]
    keys = {handle.get_label(): handle for handle in (*own, *handles)}
    figure.legend(handles=[*keys.values()], loc="outside lower center", ncols=len(keys))


def _time_text(time: int) -> str:
    return from_micros(time).strftime("%Y-%m-%d %H:%M:%S.%f").rstrip("0").rstrip(".")
