from typing import Annotated

import typer

from depthstore.cli.options import DEFAULT_LAKE, Format, FormatOption, FromOption, LakeOption, ToOption
from depthstore.cli.output import printable, progress, write_rows

features = typer.Typer(rich_markup_mode=None)


@features.callback(invoke_without_command=True)
def reference(context: typer.Context, lake: LakeOption = DEFAULT_LAKE) -> None:
    """Print the reference of every feature and label view, the lake's own included, as Markdown."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"lake": lake}}
        return
    from depthstore.feature_store.registry.declared import known_views
    from depthstore.feature_store.registry.reference import reference
    from depthstore.feature_store.registry.versions import Versions
    from depthstore.lake import Lake

    opened = Lake(lake)
    views = [*Versions(opened).all(), *(view.definition for view in known_views(opened).values())]
    print(printable(reference({str(view): view for view in views}.values())), end="")


@features.command()
def diff(
    old: Annotated[str, typer.Argument(metavar="VIEW@1")],
    new: Annotated[str, typer.Argument(metavar="VIEW@2")],
    first: FromOption = None,
    last: ToOption = None,
    form: FormatOption = Format.TABLE,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Show where two versions of a view differ: a line for each instrument and column."""
    from depthstore.feature_store.read.diff import diff
    from depthstore.lake import Lake
    from depthstore.lake.period import Period
    from depthstore.times import Month

    months = Period.of(*(Month.parse(each) if each else None for each in (first, last)))
    rows, notes = diff(Lake(lake), old, new, months)
    if rows.height or form != Format.TABLE:
        write_rows(rows, form)
    progress("\n".join(notes))
