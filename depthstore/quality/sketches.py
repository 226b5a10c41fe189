"""Summing up each column of each view's day in a few numbers, so that a month's profile reads no view again."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.features.view import LABEL_START, STAMPS, Definition
from depthstore.lake import Day, Derivation, Lake, Provenance, Stored, Upstream, fingerprint
from depthstore.lake.derivation import Among, Made, Wanted
from depthstore.quality.reading import row_groups
from depthstore.quality.results import PROFILED, VIEW_SKETCHES

DEFINITION = "view_sketches@1"
POINTS = 50
"""Each stands for an equal share of a day's values, so a merged quantile is off by at most 1% of the rows."""
_RANKS = (np.arange(POINTS) + 0.5) / POINTS
_MOST_SORTED = 50_000
"""The points of a larger day come from a random sample of about so many rows."""
_ROW_GROUP_ROWS = 8_192
_FLOAT = pa.float64()
_Files = dict[str, dict[Day, Stored]]
"""One date's files that have rows, by view."""


class Sketches(Derivation):
    """A partition is one date of all views and instruments. It keeps what it has of the files that are unchanged."""

    name, group, tables = VIEW_SKETCHES.name, "profiles", (VIEW_SKETCHES,)

    def __init__(self, views: Sequence[Definition]) -> None:
        self._tables = {str(view): view.table_name for view in views}
        self.upstream = tuple(map(Upstream, self._tables.values()))

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        return {(on,): _provenance(files) for on, files in self._by_date(lake).items() if among((on,))}

    def make(self, lake: Lake, key: tuple[date]) -> Made:
        files, stored = self._by_date(lake)[key[0]], lake.files(self.name).get(key)
        new = {
            _mark(day, each): (view, day, each) for view, own in files.items() for day, each in own.items()
        }
        parts = []
        if stored and stored.path not in lake.damaged:
            parts.append(
                lake.scan(VIEW_SKETCHES, [key])
                .filter(pl.col("made_from").is_in([*new]))
                .drop("date")
                .collect()
            )
            new = {name: new[name] for name in new.keys() - set(parts[0]["made_from"].unique())}
        if new:
            parts.append(self._sketches(lake, new.values()))
        rows = pl.concat(parts).sort("symbol", *(name for name in PROFILED if name != "symbol"))
        yield VIEW_SKETCHES, lake.stage(VIEW_SKETCHES, key, _provenance(files), rows, _ROW_GROUP_ROWS)

    def _sketches(self, lake: Lake, files: Iterable[tuple[str, Day, Stored]]) -> pl.DataFrame:
        columns = lake.cached(self._columns, *self._tables.values())
        about, nulls, points = [], [], []
        for view, day, stored in files:
            about.append((day.venue, day.symbol, view, columns[view], _mark(day, stored), stored.rows))
            counts, values = _sketch(lake, stored, columns[view])
            nulls.append(counts)
            points.append(values)
        rows = pl.DataFrame(about, [*PROFILED, "made_from", "rows"], orient="row").explode("column_name")
        rows = rows.with_columns(nulls=np.concatenate(nulls), points=np.concatenate(points))
        return rows.with_columns(
            pl.when(pl.col("points").arr.first().is_not_nan()).then(pl.col("points").arr.to_list())
        )

    def _columns(self, lake: Lake) -> dict[str, list[str]]:
        logs = {view: log for view, table in self._tables.items() if (log := lake.log(table))}
        return {
            view: [name for name in log.table.schema.names if name not in (*STAMPS, LABEL_START)]
            for view, log in logs.items()
        }

    def _by_date(self, lake: Lake) -> dict[date, _Files]:
        return lake.cached(self._group_by_date, *self._tables.values())

    def _group_by_date(self, lake: Lake) -> dict[date, _Files]:
        found: dict[date, _Files] = defaultdict(lambda: defaultdict(dict))
        for view, table in self._tables.items():
            for day, stored in lake.files(table).items():
                if stored.rows:
                    found[day.date][view][day] = stored
        return found


def _mark(day: Day, stored: Stored) -> str:
    """Instruments that come from one file can share a fingerprint."""
    return f"{stored.fingerprint} {day.venue} {day.symbol}"


def _provenance(files: _Files) -> Provenance:
    marks = {view: fingerprint([each.fingerprint for each in own.values()]) for view, own in files.items()}
    return Provenance(DEFINITION, marks)


def _sketch(lake: Lake, stored: Stored, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each column's count of nulls, and its points, which are NaN if it has no number."""
    nulls, parts = np.zeros(len(names), np.int64), []
    random = np.random.default_rng(0) if stored.rows > _MOST_SORTED else None
    for rows in row_groups(lake, stored, names):
        nulls += [column.null_count for column in rows.columns]
        if random is not None:
            rows = rows.filter(random.random(rows.num_rows) < _MOST_SORTED / stored.rows)
        numbers = pa.RecordBatch.from_arrays(list(map(_numbers, rows.columns)), names)
        parts.append(numbers.to_tensor(null_to_nan=True, row_major=False).to_numpy().T)
    values = np.concatenate(parts, axis=1)
    values.sort()  # NaN goes last.
    counts = values.shape[1] - np.isnan(values).sum(axis=1)
    return nulls, values[np.arange(len(names))[:, None], (counts[:, None] * _RANKS).astype(np.int64)]


def _numbers(column: pa.Array) -> pa.Array:
    kind = column.type
    if kind == _FLOAT:
        return column
    is_number = pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)
    return column.cast(_FLOAT, safe=False) if is_number else pa.nulls(len(column), _FLOAT)
