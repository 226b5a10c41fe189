"""A small picture of a month of books, for the Dagster UI."""

from collections import Counter

from depthstore.charts import BLUE, data_uri, drawing, time_axis
from depthstore.errors import DepthstoreError
from depthstore.lake import Day, Lake
from depthstore.lake.period import Period
from depthstore.plots.heatmap import draw_depth, draw_price
from depthstore.plots.marks import cover_losses
from depthstore.plots.scene import Scene, Subject, extent, read_scene
from depthstore.times import Month, day_of

_INSTRUMENTS, _COLUMNS, _DEPTH = 2, 120, 10
"""A column reads at most one row group, so these bound the cost whatever the month holds."""


def month_picture(lake: Lake, month: Month) -> str:
    """Markdown with an image of the instruments that have the most books. It holds no text from any file."""
    files, books = lake.files("books"), Counter[tuple[str, str]]()
    days = [day for day in filter(Period.of(month, month), files) if files[day].rows]
    for day in days:
        books[day[:2]] += files[day].rows
    if not days:
        return "No books."
    shown = [instrument for instrument, _ in books.most_common(_INSTRUMENTS)]
    try:
        scenes = {each: _read(lake, each, days) for each in shown}
    except (DepthstoreError, OSError):
        return "No picture, as some books cannot be read. Run `depthstore check`."
    with drawing(2.1 * len(shown), 5) as figure:
        for part, (instrument, scene) in zip(
            figure.subfigures(len(shown), squeeze=False).flat, scenes.items(), strict=True
        ):
            price, depth = part.subplots(2, sharex=True)
            price.set_title(f"{' '.join(instrument)}, from {day_of(scene.edges[0])}", loc="left", size=9)
            draw_price(price, scene, BLUE)
            draw_depth(depth, scene, centred=True, whole=True)
            for axes, name in ((price, "mid"), (depth, "depth")):
                cover_losses(axes, scene, on_top=True)
                axes.set_ylabel(name)
            depth.set_yticks([])
            time_axis(depth, 6)
    more = f"\n\nThe {len(shown)} of {len(books):,} instruments with the most books." * (
        len(books) > len(shown)
    )
    return f"![Depth and mid in {month}]({data_uri(figure, 'png')}){more}"


def _read(lake: Lake, instrument: tuple[str, str], days: list[Day]) -> Scene:
    start, end = extent(lake, [day for day in days if day[:2] == instrument])
    return read_scene(Subject(lake, *instrument, _DEPTH), start, end, _COLUMNS, trades=False)
