"""Reading a view's inputs from the lake: only the row groups and columns in its reach, and no held-back day."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.feature_store.build.compute import SPAN_INPUTS, Frames, compute, numbered
from depthstore.feature_store.build.plan import ViewPlan, days_in_reach, looks_ahead
from depthstore.features.arrays import TIME, micros, null_unless
from depthstore.features.view import COVERAGE_INPUTS, LABEL_START, STAMPS, Definition, Span, View
from depthstore.lake import Day, Stored
from depthstore.market import lookup
from depthstore.market.schemas import GAPS, TRADES, books_table
from depthstore.market.soundness import PROOF_COLUMNS, without_unproven
from depthstore.times import DAY, HOUR, day_of, midnight

_PIECE_ROWS = 200_000
_ALWAYS = ("ts", "available_at", "release_at", "known_at")


def columns_of(view: Definition, name: str, present: Sequence[str]) -> list[str]:
    """The columns of an input that the view asked for, and its stamps."""
    wanted = view.inputs[name]
    if wanted is None or name in SPAN_INPUTS:
        return list(present)
    if absent := {*wanted} - {*present}:
        raise DepthstoreError(f"{view} asks for the column {min(absent)!r}, which {name} does not have.")
    return list(dict.fromkeys([*(each for each in _ALWAYS if each in present), *wanted]))


def span_frame(spans: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame(
        [pl.Series(name, spans[:, i], pl.Int64).cast(TIME) for i, name in enumerate(("start_at", "end_at"))]
    )


class Inputs:
    def __init__(self, plan: ViewPlan) -> None:
        self.plan, self.lake = plan, plan.lake

    def whole_day(self, day: Day) -> Span:
        return Span(day.venue, day.symbol, midnight(day.date), midnight(day.date) + DAY)

    def rows(self, view: View, day: Day) -> pl.DataFrame | None:
        """A view's partition. A large day is computed in pieces, so that its inputs are never all in memory."""
        definition = view.definition
        span, largest = self.whole_day(day), self.largest(definition, day)
        edges = [span.start, span.end]
        if (
            largest
            and largest.rows > _PIECE_ROWS
            and not definition.restarts_daily
            and definition.lookback <= HOUR
        ):
            starts = self.plan.lookup.starts(largest)
            edges[1:1] = starts[:: max(1, len(starts) * _PIECE_ROWS // largest.rows)][1:].tolist()
        pieces = (span._replace(start=start, end=end) for start, end in pairwise(edges))
        parts = (compute(view, self.load(definition, piece), piece) for piece in pieces)
        found = [part for part in parts if part is not None and part.height]
        if not found:
            return None
        rows = found[0] if len(found) == 1 else pl.concat(found, how="vertical_relaxed")
        return numbered(self._guarded(definition, day, self._with_sequence(definition, span, rows)))

    def _guarded(self, view: Definition, day: Day, rows: pl.DataFrame) -> pl.DataFrame:
        """Null the rows whose window lost data, or that lack their warm-up."""
        times, whole = micros(rows), np.ones(rows.height, np.bool_)
        for table in self.plan.roots(view) if view.is_guarded else ():
            timeline = self.plan.feeds.timeline(table, days_in_reach(view, day), looks_ahead(view))
            if view.is_label:
                whole &= timeline.unbroken(micros(rows, "ts"), times)
            elif not view.handles_gaps:
                # The time before a feed is under way is no loss. A view that needs it declares a warm-up.
                first = min(timeline.under_way_at, int(times[-1]))
                whole &= timeline.unbroken(np.maximum(times - view.lookback, first), times) | (times <= first)
            if view.warm_up:
                whole &= timeline.unbroken(times - view.warm_up, times)
        return null_unless(rows, whole, keep=(*STAMPS, LABEL_START))

    def _with_sequence(self, view: Definition, span: Span, rows: pl.DataFrame) -> pl.DataFrame:
        """A view with a row for some or all rows of an input keeps their `sequence`, so that it can be joined on."""
        if "sequence" in rows.columns or view.cadence or view.is_label:
            return rows
        times = micros(rows)
        # Rows that share a time take the last of the input's rows at that time.
        from_end = np.searchsorted(times, times, "right") - np.arange(len(times))
        for name in (each for each in view.inputs if each not in (*SPAN_INPUTS, "calendar")):
            stamps = self.load(replace(view, inputs={name: ["sequence"]}, lookback=0, revision=0), span)[name]
            places = np.searchsorted(micros(stamps), times, "right") - from_end
            if places[0] >= 0 and np.array_equal(micros(stamps)[places], times):
                return rows.clone().insert_column(2, stamps["sequence"].gather(places))
        return rows

    def largest(self, view: Definition, day: Day) -> Stored | None:
        """The day's file with the most rows, of the market tables behind a view."""
        files = (self.lake.files(name).get(day) for name in sorted(self.plan.roots(view)))
        return max(filter(None, files), key=lambda stored: stored.rows, default=None)

    def load(self, view: Definition, span: Span) -> Frames:
        """For a span that lies within one day."""
        reach = days_in_reach(view, Day(span.venue, span.symbol, day_of(span.start)))
        self.plan.verdicts.require_judged(reach if self.plan.roots(view) else ())
        days = [day for day in reach if not self.plan.verdicts.is_held_back(day)]
        return {name: self._load(view, name, days, span) for name in view.inputs}

    def _load(self, view: Definition, name: str, days: list[Day], span: Span) -> pl.DataFrame:
        start, end = view.reach(span.start, span.end)
        if name == "calendar":
            rows = self.plan.releases.rows(start, end)
            return rows.select(columns_of(view, name, rows.columns))
        if name == "calendar_coverage":
            return span_frame(np.array(self.plan.releases.coverage(start, end), np.int64).reshape(-1, 2))
        if name == "gaps":
            parts = [self.lake.parquet(each).read() for each in map(self.plan.feeds.gap_file, days) if each]
            return pl.DataFrame(pa.concat_tables([GAPS.schema.empty_table(), *parts]))
        if name in COVERAGE_INPUTS:
            return span_frame(self.plan.feeds.timeline(COVERAGE_INPUTS[name], days, looks_ahead(view)).spans)
        if name in ("books", "trades"):
            schema = (TRADES if name == "trades" else books_table(self.lake.settings.depth)).schema
            files = [self.lake.files(name).get(day) for day in days]
        else:
            upstream = self.plan.definition(name)
            log = self.lake.log(upstream.table_name)
            assert log is not None
            schema = log.table.schema
            files = [self.plan.served(upstream, day) for day in days if self.plan.expects(upstream, day)]
        columns = columns_of(view, name, schema.names)
        masked = name == "books" and view.revision and not view.accepts_unproven
        read = list(dict.fromkeys([*columns, *PROOF_COLUMNS])) if masked else columns
        parts = [
            part for each in files if each and each.rows for part in self._groups(each, read, start, end)
        ]
        rows = pa.Table.from_batches(parts) if parts else schema.empty_table().select(read)
        # Polars takes a stream of one batch several times as quickly as a table.
        frame = pl.DataFrame(rows.combine_chunks().to_reader())
        return without_unproven(frame, span.venue).select(columns) if masked else frame

    def _groups(self, stored: Stored, columns: list[str], start: int, end: int) -> list[pa.RecordBatch]:
        first, last = np.searchsorted(self.plan.lookup.starts(stored), [start, end]).tolist()
        groups = [self.plan.lookup.read(stored, group, columns) for group in range(max(first - 1, 0), last)]
        bounds = (np.searchsorted(lookup.micros(each["available_at"]), [start, end]) for each in groups)
        return [each[first:last] for each, (first, last) in zip(groups, bounds, strict=True)]
