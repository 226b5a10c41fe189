"""The point-in-time row finder: for each time, an instrument's last row that was available and still good."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from depthstore.errors import DepthstoreError
from depthstore.lake.delta_log import Stored
from depthstore.lake.lake import Lake
from depthstore.lake.tables import Day
from depthstore.market.companions import companion
from depthstore.times import DAY, MINUTE, SECOND, midnight

SHORTEST_MAX_AGE = 5 * SECOND
_CADENCE_ROWS = 1_024
_THREADED_ROWS = 8_192
_NO_GAPS = np.empty((0, 2), np.int64)


def default_max_age(cadence: int) -> int:
    return max(2 * cadence, SHORTEST_MAX_AGE)


def micros(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return np.asarray(column.to_numpy()).view(np.int64)


def in_gap(gaps: np.ndarray, times: np.ndarray, available_at: np.ndarray) -> np.ndarray:
    """Whether a gap that was known at each time outlasts its row. `gaps` has `detected_at` and `end_at`."""
    gaps = gaps[np.argsort(gaps[:, 0])]
    latest_end = np.append(np.iinfo(np.int64).min, np.maximum.accumulate(gaps[:, 1]))
    return np.asarray(latest_end[np.searchsorted(gaps[:, 0], times, "right")] > available_at)


@dataclass(frozen=True)
class Found:
    """`rows[index[i]]` answers the i-th time, and `index[i]` is -1 where nothing does."""

    rows: pa.Table
    index: np.ndarray

    def aligned(self) -> pa.Table:
        """One row for each time, all null where there is no answer."""
        return self.rows.take(pa.array(self.index, mask=self.index < 0))


class Timeline(NamedTuple):
    """One instrument's partitions of one table, and the rules for reading them.

    `days` are in order. `partition` is called only for the days that a read needs, and may raise.
    """

    days: Sequence[Day]
    partition: Callable[[Day], Stored | None]
    max_age: int | None
    """None for the default, which follows from `cadence`."""
    cadence: Callable[[Day], int]
    schema: pa.Schema
    void_in_gaps: Callable[[Day], bool]

    def allowed(self, day: Day, age: int) -> int:
        """Cap `age` at the day's maximum row age. The cadence costs a file read, so it is found only if needed."""
        if self.max_age is not None:
            return min(age, self.max_age)
        return age if age <= SHORTEST_MAX_AGE else min(age, default_max_age(self.cadence(day)))


