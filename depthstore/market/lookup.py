"""The point-in-time row finder: for each time, an instrument's last row that was available and still good."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from depthstore.errors import DepthstoreError
from depthstore.lake.delta_log import Stored
from depthstore.lake.lake import Lake
from depthstore.lake.tables import Day
from depthstore.market.schemas import TRADES
from depthstore.market.timeline import NO_SPANS, in_gap
from depthstore.times import DAY, midnight

_THREADED_ROWS = 8_192
_VALUE_BYTES = 8


def micros(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return np.asarray(column.to_numpy()).view(np.int64)


@dataclass(frozen=True)
class Found:
    """`rows[index[i]]` answers the i-th time, and `index[i]` is -1 where nothing does."""

    rows: pa.Table
    index: np.ndarray

    def aligned(self) -> pa.Table:
        """One row for each time, all null where there is no answer."""
        return self.rows.take(pa.array(self.index, mask=self.index < 0))


class RowSource(NamedTuple):
    """One instrument's partitions of one table, and the rules for reading them."""

    days: Sequence[Day]
    """In order."""
    partition: Callable[[Day], Stored | None]
    """Called only for the days that a read needs. It may raise."""
    schema: pa.Schema
    max_age: int
    longer_ages: Callable[[Day, np.ndarray], np.ndarray] | None
    """For rows of a day at these times, the ages that a slow source allows. It opens files, so it is called last."""
    gaps: Callable[[Day, Day], np.ndarray]
    """For the rows of one day, the losses that are on record for that day or a later one."""

    def allows(self, day: Day, available_at: np.ndarray, ages: np.ndarray) -> np.ndarray:
        good = ages <= self.max_age
        if self.longer_ages and not good.all():
            good[~good] = ages[~good] <= self.longer_ages(day, available_at[~good])
        return good


class Lookup:
    """Files never change, so what it learns of one is kept. It keeps decoded rows too, up to `keep_bytes`."""

    def __init__(self, lake: Lake, keep_bytes: int = 0) -> None:
        self.lake, self._keep_bytes, self._kept_bytes = lake, keep_bytes, 0
        self._starts: dict[str, np.ndarray] = {}
        self._kept: dict[tuple[str, int | None], pa.RecordBatch] = {}
        self._open: tuple[str, pq.ParquetFile] | None = None

    def find(self, source: RowSource, times: np.ndarray, columns: Sequence[str]) -> Found:
        """The last row with `available_at <= t`, for microseconds in any order. Rows have `available_at` too."""
        names = list(dict.fromkeys(["available_at", *columns]))
        order = np.argsort(times)
        ordered = np.asarray(times, np.int64)[order]
        days = list(self._row_groups(source, ordered))
        parts = self._last_rows([(stored, groups) for _, stored, groups in days], ordered, names)
        rows = pa.table(pa.concat_batches(parts)) if parts else source.schema.empty_table().select(names)
        available, index, count = micros(rows["available_at"]), np.full(len(order), -1), 0
        for day, _, groups in days:
            asked = _all_of(groups)
            at = ordered[asked]
            own = np.arange(count, count := count + len(at))
            good = source.allows(day, available[own], at - available[own])
            # A loss is on record for the day on which it was detected, which can be the next.
            later = range((int(at[good].max(initial=0)) - midnight(day.date)) // DAY + 2)
            if len(gaps := np.concatenate([NO_SPANS, *(source.gaps(day, day.shifted(n)) for n in later)])):
                good &= ~in_gap(gaps, at, available[own])
            index[order[asked]] = np.where(good, own, -1)
        return Found(rows, index)

    def _last_rows(
        self, files: Sequence[tuple[Stored, dict[int, slice]]], ordered: np.ndarray, names: Sequence[str]
    ) -> list[pa.RecordBatch]:
        """For each row group in turn, its last row at each of the times that it answers."""
        wanted: list[tuple[Stored, int | None, slice]] = []
        for stored, groups in files:
            # Many small reads of scattered times are quicker on one batch than on each of its row groups.
            fits = 2 * stored.rows * len(names) * _VALUE_BYTES <= self._keep_bytes
            if fits and ((stored.path, None) in self._kept or 2 * len(groups) > len(self.starts(stored)) > 1):
                wanted.append((stored, None, _all_of(groups)))
            else:
                wanted += [(stored, *each) for each in groups.items()]
        large = sum(stored.rows > _THREADED_ROWS for stored, _, _ in wanted)
        threads = 1 if self._keep_bytes or large < 2 else pa.cpu_count()

        def last_rows(share: np.ndarray) -> list[pa.RecordBatch]:
            lookup, found = self if threads == 1 else Lookup(self.lake), []
            for stored, group, asked in map(wanted.__getitem__, share):
                rows = lookup.read(stored, group, names, threads=threads == 1)
                found.append(
                    rows.take(micros(rows["available_at"]).searchsorted(ordered[asked], "right") - 1)
                )
            return found

        shares = np.array_split(np.arange(len(wanted)), threads)
        if threads == 1:
            return last_rows(shares[0])
        with ThreadPoolExecutor(threads) as pool:
            return [part for found in pool.map(last_rows, shares) for part in found]

    def read(
        self, stored: Stored, group: int | None, columns: Sequence[str], threads: bool = True
    ) -> pa.RecordBatch:
        """A row group or, for None, the whole file."""
        kept = self._kept.pop((stored.path, group), None)
        names = [] if kept is None else kept.schema.names
        if missing := [name for name in columns if name not in names]:
            try:
                file = self.file(stored)
                groups = range(file.num_row_groups) if group is None else [group]
                rows = file.read_row_groups(
                    groups, missing, use_threads=threads and stored.rows > _THREADED_ROWS
                )
            except (pa.ArrowInvalid, OSError) as error:
                raise DepthstoreError(
                    f"{self.lake.storage.uri(stored.path)} is damaged ({error}). Run `depthstore check`, then "
                    "`depthstore build`."
                ) from None
            # Files of the first release lack the columns that were added since.
            for name in sorted({*missing} & {*TRADES.added} - {*rows.column_names}):
                count = sum(file.metadata.row_group(each).num_rows for each in groups)
                rows = rows.append_column(name, pa.nulls(count, TRADES.schema.field(name).type))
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
        self, source: RowSource, ordered: np.ndarray
    ) -> Iterator[tuple[Day, Stored, dict[int, slice]]]:
        """Files, with the times that each row group answers. Those before a day's first row go back a day."""
        end = len(ordered)
        midnights = [midnight(day.date) for day in source.days]
        firsts = np.searchsorted(ordered, midnights).tolist()
        for day, start, first in reversed(list(zip(source.days, midnights, firsts, strict=True))):
            if first >= end:
                continue
            least_age = int(ordered[first]) - (start + DAY - 1)
            if least_age > max(source.max_age, DAY if source.longer_ages else 0):
                end = first
                continue
            stored = source.partition(day)
            if stored is None or not stored.rows:
                continue
            edges = [*np.searchsorted(ordered[:end], self.starts(stored)).tolist(), end]
            if groups := {group: slice(a, b) for group, (a, b) in enumerate(pairwise(edges)) if a < b}:
                yield day, stored, groups
            end = edges[0]


def _all_of(groups: dict[int, slice]) -> slice:
    return slice(groups[min(groups)].start, groups[max(groups)].stop)
