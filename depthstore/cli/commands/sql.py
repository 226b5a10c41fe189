from pathlib import Path
from typing import Annotated

import typer

from depthstore.cli.options import DEFAULT_LAKE, AsOfOption, Format, LakeOption
from depthstore.cli.output import format_of, progress, write_rows


def sql(
    query: Annotated[
        str, typer.Argument(metavar="QUERY", help="DuckDB SQL. `show all tables` lists the tables.")
    ],
    form: Annotated[
        Format | None, typer.Option("--format", help="By default a table, or as the name of --output says.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A .csv, .tsv, .json or .txt file, with or without .gz or .zst, or .parquet."
        ),
    ] = None,
    as_of: AsOfOption = None,
    lake: LakeOption = DEFAULT_LAKE,
) -> None:
    """Run a query on the lake's tables."""
    import duckdb

    from depthstore.feature_store.read.sql import connect, explained
    from depthstore.lake import Lake
    from depthstore.market.schemas import is_synthetic
    from depthstore.models.out_of_date import out_of_date

    opened = Lake(lake, as_of).served()
    form = form or (format_of(output) if output else None)
    try:
        connection = connect(opened, query)
        connection.execute("set arrow_lossless_conversion = true")
        rows = connection.sql(query)
        if rows is not None:
            write_rows(rows, form or Format.TABLE, output)
    except duckdb.Error as error:
        raise explained(error, opened, query) from None
    for study in out_of_date(opened, query):
        progress(
            f"warning: the {study} study ran before the lake or its settings changed. Run `depthstore build`."
        )
    if is_synthetic(opened):
        progress("This lake holds synthetic data.")
