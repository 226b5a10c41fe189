"""Render the report as one HTML page."""

import jinja2

from depthstore.lake import Lake
from depthstore.market.schemas import is_synthetic
from depthstore.report.sections import coverage, direction, liquidity, models

FILE_NAME = "report.html"
_SECTIONS = (
    ("coverage", "Coverage", coverage.blocks),
    ("liquidity", "Liquidity states", liquidity.blocks),
    ("direction", "Short-horizon direction", direction.blocks),
    ("models", "Your models", models.blocks),
)


def render(lake: Lake) -> str:
    """The whole page. It has no script and loads nothing from elsewhere."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("depthstore.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    parts = [(anchor, title, list(blocks(lake))) for anchor, title, blocks in _SECTIONS]
    return environment.get_template("page.html").render(sections=parts, synthetic=is_synthetic(lake))


def write_report(lake: Lake) -> str:
    """Write `report.html` into the lake, and return its address."""
    lake.storage.put(FILE_NAME, render(lake).encode())
    return lake.storage.uri(FILE_NAME)
