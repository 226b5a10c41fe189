"""Resting size by price and time, with the mid and the trades."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import LinearSegmentedColormap, PowerNorm, to_rgba
from matplotlib.dates import date2num
from matplotlib.ticker import FuncFormatter, MaxNLocator

from depthstore.charts import GREY
from depthstore.plots.scene import DrawnBooks, Scene

UNPROVEN, NO_BOOK = "#9a8f8a", "#454c5c"
_HEAT = LinearSegmentedColormap.from_list(
    "heat", ["#0a1020", "#12335f", "#1c66a6", "#4fb0d6", "#f7e08a", "#ff9a2e"]
)
_GREYS = LinearSegmentedColormap.from_list("greys", ["#453f3c", UNPROVEN, "#e2dbd7"])
TRADES = {"buy": ("#22c58b", "buys"), "sell": ("#f2495c", "sells"), None: (GREY, "side unknown")}
_MOST_BANDS, _MOST_CENTRED_BANDS = 300, 70
_MEDIAN_SHADE = 0.26
_NEAR_LEVELS = 30
_FAR_TRAVEL = 12
"""Once the mid's range is so many times the book's reach, the book is too thin a ribbon on a price axis."""


class Bands(NamedTuple):
    """Equal bands of price, each a whole number of ticks."""

    low: float
    height: float
    number: int


def dates(micros: np.ndarray) -> np.ndarray:
    return np.asarray(date2num(micros.astype("datetime64[us]")))


def number_text(value: float, _: object = None) -> str:
    """With no exponent, and none of the noise that arithmetic on floats leaves."""
    return f"{value:,.{decimals([value])}f}"


def decimals(values: Iterable[float]) -> int:
    """How many it takes to write them all."""
    texts = (np.format_float_positional(round(value, 13), 11, fractional=False, trim="-") for value in values)
    return max((len(text.partition(".")[2]) for text in texts), default=0)


def travels_far(books: DrawnBooks) -> bool:
    return bool(_travel(books) > _FAR_TRAVEL * _reach(books) > 0)


def draw_depth(axes: Axes, scene: Scene, centred: bool, whole: bool) -> tuple[PowerNorm, float]:
    """Return the colour scale and the height of a band. Unless `whole`, levels far from the mid are out of view."""
    books = scene.books
    price = books.price - books.mid[:, None, None] if centred else books.price
    bands = _bands(books, centred, whole)
    proven, unproven = (
        _sizes(np.where(chosen, price, np.nan), books.size, bands)
        for chosen in (~books.unproven, books.unproven)
    )
    sizes = proven + unproven
    scale = _scale(sizes[sizes > 0])
    shades = np.clip(scale(sizes), 0, 1)
    colours = np.where(unproven[..., None] > 0, _GREYS(shades), _HEAT(shades))
    colours[:, ~books.found] = to_rgba(NO_BOOK)
    start, end = dates(scene.edges[[0, -1]])
    extent = (start, end, bands.low, bands.low + bands.height * bands.number)
    axes.imshow(colours, origin="lower", extent=extent, aspect="auto", interpolation="nearest")
    axes.set_ylim(extent[2:])
    axes.yaxis.set_major_formatter(number_text)
    return scale, bands.height


def draw_scale(axes: Axes, scale: PowerNorm, band: float) -> None:
    ticks = [float(f"{size:.2g}") for size in scale.inverse(np.linspace(0, 0.95, 6))]
    label = f"Resting size in each {number_text(band)} of price"
    place, colours = axes.inset_axes((1.012, 0, 0.014, 1)), ScalarMappable(scale, _HEAT)
    Colorbar(place, colours, extend="max", ticks=ticks, format=FuncFormatter(number_text), label=label)


def draw_price(axes: Axes, scene: Scene, colour: str) -> None:
    """The mid as a line, and each slot's trades as a disc whose area is their volume."""
    draw_steps(axes, scene, scene.books.mid, colour)
    if len(trades := scene.trades.sort("volume", descending=True)):
        volume = trades["volume"].to_numpy()
        areas = (190 * volume / max(volume[0], 12 * np.median(volume))).clip(min=3)
        faces = [TRADES[side][0] for side in trades["side"]]
        at = dates(trades["time"].to_numpy())
        axes.scatter(at, trades["price"], areas, faces, alpha=0.8, linewidths=0, zorder=1.5)


def draw_steps(axes: Axes, scene: Scene, values: np.ndarray, colour: str) -> None:
    """One value across each column, so that a lone value shows and a null is a hole."""
    axes.plot(dates(scene.edges).repeat(2)[1:-1], values.repeat(2), color=colour, linewidth=0.85)
    axes.yaxis.set_major_formatter(number_text)


def _scale(sizes: np.ndarray) -> PowerNorm:
    """The median size is a quiet blue, however long the tail, and the largest hundredth share the brightest colour."""
    median, top = np.quantile(sizes, [0.5, 0.99]) if len(sizes) else (1, 1)
    return PowerNorm(np.log(_MEDIAN_SHADE) / np.log(np.clip(median / top, 1e-3, _MEDIAN_SHADE)), 0, top)


def _travel(books: DrawnBooks) -> float:
    mids = books.mid[~np.isnan(books.mid)]
    return float(np.ptp(mids)) if len(mids) else 0.0


def _reach(books: DrawnBooks, levels: int | None = None) -> float:
    """How far from the mid so many levels usually go. Unproven ones can be stray orders at any price."""
    price = (
        books.price if books.unproven[books.found, 0].all() else np.where(books.unproven, np.nan, books.price)
    )
    distances = np.fmax.reduce(np.abs(price[:, :levels] - books.mid[:, None, None]), axis=(1, 2))
    return float(np.nanquantile(distances, 0.75)) if np.isfinite(distances).any() else 0.0


def _bands(books: DrawnBooks, centred: bool, whole: bool) -> Bands:
    steps = np.abs(np.append(np.diff(books.price, axis=1), np.diff(books.price[:, 0])))
    reach = _reach(books)
    margin = 1.04 * (reach if whole else min(reach, max(_travel(books), 2 * _reach(books, _NEAR_LEVELS))))
    anchors = np.zeros(1) if centred else books.mid if reach else books.price[books.found]
    if not np.isfinite(anchors).any():
        return Bands(0, 1, 1)
    low, high = np.nanmin(anchors) - margin, np.nanmax(anchors) + margin
    tick = float(f"{steps[steps > 0].min(initial=high - low or abs(high) / 1e4 or 1):.6g}")
    most = _MOST_CENTRED_BANDS if centred else _MOST_BANDS
    ticks = MaxNLocator(most, steps=[1, 2, 3, 4, 5, 10]).tick_values(0, max((high - low) / tick, most))
    height = tick * (ticks[1] - ticks[0])
    # Prices are whole ticks and distances from the mid are half ticks, so that none lies on a band's edge.
    low = (np.floor(low / height) * height) - tick / (4 if centred else 2)
    return Bands(low, height, int((high - low) // height) + 1)


def _sizes(price: np.ndarray, size: np.ndarray, bands: Bands) -> np.ndarray:
    """The total size by [band, time]."""
    band = np.floor((price - bands.low) / bands.height)
    inside = (band >= 0) & (band < bands.number)
    cells = band[inside].astype(np.int64) * len(price) + np.nonzero(inside)[0]
    return np.bincount(cells, size[inside], bands.number * len(price)).reshape(bands.number, -1)
