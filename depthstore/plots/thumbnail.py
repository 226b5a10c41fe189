"""A small picture of a month of books, for the Dagster UI."""

from collections import Counter

from depthstore.charts import data_uri, drawing, time_axis
from depthstore.errors import DepthstoreError
from depthstore.lake import Lake
from depthstore.lake.period import Period
from depthstore.plots.heatmap import dates, draw_depth, draw_price, travels_far
from depthstore.plots.marks import cover_losses
from depthstore.plots.scene import Subject, extent, read_scene
from depthstore.times import Month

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
    with drawing(1.6 * len(shown), 5.5) as figure:
        for axes, instrument in zip(figure.subplots(len(shown), squeeze=False)[:, 0], shown, strict=True):
            try:
                start, end = extent(lake, [day for day in days if day[:2] == instrument])
                scene = read_scene(Subject(lake, *instrument, _DEPTH), start, end, _COLUMNS, trades=False)
            except (DepthstoreError, OSError):
                return "No picture, as some books cannot be read. Run `depthstore check`."
            if scene.books.found.any():
                centred = travels_far(scene.books)
                draw_depth(axes, scene, centred, whole=True)
                draw_price(price := axes.twinx() if centred else axes, scene, "white")
                axes.tick_params(left=not centred, labelleft=not centred)
                price.yaxis.tick_left()
                axes = price
            else:
                axes.set_yticks([])
            cover_losses(axes, scene, on_top=True)
            axes.set_title(" ".join(instrument), loc="left", size=9)
            axes.set_xlim(*dates(scene.edges[[0, -1]]))
            time_axis(axes, 6)
    more = f"\n\nThe {len(shown)} of {len(books):,} instruments with the most books." * (
        len(books) > len(shown)
    )
    return f"![Depth and mid in {month}]({data_uri(figure, 'png')}){more}"
