import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from depthstore.cli.options import DEFAULT_LAKE, AsOfOption, LakeOption
from depthstore.cli.output import printable, progress
from depthstore.errors import DepthstoreError


class Backtester(StrEnum):
    HFTBACKTEST = "hftbacktest"
    NAUTILUS = "nautilus_trader"


_PRECISION = "For nautilus_trader, your instrument's decimals. By default, the fewest that keep every value."


def export(
    venue: Annotated[str, typer.Argument(metavar="VENUE")],
    symbol: Annotated[str, typer.Argument(metavar="SYMBOL")],
    form: Annotated[Backtester, typer.Option("--format", help="The tool that will read it.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="TIME", help="An ISO time, in UTC unless it has an offset."),
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Up to, and not including.")] = None,
    instrument_id: Annotated[
        str | None, typer.Option(metavar="ID", help="For nautilus_trader. By default SYMBOL.VENUE.")
    ] = None,
    price_precision: Annotated[int | None, typer.Option(metavar="N", min=0, max=16, help=_PRECISION)] = None,
    size_precision: Annotated[int | None, typer.Option(metavar="N", min=0, max=16, help=_PRECISION)] = None,
    as_of: AsOfOption = None,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Write an instrument's books and trades for hftbacktest or nautilus_trader."""
    from depthstore.export import hftbacktest, nautilus
    from depthstore.export.events import Events
    from depthstore.lake import Lake
    from depthstore.market.schemas import is_synthetic
    from depthstore.times import instant, to_micros

    given = {"start": (start, "--from"), "end": (end, "--to")}
    span = {name: to_micros(instant(time, flag)) for name, (time, flag) in given.items() if time}
    events = Events(Lake(lake, as_of).served(), venue, symbol, **span)
    breaks = sum(len(events.breaks(day)) for day in events.days)
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output) as draft:
        if form == Backtester.HFTBACKTEST:
            hftbacktest.write(events, Path(draft))
        else:
            nautilus.write(events, Path(draft), instrument_id, price_precision, size_precision)
        written = _publish(Path(draft), output)
    if is_synthetic(events.lake):
        progress("This lake holds synthetic data.")
    if breaks:
        progress(
            f"The book is empty from {breaks:,} times at which data was lost or held back, until it resumes."
        )
    print(printable("\n".join(map(str, written))))


def _publish(draft: Path, output: Path) -> list[Path]:
    """Nothing is overwritten, and no catalog gets a second copy of an instrument's events."""
    files = sorted(path.relative_to(draft) for path in draft.rglob("*") if path.is_file())
    if not files:
        raise DepthstoreError("The span has no book and no trade. Check --from and --to.")
    places = (output / (path.parent if path.parent.parts else path) for path in files)
    if taken := [place for place in places if place.exists()]:
        raise DepthstoreError(f"{taken[0]} is there already. Delete it, or choose another --output.")
    for path in files:
        (output / path).parent.mkdir(parents=True, exist_ok=True)
        (draft / path).rename(output / path)
    return [output / path for path in files]
