"""Labels at the times of requests. A label never starts before its request, as it would overlap the features."""

import numpy as np
import polars as pl

from depthstore.feature_store.build.compute import compute
from depthstore.feature_store.build.inputs import Inputs
from depthstore.feature_store.read.features import Column, FeatureReader, by_view
from depthstore.feature_store.read.requests import times_of
from depthstore.feature_store.registry.declared import built_in_views
from depthstore.features.arrays import NEVER, micros
from depthstore.features.view import Definition
from depthstore.lake import Day
from depthstore.times import DAY, day_of, midnight

AVAILABLE_AT = "label_available_at"


def label_columns(reader: FeatureReader, requests: pl.DataFrame, columns: list[Column]) -> pl.DataFrame:
    """A row for each request: its labels, and when the last of them became known."""
    times, instruments, known = times_of(requests), reader.instruments(requests), []
    values: dict[str, pl.Series] = {}
    for view, group in by_view(columns):
        names = ["available_at", *(column.name for column in group)]
        rows = _matched(reader, view, names, times, instruments)
        values |= {column.alias: rows[column.name] for column in group}
        known.append(rows["available_at"].alias(str(view)))
    last = pl.DataFrame(known).max_horizontal()
    return pl.DataFrame({column.alias: values[column.alias] for column in columns} | {AVAILABLE_AT: last})


def _matched(
    reader: FeatureReader,
    view: Definition,
    names: list[str],
    times: np.ndarray,
    instruments: list[tuple[str, str, np.ndarray]],
) -> pl.DataFrame:
    parts = [pl.DataFrame(reader.versions.table(view).schema.empty_table()).select(names)]
    index, count, inputs = np.full(len(times), -1), 0, Inputs(reader.plan)
    for venue, symbol, own in instruments:
        own = own[np.argsort(times[own], kind="stable")]
        for asked in np.split(own, np.flatnonzero(np.diff(times[own] // DAY)) + 1):
            day, at = Day(venue, symbol, day_of(times[asked[0]])), times[asked]
            rows, patience = _rows(reader, inputs, view, day, at)
            if rows is not None:
                starts = np.append(micros(rows, "ts"), NEVER)
                first = np.searchsorted(starts, at)
                near = starts[first] - patience <= at
                # Of several rows with one ts, the last describes the market after all of them.
                parts.append(rows.select(names)[np.searchsorted(starts, starts[first[near]], "right") - 1])
                index[asked[near]] = np.arange(count, count + parts[-1].height)
                count += parts[-1].height
    return pl.concat(parts).select(pl.all().gather(pl.Series(index).replace(-1, None)))


def _rows(
    reader: FeatureReader, inputs: Inputs, view: Definition, day: Day, times: np.ndarray
) -> tuple[pl.DataFrame | None, int]:
    """Label rows in order of `ts`, and how long after a request one may start.

    A built-in label is evaluated at the very times. A user's code is not at hand, so its stored rows are used.
    """
    stored, built_in = reader.plan.served(view, day), built_in_views().get(str(view))
    if stored is None:
        return None, 0
    if built_in is not None:
        span = inputs.whole_day(view, day)
        return compute(built_in, inputs.load(view, span), span, np.unique(times)), 0
    patience, files = reader.max_age(view, day), [stored]
    if times[-1] + patience >= midnight(day.date) + DAY and (
        later := reader.plan.served(view, day.shifted(1))
    ):
        files.append(later)
    return pl.concat(pl.DataFrame(reader.lake.parquet(each).read()) for each in files), patience
