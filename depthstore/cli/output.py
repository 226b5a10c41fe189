"""Results on standard output, and progress on standard error."""

from __future__ import annotations

import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from depthstore.cli.options import Format
from depthstore.errors import DepthstoreError

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

TABLE_ROWS = 2_000
_BATCH_ROWS = 65_536
# What a spreadsheet would run: a sign counts unless a plain figure such as -0.4% or -35.0B follows.
_FORMULA = r"^(\s*[=@]|[\t\r]|\s*[-+])"
_FIGURE = r"^[-+]?[\d.,]*[%KMBT]?$"
_FORMATS = {".csv": Format.CSV, ".tsv": Format.TSV, ".json": Format.JSON, ".txt": Format.TABLE}
_CODECS = {".gz": "gzip", ".zst": "zstd"}


def printable(text: str) -> str:
    """Text from a file cannot steer the terminal."""
    return "".join(each if each.isprintable() or each == "\n" else repr(each)[1:-1] for each in text)


def progress(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def fail_for(errors: Sequence[Exception | str]) -> None:
    if errors:
        raise DepthstoreError("\n  ".join([f"{len(errors)} could not be done:", *map(str, errors)]))


def format_of(output: Path) -> Format | None:
    """The text format that a file's name asks for, or None for Parquet."""
    suffix = output.suffix.lower()
    if suffix == ".parquet":
        return None
    if form := _FORMATS.get(Path(output.stem).suffix.lower() if suffix in _CODECS else suffix):
        return form
    raise DepthstoreError(
        f"--output {output}: the name does not say a format. End it in .parquet, or in one of {', '.join(_FORMATS)} "
        f"with or without {' or '.join(_CODECS)}, or pass --format."
    )


def write_rows(rows: Any, form: Format, output: Path | None = None) -> None:
    """Write a DuckDB relation, an Arrow table or a Polars frame. A file appears whole or not at all."""
    import duckdb
    import pyarrow as pa

    from depthstore.lake.sql import OFFLINE

    # Several threads would keep the rows' order by holding most of them in memory. The query keeps its threads.
    writer = duckdb.connect(config={**OFFLINE, "threads": 1})
    writer.execute("set TimeZone = 'UTC'")
    if not isinstance(rows, duckdb.DuckDBPyRelation):
        rows = writer.from_arrow(pa.table(rows))
    elif output is not None or form != Format.TABLE:
        rows = writer.from_arrow(rows.to_arrow_reader(_BATCH_ROWS))
    with tempfile.TemporaryDirectory(dir=output and output.parent) as folder:
        draft = Path(folder) / "result"
        if output is not None and output.suffix.lower() == ".parquet":
            rows.write_parquet(str(draft))
        elif form in (Format.CSV, Format.TSV):
            _cells(rows, Format.CSV).write_csv(
                str(draft), header=True, sep="," if form == Format.CSV else "\t"
            )
        elif form == Format.JSON:
            _write_json(_cells(rows, form), draft)
        else:
            draft.write_text(_table(rows, None if output else TABLE_ROWS), encoding="utf-8")
        if output is not None:
            _compressed(draft, _CODECS.get(output.suffix.lower())).replace(output)
        else:
            sys.stdout.flush()
            with draft.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.buffer.flush()


def _compressed(path: Path, codec: str | None) -> Path:
    import pyarrow as pa

    if codec is None:
        return path
    packed = path.with_suffix(f".{codec}")
    with path.open("rb") as plain, pa.CompressedOutputStream(str(packed), codec) as stream:
        shutil.copyfileobj(plain, stream)
    return packed


def _cells(rows: DuckDBPyRelation, form: Format) -> DuckDBPyRelation:
    from depthstore.lake.sql import identifier

    cells = []
    for position, (name, kind) in enumerate(zip(rows.columns, map(str, rows.types), strict=True), 1):
        cell = f"#{position}"
        if kind == "TIMESTAMP WITH TIME ZONE":
            cell = f"strftime(make_timestamp(epoch_us({cell})), '%Y-%m-%dT%H:%M:%S.%fZ')"
        elif form == Format.TABLE:
            cell = f"{cell}::varchar"
        elif form == Format.JSON and kind in ("DOUBLE", "FLOAT"):
            cell = f"if(isfinite({cell}), {cell}, null)"
        elif form == Format.CSV and kind == "VARCHAR":
            runs = f"regexp_matches({cell}, '{_FORMULA}') and not regexp_matches({cell}, '{_FIGURE}')"
            cell = f"if({runs}, '''' || {cell}, {cell})"
        cells.append(f"{cell} as {identifier(name)}")
    return rows.project(", ".join(cells))


def _write_json(rows: DuckDBPyRelation, path: Path) -> None:
    from depthstore.lake.sql import literal

    rows.query("result", f"copy result to {literal(str(path))} (format json, array true)")


def _table(rows: DuckDBPyRelation, limit: int | None) -> str:
    cells = _cells(rows, Format.TABLE)
    found = cells.fetchall() if limit is None else cells.limit(limit + 1).fetchall()
    lines = [
        [printable("NULL" if cell is None else cell).replace("\n", r"\n") for cell in line]
        for line in (rows.columns, *found[:limit])
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    aligns = [str.ljust if str(kind) == "VARCHAR" else str.rjust for kind in rows.types]
    text = "".join(
        "  ".join(
            align(cell, width) for cell, width, align in zip(line, widths, aligns, strict=True)
        ).rstrip()
        + "\n"
        for line in lines
    )
    if limit is not None and len(found) > limit:
        text += f"(only the first {limit:,} rows; --format csv or --output gives all)\n"
    return text
