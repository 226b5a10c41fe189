"""Calling a view's function on frames, and putting what it returns in the store's form."""

import inspect
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import polars as pl

from depthstore.errors import DepthstoreError
from depthstore.feature_store.build.as_of import Joinable, Joiner, served_name
from depthstore.feature_store.registry.declared import describe_failure
from depthstore.features.arrays import TIME, micros
from depthstore.features.inputs import Input, parameter_of
from depthstore.features.view import STAMPS, Definition, Span, View
from depthstore.lake import Day

Frames = Mapping[str, pl.DataFrame]
"""By the names of a view's inputs. A view that joins also has the spans in which each is served."""
_MEASURED = ("gaps", "calendar")


def compute(view: View, frames: Frames, span: Span, times: np.ndarray | None = None) -> pl.DataFrame | None:
    """The view's rows in the span, from its inputs in reach, or None if no input has a row there.

    `times` are those to evaluate labels at, in place of their grid.
    """
    definition = view.definition
    reads = definition.inputs
    given = {name: _in_reach(read, frames[name], definition, span) for name, read in reads.items()}
    leading = [given[name] for name in reads if reads[name].source not in _MEASURED] or list(given.values())
    if not any(frame.height for frame in leading):
        return None
    extras: dict[str, object] = {"span": span, "times": times}
    if definition.takes_size_unit:
        extras["size_unit"] = span.size_unit
    if definition.joins:
        extras["as_of"] = _joiner(view, frames, given)
    if times is None and definition.cadence and "times" in _parameters(view):
        extras["times"] = span.grid(definition.cadence)
    named = {parameter_of(name): frame for name, frame in given.items()}
    keywords = {name: value for name, value in extras.items() if name in _parameters(view)}
    try:
        if named.keys() <= _parameters(view) and len(named) == len(given):
            rows = view.function(**named, **keywords)
        else:
            rows = view.function(*given.values(), **keywords)
        rows = rows.collect(engine="in-memory") if isinstance(rows, pl.LazyFrame) else rows
    except Exception as error:
        problem = describe_failure(error, inspect.getfile(view.function))
        raise DepthstoreError(f"{view} failed on {span.venue} {span.symbol}. {problem}") from error
    return _within(
        _conformed(view, rows), "ts" if definition.is_label else "available_at", span.start, span.end
    )


def numbered(rows: pl.DataFrame) -> pl.DataFrame:
    """With a `sequence`, by which SQL tells which of several rows with one `available_at` is the last."""
    if "sequence" in rows.columns:
        return rows
    return rows.clone().insert_column(2, pl.Series("sequence", np.arange(rows.height)))


def _joiner(view: View, frames: Frames, given: Frames) -> Joiner:
    definition = view.definition
    return Joiner(
        {
            parameter_of(name): Joinable(
                given[name], frames[served_name(name)], definition.lookback_of(read), view.rates.get(name, {})
            )
            for name, read in definition.inputs.items()
            if read.has_stamps
        }
    )


@lru_cache(256)
def _parameters(view: View) -> frozenset[str]:
    return frozenset(inspect.signature(view.function).parameters)


def _within(frame: pl.DataFrame, column: str, start: int, end: int) -> pl.DataFrame:
    first, last = np.searchsorted(micros(frame, column), [start, end]).tolist()
    return frame.slice(first, last - first)


def _in_reach(read: Input, frame: pl.DataFrame, definition: Definition, span: Span) -> pl.DataFrame:
    start, end = definition.reach(span.start, span.end, read)
    if read.source == "calendar":
        return frame.filter((micros(frame, "release_at") >= start) & (micros(frame, "known_at") < end))
    if read.source == "calendar_coverage" or not frame.height:
        return frame
    if read.has_spans:
        begins = micros(frame, "detected_at" if read.source == "gaps" else "start_at")
        near = (begins < end) & (micros(frame, "end_at") > start)
        return frame if near.all() else frame.filter(near)
    return _within(frame, "available_at", start, end)


def _conformed(view: View, rows: object) -> pl.DataFrame:
    """Stamps first, rows in order, one type for each kind of value, and null for NaN and infinity."""
    horizon = view.definition.horizon
    key = "available_at" if horizon is None else "ts"
    if not isinstance(rows, pl.DataFrame):
        raise DepthstoreError(f"{view} must return a Polars frame; got {type(rows).__name__}.")
    if key not in rows.columns:
        raise DepthstoreError(f"{view} must return the column {key}; got {', '.join(rows.columns)}.")
    stamps = {name: _stamp(view, rows[name if name in rows.columns else key]) for name in STAMPS[:2]}
    if horizon is not None:
        closed = stamps["ts"].to_physical().to_numpy() + horizon
        stamps["available_at"] = pl.Series(
            np.maximum(closed, stamps["available_at"].to_physical().to_numpy())
        ).cast(TIME)
    if "sequence" in rows.columns:
        stamps["sequence"] = rows["sequence"].cast(pl.Int64)
    values = {each.name: _value(view, each) for each in rows if each.name not in (*STAMPS, *Day._fields)}
    if not values or len({name.lower() for name in [*values, *STAMPS, *Day._fields]}) < len(values) + 6:
        raise DepthstoreError(
            f"{view} must return at least one feature, with names that differ in more than case; got {rows.columns}."
        )
    conformed = pl.DataFrame(stamps | values)
    order = [name for name in (key, "sequence") if name in stamps]
    return conformed if _rises(conformed, order) else conformed.sort(order, maintain_order=True)


def _rises(rows: pl.DataFrame, order: list[str]) -> bool:
    time, sequence = np.diff(micros(rows, order[0])), np.diff(micros(rows, order[-1]))
    return bool(((time > 0) | ((time == 0) & (sequence >= 0))).all())


def _stamp(view: View, column: pl.Series) -> pl.Series:
    if not isinstance(column.dtype, pl.Datetime) or column.dtype.time_zone is None or column.null_count():
        raise DepthstoreError(
            f"{view} must return {column.name} as datetimes with a zone and no nulls; got {column.dtype} with "
            f"{column.null_count()} nulls."
        )
    return column if column.dtype == TIME else column.dt.convert_time_zone("UTC").dt.cast_time_unit("us")


def _value(view: View, column: pl.Series) -> pl.Series:
    kind = column.dtype
    if kind.is_float() or kind.is_decimal() or kind == pl.Null:
        floats = column if kind == pl.Float64 else column.cast(pl.Float64)
        finite = np.isfinite(values := floats.to_numpy())
        if np.count_nonzero(finite) + floats.null_count() == len(values):
            return floats
        return pl.Series(column.name, np.where(finite, values, np.nan), nan_to_null=True)
    if kind.is_integer():
        return column.cast(pl.Int64)
    if kind in (pl.String, pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    if kind not in (pl.Boolean, TIME):
        raise DepthstoreError(
            f"{view} returns {column.name} as {kind}. A feature must be a number, a boolean, text or a UTC time."
        )
    return column
