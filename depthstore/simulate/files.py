"""Write simulated rows to daily files, compressed according to their suffixes."""

import io
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl
from isal import igzip

Pieces = Iterable[tuple[date, pl.DataFrame]]


def write_days(pieces: Pieces, path_of: Callable[[date], Path], header: bool) -> list[Path]:
    """Write each day's frames as unquoted CSV. A frame of one text column is thus written as lines."""
    paths = []
    for day, frames in groupby(pieces, key=lambda piece: piece[0]):
        paths.append(path_of(day))
        with created(paths[-1]) as file:
            for index, (_, frame) in enumerate(frames):
                text = io.BytesIO()
                frame.write_csv(
                    text, include_header=header and not index, quote_style="never", float_scientific=False
                )
                file.write(text.getbuffer())
    return paths


@contextmanager
def created(path: Path) -> Iterator[Any]:
    """Write a file atomically, with no timestamp in its compression header."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as raw:
            if path.suffix == ".zip":
                member = path.stem if "." in path.stem else f"{path.stem}.csv"
                with (
                    zipfile.ZipFile(raw, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
                    archive.open(member, "w", force_zip64=True) as file,
                ):
                    yield file
            elif path.suffix == ".gz":
                with igzip.IGzipFile("", "wb", 2, raw, mtime=0) as file:
                    yield file
            else:
                yield raw
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
