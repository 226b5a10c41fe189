from pathlib import Path
from typing import Annotated

import typer

from depthstore.cli.options import DEFAULT_LAKE, AsOfOption, Format, FormatOption, LakeOption
from depthstore.cli.output import format_of, progress, write_rows
from depthstore.errors import DepthstoreError, InputError


def events(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Releases of the calendar. By default, all."),
    ] = None,
    *,
    feature: Annotated[
        list[str], typer.Option(metavar="VIEW:NAME", help="What to study. Repeat it for more.")
    ],
    country: Annotated[list[str] | None, typer.Option(metavar="CODE", help="Only its releases.")] = None,
    importance: Annotated[
        list[str] | None, typer.Option(metavar="LEVEL", help="low, medium or high.")
    ] = None,
    at: Annotated[list[str] | None, typer.Option(metavar="TIME", help="An event of your own.")] = None,
    times: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Events of your own: an ISO time on each line.")
    ] = None,
    window: Annotated[
        tuple[str, str], typer.Option(metavar="FIRST LAST", help="Offsets from each event.")
    ] = ("-30m", "30m"),
    every: Annotated[str, typer.Option(metavar="STEP", help="The step between offsets.")] = "1m",
    start: Annotated[str | None, typer.Option(metavar="TIME", help="No event or control before it.")] = None,
    end: Annotated[str | None, typer.Option(metavar="TIME", help="No event or control from then on.")] = None,
    instrument: Annotated[
        list[str] | None, typer.Option(metavar="VENUE:SYMBOL", help="By default, each that has data.")
    ] = None,
    controls: Annotated[int | None, typer.Option(metavar="N", help="The most for each event.")] = None,
    avoid: Annotated[
        list[str] | None,
        typer.Option(metavar="LEVEL", help="Controls avoid releases of this importance. By default, all."),
    ] = None,
    level: Annotated[float, typer.Option(help="That of the intervals.")] = 0.95,
    max_age: Annotated[str | None, typer.Option(metavar="AGE", help="How old a value may be.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="A .png, .svg or .pdf to draw.")] = None,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .csv, .json or .parquet with a row for each offset."),
    ] = None,
    form: FormatOption = Format.TABLE,
    as_of: AsOfOption = None,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Compare features around releases, or your own times, with the same times in other weeks."""
    import polars as pl

    from depthstore import FeatureStore
    from depthstore.times import SECOND, instant

    own = [*(at or ()), *(_lines(times) if times else ())]
    if names and own:
        raise DepthstoreError("Give either the names of releases, or your own times with --at or --times.")
    if wrong := [each for each in instrument or () if ":" not in each]:
        raise DepthstoreError(f"--instrument is written VENUE:SYMBOL; got {wrong[0]!r}.")
    output_form = output and format_of(output)
    study = FeatureStore(lake, as_of).event_study(
        [instant(each, "Each of --at and --times") for each in own] or names or None,
        feature,
        window=window,
        every=every,
        country=country,
        importance=importance,
        start=start,
        end=end,
        instruments=[each.partition(":")[::2] for each in instrument or ()],
        controls=controls,
        avoid=avoid,
        level=level,
        max_age=max_age,
    )
    progress(repr(study))
    if plot:
        study.plot(plot)
    if output:
        rows = study.frame.with_columns(pl.col("offset").to_physical() / SECOND)
        write_rows(rows.rename({"offset": "offset_seconds"}), output_form or form, output)
    summary = study.summary
    if form == Format.TABLE:
        summary = summary.select(pl.exclude("^(event|control)_(low|high)$"))
        summary = summary.with_columns(pl.col(pl.Float64).round_sig_figs(4))
    write_rows(summary, form)


def _lines(path: Path) -> list[str]:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    if not (found := [line for line in lines if line.strip()]):
        raise InputError(path, "it has no times. Write an ISO time on each line.")
    return found
