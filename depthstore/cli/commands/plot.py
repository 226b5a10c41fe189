import re
from pathlib import Path
from typing import Annotated

import typer

from depthstore.cli.options import DEFAULT_LAKE, AsOfOption, LakeOption, MaxAgeOption


def plot(
    venue: Annotated[str, typer.Argument(metavar="VENUE")],
    symbol: Annotated[str, typer.Argument(metavar="SYMBOL")],
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="TIME", help="An ISO time, in UTC unless it has an offset."),
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="The end, which is not included.")
    ] = None,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="Draw the ladder at this instant.")] = None,
    features: Annotated[
        list[str] | None,
        typer.Option(
            "--feature", metavar="VIEW:NAME", help="A feature or view to draw below; may be repeated."
        ),
    ] = None,
    depth: Annotated[int | None, typer.Option(metavar="N", help="Levels a side.")] = None,
    centred: Annotated[
        bool | None,
        typer.Option(help="Draw levels by distance from the mid. By default, where the price travels far."),
    ] = None,
    max_age: MaxAgeOption = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .png, .svg or .pdf. [default: VENUE-SYMBOL.png]")
    ] = None,
    as_of: AsOfOption = None,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Draw the book over time as a heatmap, or at an instant as a ladder.

    With no times, it draws the instrument's last 24 hours of books.
    """
    from depthstore import FeatureStore

    path = output or Path(re.sub(r"[^\w.-]", "_", f"{venue}-{symbol}.png"))
    FeatureStore(lake, as_of).plot(
        venue,
        symbol,
        start,
        end,
        at=at,
        features=features or (),
        depth=depth,
        centred=centred,
        max_age=max_age,
        path=path,
    )
    print(path)
