"""Labels at the times of requests. A label never starts before its request, as it would overlap the features."""

import numpy as np
import polars as pl

from depthstore.feature_store.build.compute import compute
from depthstore.feature_store.build.inputs import Inputs
from depthstore.feature_store.read.features import Column, FeatureReader, by_view
from depthstore.feature_store.read.requests import times_of
from depthstore.features.arrays import micros
from depthstore.features.view import LABEL_START, Definition
from depthstore.lake import Day
from depthstore.market.timeline import NEVER, default_max_age
from depthstore.times import DAY, day_of, midnight

AVAILABLE_AT = "label_available_at"


def label_columns(reader: FeatureReader, requests: pl.DataFrame, columns: list[Column]) -> pl.DataFrame:
    """A row for each request: its labels, when the first of them starts, and when the last became known."""
    times, instruments, known = times_of(requests), reader.instruments(requests), []
    starts = []
    values: dict[str, pl.Series] = {}
    for view, group in by_view(columns):
        names = ["available_at", LABEL_START, *(column.name for column in group)]
        rows = _matched(reader, view, names, times, instruments)
        values |= {column.alias: rows[column.name] for column in group}
        known.append(rows["available_at"].alias(str(view)))
        starts.append(rows[LABEL_START].alias(str(view)))
    stamps = {
        LABEL_START: pl.DataFrame(starts).min_horizontal(),
        AVAILABLE_AT: pl.DataFrame(known).max_horizontal(),
    }
    return pl.DataFrame({column.alias: values[column.alias] for column in columns} | stamps)


def _matched(
    reader: FeatureReader,
    view: Definition,
    names: list[str],
    times: np.ndarray,
    instruments: list[tuple[str, str, np.ndarray]],
) -> pl.DataFrame:
    parts = [_with_start(pl.DataFrame(reader.versions.table(view).schema.empty_table())).select(names)]
    index, count, inputs = np.full(len(times), -1), 0, Inputs(reader.plan)
    for venue, symbol, own in instruments:
        own = own[np.argsort(times[own], kind="stable")]
        for asked in np.split(own, np.flatnonzero(np.diff(times[own] // DAY)) + 1):
            day, at = Day(venue, symbol, day_of(times[asked[0]])), times[asked]
            rows, max_wait = _rows(reader, inputs, view, day, at)
            if rows is not None:
                starts = np.append(micros(rows, "ts"), NEVER)
                first = np.searchsorted(starts, at)
                near = starts[first] - max_wait <= at
                # Of several rows with one ts, the last describes the market after all of them.
                parts.append(
                    _with_start(rows).select(names)[np.searchsorted(starts, starts[first[near]], "right") - 1]
                )
                index[asked[near]] = np.arange(count, count + parts[-1].height)
                count += parts[-1].height
    return pl.concat(parts).select(pl.all().gather(pl.Series(index).replace(-1, None)))


def _with_start(rows: pl.DataFrame) -> pl.DataFrame:
    return rows if LABEL_START in rows.columns else rows.with_columns(pl.col("ts").alias(LABEL_START))


def _rows(
    reader: FeatureReader, inputs: Inputs, view: Definition, day: Day, times: np.ndarray
) -> tuple[pl.DataFrame | None, int]:
    """Label rows in order of `ts`, and how long after a request one may start.

    A built-in label is evaluated at the very times. A user's code is not at hand, so its stored rows are used.
    """
    stored, built_in = reader.plan.served(view, day), reader.built_in_label(view)
    if stored is None:
        return None, 0
    if built_in is not None:
        span = inputs.whole_day(day)
        return compute(built_in, inputs.load(built_in.definition, span), span, np.unique(times)), 0
    max_wait, files = view.max_age, [stored]
    if max_wait is None:
        max_wait = max(default_max_age(view.cadence or 0), int(reader.source_ages(view, day, times).max()))
    if times[-1] + max_wait >= midnight(day.date) + DAY and (
        later := reader.plan.served(view, day.shifted(1))
    ):
        files.append(later)
    return pl.concat(pl.DataFrame(reader.lake.parquet(each).read()) for each in files), max_wait
