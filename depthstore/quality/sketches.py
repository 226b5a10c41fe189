"""Summing up each column of each view's day in a few numbers, so that a month's profile reads no view again."""

from collections import defaultdict
from collections.abc import Sequence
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
_Files = dict[str, dict[Day, Stored]]
"""One date's files that have rows, by view."""


class Sketches(Derivation):
    """A partition is one date of all views and instruments. It keeps what it has of the files that are unchanged."""

    name, group, tables = VIEW_SKETCHES.name, "quality", (VIEW_SKETCHES,)

    def __init__(self, views: Sequence[Definition]) -> None:
        self._tables = {str(view): view.table_name for view in views}
        self.upstream = tuple(map(Upstream, self._tables.values()))

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        return {(on,): _provenance(files) for on, files in self._by_date(lake).items() if among((on,))}

    def make(self, lake: Lake, key: tuple[date]) -> Made:
        files, stored = self._by_date(lake)[key[0]], lake.files(self.name).get(key)
        before = lake.scan(VIEW_SKETCHES, [key] if stored and stored.path not in lake.damaged else [])
        paths = [_name(each) for own in files.values() for each in own.values()]
        parts = [before.filter(pl.col("file").is_in(paths)).drop("date").collect()]
        kept = set(parts[0]["file"].unique())
        for view, own in files.items():
            if new := {day: each for day, each in own.items() if _name(each) not in kept}:
                parts.append(_sketches(lake, view, self._tables[view], new))
        rows = pl.concat(parts).sort("symbol", *(name for name in PROFILED if name != "symbol"))
        yield VIEW_SKETCHES, lake.stage(VIEW_SKETCHES, key, _provenance(files), rows, _ROW_GROUP_ROWS)

    def _by_date(self, lake: Lake) -> dict[date, _Files]:
        return lake.cached(self._group_by_date, *self._tables.values())

    def _group_by_date(self, lake: Lake) -> dict[date, _Files]:
        found: dict[date, _Files] = defaultdict(lambda: defaultdict(dict))
        for view, table in self._tables.items():
            for day, stored in lake.files(table).items():
                if stored.rows:
                    found[day.date][view][day] = stored
        return found


def _name(stored: Stored) -> str:
    return stored.path.rpartition("/")[2]


def _provenance(files: _Files) -> Provenance:
    marks = {view: fingerprint([each.fingerprint for each in own.values()]) for view, own in files.items()}
    return Provenance(DEFINITION, marks)


def _sketches(lake: Lake, view: str, table: str, files: dict[Day, Stored]) -> pl.DataFrame:
    log = lake.log(table)
    assert log is not None
    names = [name for name in log.table.schema.names if name not in (*STAMPS, LABEL_START)]
    nulls, points = zip(*(_sketch(lake, stored, names) for stored in files.values()), strict=True)
    days = pl.DataFrame(
        [(day.venue, day.symbol, _name(stored), stored.rows) for day, stored in files.items()],
        ["venue", "symbol", "file", "rows"],
        orient="row",
    )
    rows = days.join(
        pl.DataFrame({"column_name": names}),
        how="cross",
        maintain_order="left_right",
    )
    return rows.with_columns(
        view=pl.lit(view), nulls=np.concatenate(nulls), points=pl.Series(np.concatenate(points)).arr.to_list()
    ).select(VIEW_SKETCHES.schema.names)


def _sketch(lake: Lake, stored: Stored, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each column's count of nulls, and its points, which are NaN if it has no number."""
    nulls, parts = np.zeros(len(names), np.int64), []
    random = np.random.default_rng(0) if stored.rows > _MOST_SORTED else None
    for rows in row_groups(lake, stored, names):
        nulls += [column.null_count for column in rows.columns]
        if random is not None:
            rows = rows.filter(random.random(rows.num_rows) < _MOST_SORTED / stored.rows)
        parts.append(np.stack(list(map(_numbers, rows.columns))))
    values = np.sort(np.concatenate(parts, axis=1))  # NaN goes last.
    counts = np.count_nonzero(values == values, axis=1)
    return nulls, np.take_along_axis(values, (counts[:, None] * _RANKS).astype(np.int64), axis=1)


def _numbers(column: pa.Array) -> np.ndarray:
    kind = column.type
    if kind != pa.float64():
        if not (pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
            return np.full(len(column), np.nan)
        column = column.cast(pa.float64(), safe=False)
    return np.asarray(column.to_numpy(zero_copy_only=False))