class Lookup:
    """Files never change, so what it learns of one is kept. It keeps decoded rows too, up to `keep_bytes`."""

    def __init__(self, lake: Lake, keep_bytes: int = 0) -> None:
        self.lake, self._keep_bytes, self._kept_bytes = lake, keep_bytes, 0
        self._cadences: dict[str, int] = {}
        self._gaps: dict[str, np.ndarray] = {}
        self._starts: dict[str, np.ndarray] = {}
        self._kept: dict[tuple[str, int], pa.RecordBatch] = {}
        self._open: tuple[str, pq.ParquetFile] | None = None

    def books(
        self, venue: str, symbol: str, times: np.ndarray, columns: Sequence[str], max_age: int | None = None
    ) -> Found:
        """Rows of `books`, void in a known gap and past `max_age` microseconds."""
        log = self.lake.log("books")
        if log is None:
            raise DepthstoreError(f"The lake at {self.lake.address} has no books. Run `depthstore ingest`.")

        days = [day for day in self.lake.files("books") if day[:2] == (venue, symbol)]
        cadence = partial(self.cadence, "books")
        timeline = Timeline(days, log.files.get, max_age, cadence, log.table.schema, lambda day: True)
        return self.find(timeline, times, columns)

    def find(self, timeline: Timeline, times: np.ndarray, columns: Sequence[str]) -> Found:
        """The last row with `available_at <= t`, for microseconds in any order. Rows have `available_at` too."""
        names = list(dict.fromkeys(["available_at", *columns]))
        order = np.argsort(times)
        ordered = np.asarray(times, np.int64)[order]
        days = list(self._row_groups(timeline, ordered))
        large = not self._keep_bytes and sum(stored.rows > _THREADED_ROWS for _, stored, _ in days) > 1

        def last_rows(stored: Stored, groups: dict[int, slice]) -> list[pa.RecordBatch]:
            source, found = Lookup(self.lake) if large else self, []
            for group, asked in groups.items():
                rows = source.read(stored, group, names, threads=not large)
                last = np.searchsorted(micros(rows["available_at"]), ordered[asked], "right") - 1
                found.append(rows.take(last))
            return found

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            each_day = (pool.map if large else map)(
                last_rows, [day[1] for day in days], [day[2] for day in days]
            )
            parts = [part for found in each_day for part in found]
        rows = pa.table(pa.concat_batches(parts)) if parts else timeline.schema.empty_table().select(names)
        available, index, count = micros(rows["available_at"]), np.full(len(order), -1), 0
        for day, _, groups in days:
            asked = slice(groups[min(groups)].start, groups[max(groups)].stop)
            at = ordered[asked]
            own = np.arange(count, count := count + len(at))
            ages = at - available[own]
            good = ages <= timeline.allowed(day, int(ages.max()))
            gaps = self._gaps_since(timeline, day, int(at[-1]))
            if len(gaps) and timeline.void_in_gaps(day):
                good &= ~in_gap(gaps, at, available[own])
            index[order[asked]] = np.where(good, own, -1)
        return Found(rows, index)

    def cadence(self, table: str, day: Day) -> int:
        """The usual microseconds between a day's rows: the median over its first ones. Zero if unknown."""
        stored = self.lake.files(table).get(day)
        if stored is None or stored.rows < 2:
            return 0
        if stored.path not in self._cadences:
            steps = np.diff(micros(self.read(stored, 0, ["available_at"])["available_at"])[:_CADENCE_ROWS])
            steps = np.sort(steps[steps > 0])
            median = int(steps[(len(steps) - 1) // 2]) if len(steps) else 0
            # A few rows that are hours apart are what is left of a day, and not an hourly source.
            self._cadences[stored.path] = median if len(steps) >= 5 else min(median, MINUTE)
        return self._cadences[stored.path]

    def gap_file(self, day: Day) -> Stored | None:
        """The `gaps` partition of a day's books, if it has any row."""
        books, gaps = self.lake.files("books").get(day), self.lake.files("gaps").get(day)
        if books is None or gaps is None or gaps.fingerprint != books.fingerprint:
            gaps = companion(self.lake, "gaps", day)
        return gaps if gaps is not None and gaps.rows else None

    def read(
        self, stored: Stored, group: int, columns: Sequence[str], threads: bool = True
    ) -> pa.RecordBatch:
        kept = self._kept.pop((stored.path, group), None)
        names = [] if kept is None else kept.schema.names
        if missing := [name for name in columns if name not in names]:
            try:
                rows = self.file(stored).read_row_group(
                    group, missing, use_threads=threads and stored.rows > _THREADED_ROWS
                )
            except (pa.ArrowInvalid, OSError) as error:
                raise DepthstoreError(
                    f"{self.lake.storage.uri(stored.path)} is damaged ({error}). Run `depthstore check`, then "
                    "`depthstore build`."
                ) from None
            (new,) = rows.combine_chunks().to_batches()
            names += new.schema.names
            kept = new if kept is None else pa.record_batch([*kept.columns, *new.columns], names)
            self._kept_bytes += new.get_total_buffer_size()
        assert kept is not None
        self._kept[stored.path, group] = kept
        while self._kept and self._kept_bytes > self._keep_bytes:
            oldest = self._kept.pop(next(iter(self._kept)))
            self._kept_bytes -= oldest.get_total_buffer_size()
        return kept if names == columns else kept.select(columns)

    def file(self, stored: Stored) -> pq.ParquetFile:
        if self._open is None or self._open[0] != stored.path:
            self._open = (stored.path, self.lake.parquet(stored))
        return self._open[1]

    def starts(self, stored: Stored) -> np.ndarray:
        """The first `available_at` of each row group."""
        if stored.path not in self._starts:
            self._starts[stored.path] = self.minima(stored, "available_at")
        return self._starts[stored.path]

    def minima(self, stored: Stored, name: str) -> np.ndarray:
        """The earliest value of a time column in each row group, from the footer."""
        footer = self.file(stored).metadata
        column = next(i for i in range(footer.num_columns) if footer.schema.column(i).name == name)
        groups = map(footer.row_group, range(footer.num_row_groups))
        return np.array([each.column(column).statistics.min_raw for each in groups])

    def _row_groups(
        self, timeline: Timeline, ordered: np.ndarray
    ) -> Iterator[tuple[Day, Stored, dict[int, slice]]]:
        """Files, with the times that each row group answers. Those before a day's first row go back a day."""
        end = len(ordered)
        midnights = [midnight(day.date) for day in timeline.days]
        firsts = np.searchsorted(ordered, midnights).tolist()
        for day, start, first in reversed(list(zip(timeline.days, midnights, firsts, strict=True))):
            if first >= end:
                continue
            least_age = int(ordered[first]) - (start + DAY - 1)
            if least_age > timeline.allowed(day, least_age):
                end = first
                continue
            stored = timeline.partition(day)
            if stored is None or not stored.rows:
                continue
            edges = [*np.searchsorted(ordered[:end], self.starts(stored)).tolist(), end]
            if groups := {group: slice(a, b) for group, (a, b) in enumerate(pairwise(edges)) if a < b}:
                yield day, stored, groups
            end = edges[0]

    def _gaps_since(self, timeline: Timeline, day: Day, until: int) -> np.ndarray:
        later = range(timeline.allowed(day, until - midnight(day.date) - DAY) // DAY + 2)
        days = (day._replace(date=date.fromordinal(day.date.toordinal() + n)) for n in later)
        return np.concatenate([self._gaps_of(each) for each in days])

    def _gaps_of(self, day: Day) -> np.ndarray:
        books = self.lake.files("books").get(day)
        if books is None or self.lake.log("gaps") is None:
            return _NO_GAPS
        if books.path not in self._gaps:
            stored = self.gap_file(day)
            rows = self.lake.parquet(stored).read(["detected_at", "end_at"]) if stored else None
            self._gaps[books.path] = np.column_stack([*map(micros, rows.columns)]) if rows else _NO_GAPS
        return self._gaps[books.path]
