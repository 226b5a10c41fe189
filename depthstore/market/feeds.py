"""The timelines of a lake's books, trades and series."""

from collections.abc import Iterable
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from depthstore.lake import Day, Lake, Stored, fingerprint
from depthstore.market import series_ages, trade_gaps
from depthstore.market.companions import companion
from depthstore.market.lookup import micros
from depthstore.market.series import EVENTS, FUNDING, is_series, series_names
from depthstore.market.series_ages import Track
from depthstore.market.stored_stream import snapshot_reach
from depthstore.market.timeline import NO_SPANS, SHORTEST_MAX_AGE, Timeline, between, max_ages
from depthstore.market.trade_gaps import TRADE_GAPS
from depthstore.market.verdicts import VERDICT_TABLES, Verdicts
from depthstore.times import DAY, midnight

_MOST_KEPT_ROWS = 2_000_000


class Feeds:
    """`table` is `books`, `trades` or a series throughout. Files never change, so what is learnt of them is kept."""

    def __init__(self, lake: Lake) -> None:
        self._lake = lake
        self._kept_times = lru_cache(4)(self._read_times)
        self._spans = lru_cache(4_096)(self._find_spans)
        self._trade_gaps = lru_cache(4_096)(self._read_trade_gaps)
        self.faults = lru_cache(4_096)(self._faults)
        self.snapshot_reach = lru_cache(4_096)(partial(snapshot_reach, lake))
        self.fingerprint = lru_cache(None)(self._fingerprint)

    @classmethod
    def of(cls, lake: Lake) -> "Feeds":
        return lake.cached(cls, *VERDICT_TABLES, "gaps", TRADE_GAPS.name, *series_names(lake))

    def timeline(self, table: str, days: Iterable[Day], ahead: bool = True) -> Timeline:
        """Of these days, less those that are held back. Without `ahead`, no later day's books are evidence."""
        served = (day for day in days if not Verdicts.of(self._lake).is_held_back(day))
        return Timeline(np.concatenate([NO_SPANS, *(self._spans(table, day, ahead) for day in served)]))

    def max_ages(self, table: str, day: Day, times: np.ndarray) -> np.ndarray:
        """How long a row that became available at each of these times of the day stays good."""
        if is_state(table):
            return series_ages.ages_at(self._tracks(table, day), times)
        return max_ages(self._feed(table, day.shifted(-1), day), times)

    def gap_file(self, day: Day) -> Stored | None:
        """The `gaps` partition of a day's books, if it has any row."""
        books, gaps = self._lake.files("books").get(day), self._lake.files("gaps").get(day)
        if books and self._lake.log("gaps") and (gaps is None or gaps.fingerprint != books.fingerprint):
            gaps = companion(self._lake, "gaps", day)
        return gaps if books and gaps and gaps.rows else None

    def _faults(self, table: str, day: Day) -> np.ndarray:
        """The last row before and the first row after each loss that a day's files prove."""
        if is_state(table):
            return NO_SPANS
        if table != "books":
            rows = self._trade_gaps(table, day)
            return _spans_of(rows.filter(pc.is_in(rows["cause"], pa.array(trade_gaps.FAULTS)))) - [0, 1]
        return _spans_of(self._lake.parquet(stored).read()) if (stored := self.gap_file(day)) else NO_SPANS

    def _fingerprint(self, table: str, day: Day, ahead: bool) -> str:
        """Of all that a day's timeline is made from."""
        if table in EVENTS:
            return trade_gaps.provenance(self._lake, day, table).fingerprint
        reach = range(-series_ages.days_before(table), 1) if is_state(table) else range(-1, 1 + ahead)
        files = (self._lake.files(table).get(day.shifted(by)) for by in reach)
        return fingerprint([stored and stored.fingerprint for stored in files])

    def _read_trade_gaps(self, table: str, day: Day) -> pa.Table:
        """They are worked out afresh for liquidations, and if the table is not up to date."""
        made = trade_gaps.provenance(self._lake, day, table)
        if table != "trades" or not self._lake.is_current(TRADE_GAPS.name, day, made):
            return trade_gaps.find_gaps(self._lake, day, table)
        stored = self._lake.files(TRADE_GAPS.name)[day]
        return (
            self._lake.parquet(stored).read(use_threads=False)
            if stored.rows
            else TRADE_GAPS.schema.empty_table()
        )

    def _find_spans(self, table: str, day: Day, ahead: bool) -> np.ndarray:
        start, end = midnight(day.date), midnight(day.date) + DAY
        if table in EVENTS:
            return between(_spans_of(self._trade_gaps(table, day)), start, end)
        if is_state(table):
            spans = np.concatenate([track.spans() for track in self._tracks(table, day)]).clip(start, end)
            return np.asarray(spans[spans[:, 0] < spans[:, 1]])
        days = [day.shifted(by) for by in range(-1, 1 + ahead)]
        times = self._feed(table, *days)
        if not len(times):
            return NO_SPANS
        flags = [self._flags(stored) for stored in self._files(table, days)]
        resumes, has_ids = (np.concatenate(each) for each in zip(*flags, strict=True))
        faults = np.concatenate([self.faults(table, each) for each in days])
        return book_spans(times, resumes, has_ids, faults, start, end)

    def _tracks(self, table: str, day: Day) -> list[Track]:
        days = [day.shifted(by) for by in range(-series_ages.days_before(table), 1)]
        if table != FUNDING.name:
            return series_ages.tracks(table, {"available_at": self._feed(table, *days)})
        names = list(series_ages.FUNDING_COLUMNS)
        parts = [self._lake.parquet(stored).read(names) for stored in self._files(table, days)]
        rows = pa.concat_tables([FUNDING.schema.empty_table().select(names), *parts])
        columns = {name: rows[name].to_numpy() for name in names}
        return series_ages.tracks(
            table, columns | {name: micros(rows[name]) for name in ("ts", "available_at")}
        )

    def _files(self, table: str, days: Iterable[Day]) -> list[Stored]:
        return [stored for stored in map(self._lake.files(table).get, days) if stored and stored.rows]

    def _feed(self, table: str, *days: Day) -> np.ndarray:
        times = [*map(self._times, self._files(table, days))]
        return times[0] if len(times) == 1 else np.concatenate([np.empty(0, np.int64), *times])

    def _times(self, stored: Stored) -> np.ndarray:
        return self._read_times(stored) if stored.rows > _MOST_KEPT_ROWS else self._kept_times(stored)

    def _read_times(self, stored: Stored) -> np.ndarray:
        times, start = np.empty(stored.rows, np.int64), 0
        for rows in self._lake.parquet(stored).iter_batches(columns=["available_at"], use_threads=False):
            times[start : (start := start + len(rows))] = micros(rows["available_at"])
        return times

    def _flags(self, stored: Stored) -> tuple[np.ndarray, np.ndarray]:
        """For each book, whether it follows a gap, and whether it is of a stream with ids."""
        file = self._lake.parquet(stored)
        # A day has one feed, so its first book speaks for all.
        first = next(file.iter_batches(1, [0], ["replayed", "update_id"], use_threads=False)).to_pylist()[0]
        if not first["replayed"]:
            return np.zeros(stored.rows, np.bool_), np.zeros(stored.rows, np.bool_)
        resumes = file.read(["after_gap"], use_threads=False)["after_gap"].to_numpy()
        return resumes, np.full(stored.rows, first["update_id"] is not None)


