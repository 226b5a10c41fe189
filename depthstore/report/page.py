"""Render the report as one HTML page."""

from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

import jinja2

from depthstore.lake import Lake
from depthstore.market.schemas import is_synthetic
from depthstore.quality.data_docs.publish import publish
from depthstore.report.sections import coverage, direction, liquidity, models, quality

FILE_NAME = "report.html"


def render(lake: Lake, home: str = "") -> str:
    """The whole page. It has no script and loads nothing from elsewhere. Its links into the lake start with `home`."""
    sections = (
        ("coverage", "Coverage", coverage.blocks),
        ("quality", "Expectations and drift", partial(quality.blocks, home=home)),
        ("liquidity", "Liquidity states", liquidity.blocks),
        ("direction", "Short-horizon direction", direction.blocks),
        ("models", "Your models", models.blocks),
    )
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("depthstore.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    parts = [(anchor, title, list(blocks(lake))) for anchor, title, blocks in sections]
    return environment.get_template("page.html").render(sections=parts, synthetic=is_synthetic(lake))


def write_report(lake: Lake, output: Path | None = None) -> str:
    """Write the page, by default into the lake, and the Data Docs that it links to. Return its address."""
    if lake.as_of is None:
        # With `output`, the lake may be one that this user can only read.
        with suppress(OSError) if output else nullcontext():
            publish(lake)
    if output is not None:
        home = lake.address if lake.storage.remote else Path(lake.address).as_uri()
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(render(lake, f"{home}/"), encoding="utf-8")
        return str(output)
    lake.storage.put(FILE_NAME, render(lake).encode())
    return lake.storage.uri(FILE_NAME)
