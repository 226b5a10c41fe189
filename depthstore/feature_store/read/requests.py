"""Requests for features: rows of venue, symbol and time, in whatever frame the caller has."""

from collections.abc import Iterator
from datetime import timedelta, timezone
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.errors import DepthstoreError

KEYS = ("venue", "symbol", "ts")
_HOUR = timedelta(hours=1)


def as_frame(requests: Any) -> pl.DataFrame:
    if isinstance(requests, pl.LazyFrame):
        requests = requests.collect()
    elif type(requests).__module__.partition(".")[0] == "pandas":
        requests = _from_pandas(requests)
    elif isinstance(requests, dict | list) or hasattr(requests, "__arrow_c_stream__"):
        requests = requests if isinstance(requests, pl.DataFrame) else pl.DataFrame(requests)
    if not isinstance(requests, pl.DataFrame):
        raise DepthstoreError(
            f"requests must be a Polars, pandas or Arrow table; got {type(requests).__name__}."
        )
    if missing := [name for name in KEYS if name not in requests.columns]:
        raise DepthstoreError(
            f"requests need the columns venue, symbol and ts, and lack {', '.join(missing)}."
        )
    kind = requests.schema["ts"]
    if requests.height and not (isinstance(kind, pl.Datetime) and kind.time_zone):
        what, remedy = f"of type {kind}", '`pl.col("ts").cast(pl.Datetime("us", "UTC"))`'
        if kind == pl.Datetime:
            what, remedy = "naive, with no time zone", '`pl.col("ts").dt.replace_time_zone("UTC")`'
        elif kind == pl.String:
            remedy = '`pl.col("ts").str.to_datetime(time_zone="UTC")`'
        elif kind.is_numeric():
            remedy = '`pl.from_epoch("ts", unit).dt.replace_time_zone("UTC")`'
        raise DepthstoreError(
            f"The ts of requests must be datetimes with a time zone, and are {what}. If they are UTC, say so: "
            f"{remedy} in Polars, or `pd.to_datetime(..., utc=True)` in pandas."
        )
    for name in KEYS:
        if requests[name].null_count():
            row = requests[name].is_null().arg_max()
            raise DepthstoreError(f"Row {row} of requests has no {name}. Leave out such rows.")
    return requests


def _from_pandas(frame: Any) -> pl.DataFrame:
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame.copy(deep=False)
    for name, kind in frame.dtypes.items():
        if isinstance(zone := getattr(kind, "tz", None), timezone) and zone.utcoffset(None) % _HOUR:
            frame[name] = frame[name].dt.tz_convert("UTC")  # Polars has no zone for an offset such as +05:30.
    try:
        return pl.from_pandas(frame)
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        objects = ", ".join(str(name) for name, kind in frame.dtypes.items() if kind == np.object_)
        raise DepthstoreError(
            f"One of these columns of requests has values of mixed types: {objects} ({error}). Give it one type, "
            "as with `.astype(str)`."
        ) from None


def times_of(requests: pl.DataFrame) -> np.ndarray:
    """Microseconds, rounded down so that a request never moves later."""
    kind = requests.schema["ts"]
    if not isinstance(kind, pl.Datetime):
        return np.empty(0, np.int64)
    values = requests["ts"].to_numpy().view(np.int64)
    return values // 1_000 if kind.time_unit == "ns" else values * 1_000 if kind.time_unit == "ms" else values


def instruments_of(requests: pl.DataFrame) -> list[tuple[str, str, np.ndarray]]:
    """Each venue and symbol, with the numbers of its rows."""
    venues, symbols = (requests[key].cast(pl.String) for key in ("venue", "symbol"))
    if requests.height and all((each == each.head(1)).all() for each in (venues, symbols)):
        return [(venues[0], symbols[0], np.arange(requests.height))]
    groups = (
        pl.DataFrame([venues, symbols])
        .with_row_index()
        .group_by("venue", "symbol", maintain_order=True)
        .agg("index")
    )
    return [(*key, rows.to_numpy()) for key, rows in zip(groups[:, :2].rows(), groups["index"], strict=True)]


def batches_of(requests: Any, rows: int) -> Iterator[pl.DataFrame]:
    """Frames of at most so many rows, from a table, a lazy frame, a Parquet file or an iterable of tables."""
    if type(rows) is not int or rows < 1:
        raise DepthstoreError(f"batch_rows must be a whole number from 1; got {rows!r}.")
    if isinstance(requests, str | Path):
        requests = pl.scan_parquet(requests, glob=False)
    if isinstance(requests, pl.LazyFrame):
        requests = requests.collect_batches(chunk_size=rows)
    elif isinstance(requests, pa.Table | pa.RecordBatch | dict) or hasattr(requests, "columns"):
        requests = [requests]
    for part in requests:
        yield from as_frame(part).iter_slices(rows)