def book_spans(
    times: np.ndarray, resumes: np.ndarray, has_ids: np.ndarray, faults: np.ndarray, start: int, end: int
) -> np.ndarray:
    """The spans from `start` to `end` in which books of these times lost no data. The flags are as in `_flags`."""
    # Unbroken ids prove that a silence was real. Any other is lost once it outlasts the trailing pace.
    silent = np.flatnonzero((np.diff(times) > SHORTEST_MAX_AGE) & ~has_ids[1:])
    following = np.append(times[silent + 1], end + DAY)
    silent = np.append(silent, len(times) - 1)
    broken = np.flatnonzero(resumes[1:])
    gaps = [
        np.array([[start - DAY, times[0]]]),
        np.column_stack([times[silent] + max_ages(times, times[silent]) + 1, following]),
        np.column_stack([np.minimum(times[broken], times[broken + 1] - 1), times[broken + 1]]),
        faults,
    ]
    return between(np.concatenate(gaps), start, end)


def is_state(table: str) -> bool:
    """Whether it is a series in which each row takes the place of the last."""
    return is_series(table) and table not in EVENTS


def _spans_of(rows: pa.Table) -> np.ndarray:
    return np.column_stack([micros(rows["start_at"]), micros(rows["end_at"])]) if rows.num_rows else NO_SPANS
