from pathlib import Path
from typing import Annotated

import typer

from depthstore.cli.options import DEFAULT_LAKE, AsOfOption, Format, FormatOption, LakeOption, MaxAgeOption
from depthstore.cli.output import progress, write_rows
from depthstore.errors import DepthstoreError


def book(
    venue: Annotated[str, typer.Argument(metavar="VENUE")],
    symbol: Annotated[str, typer.Argument(metavar="SYMBOL")],
    at: Annotated[str, typer.Option(metavar="TIME", help="An ISO time, in UTC unless it has an offset.")],
    depth: Annotated[int | None, typer.Option(metavar="N", help="Levels a side. By default, all.")] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="With --every, a grid up to this time.")
    ] = None,
    every: Annotated[str | None, typer.Option(metavar="STEP", help="The grid's step, such as 100ms.")] = None,
    wide: Annotated[bool, typer.Option("--wide", help="A row for each time, not for each level.")] = False,
    max_age: MaxAgeOption = None,
    form: FormatOption = Format.TABLE,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write to a file.")] = None,
    as_of: AsOfOption = None,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Show the book as it was known at an instant, or on a grid of them."""
    from depthstore.book.absence import why_no_book
    from depthstore.book.query import read_book
    from depthstore.lake import Lake
    from depthstore.market.schemas import LEVEL_FIELDS, is_synthetic
    from depthstore.times import duration, instant, to_micros

    if (until is None) != (every is None):
        raise DepthstoreError("A grid needs both --until and --every.")
    opened = Lake(lake, as_of).served()
    moment, start = (None, at) if every else (at, None)
    rows = read_book(
        opened,
        venue,
        symbol,
        moment,
        depth=depth,
        start=start,
        end=until,
        every=every,
        wide=wide,
        max_age=max_age,
    )
    if not rows["available_at"].count():
        age = None if max_age is None else duration(max_age)
        reason = why_no_book(opened, venue, symbol, to_micros(instant(at)), age)
        raise DepthstoreError(f"{venue} {symbol} has no trustworthy book at {at}: {reason}")
    if is_synthetic(opened):
        progress("This lake holds synthetic data.")
    if form == Format.TABLE and not every and not wide:
        first = rows.row(0, named=True)
        progress(
            f"Available at {first['available_at'].isoformat()}; {first['proven_levels']} levels are proven."
        )
        rows = rows.select("level", *LEVEL_FIELDS)
    write_rows(rows, form, output)
