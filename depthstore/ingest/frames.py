"""Adding the rows of a frame to a series. The frame becomes a source file like any other."""

import json
import logging
import os
import re
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq
from filelock import FileLock

from depthstore.errors import DepthstoreError, InputError
from depthstore.ingest import pipeline
from depthstore.ingest.parsing.mapped.mapping import checked_mapping
from depthstore.ingest.readers.series import MAPPING_KEY
from depthstore.lake import Lake
from depthstore.lake.catalog import write_catalog
from depthstore.market.series import NAME, NAME_RULE, PREFIX


def ingest_series(
    lake: str | os.PathLike[str], name: str, frame: Any, *, source: str | None = None, **mapping: Any
) -> Path:
    """Add the rows of a Polars, pandas or Arrow frame to `series.<name>`, and make the lake if there is none.

    `mapping` takes the settings of `[[ingest.mappings]]`, such as `venue`, `symbol`, `ts`, `delay` and `values`.
    On each instrument-day, the rows replace those that earlier frames of the same `source` had within their span.
    Gives the path by which `depthstore forget` knows all the frames of that source.
    """
    name = name.removeprefix(PREFIX)
    for parameter, text in (("name", name), ("source", source or name)):
        if not re.fullmatch(NAME, text):
            raise DepthstoreError(f"{parameter} must have {NAME_RULE}; got {text!r}.")
    if refused := mapping.keys() & {"files", "kind"}:
        raise DepthstoreError(f"ingest_series takes no {min(refused)}, as it has the frame and its name.")
    checked = checked_mapping({"files": "*", "kind": PREFIX + name, **mapping}, "ingest_series")
    rows = _as_polars(frame).to_arrow(compat_level=pl.CompatLevel.oldest())
    rows = rows.replace_schema_metadata({MAPPING_KEY: json.dumps(checked.model_dump(exclude_none=True))})
    opened = Lake.create(lake)
    folder = opened.storage.workspace.resolve() / "frames" / name
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{source or name}.parquet"
    if not rows.num_rows:
        return path
    with FileLock(path.with_suffix(".lock")):
        if path.exists() and path in pipeline.changed_files(opened.latest()):
            # Under new settings the last frame is read again, which it cannot be once it is overwritten.
            pipeline.ingest(opened, [path])
        earlier, draft = path.with_suffix(".earlier.tmp"), path.with_suffix(".tmp")
        pq.write_table(rows, draft, write_page_checksum=True)
        if path.exists():
            path.replace(earlier)
        draft.replace(path)
        outcome = pipeline.ingest(opened, [path])
        if outcome.failed:
            earlier.replace(path) if earlier.exists() else path.unlink()
            problem = outcome.failed[0].problem.replace("the file", "the frame")
            message = InputError(f"The frame for {PREFIX}{name}", problem).in_settings_terms()
            raise DepthstoreError(message.partition(" These settings go with")[0])
        earlier.unlink(missing_ok=True)
    write_catalog(opened)
    for notice in pipeline.notices(opened, outcome.read):
        logging.getLogger(__name__).warning("%s", notice)
    return path


def _as_polars(frame: Any) -> pl.DataFrame:
    if hasattr(frame, "reset_index") and any(frame.index.names):
        frame = frame.reset_index()
    if not (isinstance(frame, dict) or hasattr(frame, "__arrow_c_stream__")):
        raise DepthstoreError(f"frame must be a Polars, pandas or Arrow frame; got {type(frame).__name__}.")
    return pl.DataFrame(frame)
