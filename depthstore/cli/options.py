"""Options that several commands take."""

from enum import StrEnum
from typing import Annotated

import typer

DEFAULT_LAKE = "lake"


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    TSV = "tsv"
    JSON = "json"


LakeOption = Annotated[
    str, typer.Option("--lake", envvar="DEPTHSTORE_LAKE", metavar="DIR", help="A folder or an s3:// address.")
]
FormatOption = Annotated[Format, typer.Option("--format", help="How to write the result.")]
AsOfOption = Annotated[
    str | None, typer.Option("--as-of", metavar="TIME", help="Read the lake as it stood at this time.")
]
MaxAgeOption = Annotated[str | None, typer.Option(metavar="AGE", help="How old a book may be, such as 30s.")]
FromOption = Annotated[str | None, typer.Option("--from", metavar="YYYY-MM", help="The first month.")]
ToOption = Annotated[str | None, typer.Option("--to", metavar="YYYY-MM", help="The last month.")]
