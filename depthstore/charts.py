"""The look that every chart shares."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

BLUE, ORANGE, GREEN, RED, GREY = "#1f6fb2", "#d9822b", "#2e8b6b", "#c0392b", "#8a929b"
_WIDTH = 10.0
"""The width of every chart, in inches."""
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, RED, GREY]),
    "legend.frameon": False,
    # A symbol with dollar signs is not a formula.
    "text.parse_math": False,
    "svg.hashsalt": "depthstore",
}


class _Picture(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a plain `Figure` only once pyplot has been used."""
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


@contextmanager
def drawing(height: float) -> Iterator[Figure]:
    """A figure so many inches high. Draw and save it inside the block. It needs no display."""
    with matplotlib.rc_context(_STYLE):
        yield _Picture((_WIDTH, height), layout="constrained")
