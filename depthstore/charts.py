"""The look that every chart shares, and how one is saved or put in a page."""

import base64
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from depthstore.errors import DepthstoreError

BLUE, ORANGE, GREEN, RED, GREY = "#1f6fb2", "#d9822b", "#2e8b6b", "#c0392b", "#8a929b"
DPI = 130
_MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml"}
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, RED, GREY]),
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.h_pad": 0.06,
    "legend.frameon": False,
    # A symbol with dollar signs is not a formula.
    "text.parse_math": False,
    "svg.hashsalt": "depthstore",
}


class _Picture(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a plain `Figure` only once pyplot has been used."""
        return _encoded(self, "png")


@contextmanager
def drawing(height: float, width: float = 10) -> Iterator[Figure]:
    """A figure of so many inches. Draw it inside the block. It needs no display."""
    with matplotlib.rc_context(_STYLE):
        yield _Picture((width, height), layout="constrained")


def time_axis(axes: Axes, most_ticks: int) -> None:
    """Ticks in UTC. Each label is whole for its scale, so that none needs an offset to be read."""
    locator = AutoDateLocator(UTC, minticks=most_ticks // 3, maxticks=most_ticks)
    formats = ["%Y", "%b %Y", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S.%f"]
    on_the_turn = ["%Y", "%b %Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S.%f"]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, UTC, formats, None, on_the_turn, False))


def check_file_name(path: str | os.PathLike[str] | None) -> None:
    if path is not None and Path(path).suffix[1:].lower() not in Figure().canvas.get_supported_filetypes():
        raise DepthstoreError(f"The plot's file must end in .png, .svg or .pdf; got {os.fspath(path)!r}.")


def save(figure: Figure, path: str | os.PathLike[str] | None) -> Figure:
    """Write the figure to `path`, if there is one."""
    if path is not None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with matplotlib.rc_context(_STYLE):
            figure.savefig(path, dpi=DPI)
    return figure


def data_uri(figure: Figure, kind: str) -> str:
    """The figure as `png` or `svg`, for the `src` of an image."""
    return f"data:{_MEDIA_TYPES[kind]};base64,{base64.b64encode(_encoded(figure, kind)).decode()}"


def _encoded(figure: Figure, kind: str) -> bytes:
    with matplotlib.rc_context(_STYLE):
        figure.savefig(file := io.BytesIO(), format=kind, metadata={"Date": None, "Creator": None})
    return file.getvalue()
