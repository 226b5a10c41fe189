"""Reading a view's inputs from the lake: only the row groups and columns in its reach, and no held-back day."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.feature_store.build import book_updates
from depthstore.feature_store.build.as_of import served_name, served_spans
from depthstore.feature_store.build.compute import Frames, compute, numbered
from depthstore.feature_store.build.plan import ViewPlan
from depthstore.feature_store.build.reach import InstrumentFeed, days_in_reach, instrument_of, looks_ahead
from depthstore.feature_store.build.unfinished import are_finished
from depthstore.features.arrays import TIME, micros, null_unless
from depthstore.features.inputs import Input
from depthstore.features.view import LABEL_START, STAMPS, Definition, Span, View
from depthstore.ingest.ahead import ahead
from depthstore.lake import Day, Lake, Stored
from depthstore.market import lookup
from depthstore.market.schemas import GAPS, TRADES, books_table
from depthstore.market.series import BUILT_IN_SERIES, is_series, stored_series
from depthstore.market.size_units import size_unit_of_books
from depthstore.market.soundness import PROOF_COLUMNS, without_unproven
from depthstore.market.timeline import NEVER, NO_SPANS, default_max_age
from depthstore.times import DAY, HOUR, day_of, midnight

_PIECE_ROWS, _PIECE_VALUES = 200_000, 3_000_000
_TOO_LONG_TO_COPY = 2_000_000
_ALWAYS = ("ts", "available_at", "release_at", "known_at")


def columns_of(view: Definition, name: str, present: Sequence[str]) -> list[str]:
    """The columns of an input that the view asked for, and its stamps."""
    read = view.inputs[name]
    wanted = read.columns
    if wanted is None or read.has_spans:
        return list(present)
    if absent := {*wanted} - {*present}:
        raise DepthstoreError(
            f"{view} asks for the column {min(absent)!r}, which {read.source} does not have."
        )
    return list(dict.fromkeys([*(each for each in _ALWAYS if each in present), *wanted]))


def series_schema(lake: Lake | None, view: Definition, name: str) -> pa.Schema:
    """Without a lake, only the built-in series are known."""
    known = BUILT_IN_SERIES if lake is None or name in BUILT_IN_SERIES else stored_series(lake)
    if name not in known:
        raise DepthstoreError(
            f"{view} reads {name}, which the lake does not have. Ingest it, or choose from: {', '.join(known)}."
        )
    return known[name].schema


def span_frame(spans: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame(
        [pl.Series(name, spans[:, i], pl.Int64).cast(TIME) for i, name in enumerate(("start_at", "end_at"))]
    )


def _last_by_each_tick(rows: pa.RecordBatch, every: int) -> pa.RecordBatch:
    ticks = -(-lookup.micros(rows["available_at"]) // every)
    return rows.take(np.flatnonzero(np.diff(ticks, append=NEVER)))


class Inputs:
    def __init__(self, plan: ViewPlan) -> None:
        self.plan, self.lake = plan, plan.lake
        self._updates: dict[tuple[str, str], book_updates.BookUpdates] = {}

    def whole_day(self, day: Day) -> Span:
        start = midnight(day.date)
        return Span(day.venue, day.symbol, start, start + DAY, size_unit_of_books(self.lake, day))

    def rows(self, view: View, day: Day) -> pl.DataFrame | None:
        """A view's whole partition."""
        parts = list(self.parts(view, day))
        return pl.concat(parts, how="vertical_relaxed") if parts else None

    def parts(self, view: View, day: Day) -> Iterator[pl.DataFrame]:
        """A view's partition in order. A large day comes in pieces, so that it is never all in memory."""
        definition, span = view.definition, self.whole_day(day)
        seams = (time for time in self._seams(definition, day) if span.start < time < span.end)
        edges = sorted({span.start, span.end, *seams})
        pieces = (span._replace(start=start, end=end) for start, end in pairwise(edges))
        loaded = ahead(((self.load(definition, piece), piece) for piece in pieces), 1)
        computed = (part for each in loaded if (part := compute(view, *each)) is not None and part.height)
        for rows in computed:
            # Only the whole day tells which `sequence` to give rows that have none.
            if "sequence" not in rows.columns and (rest := list(computed)):
                rows = pl.concat([rows, *rest], how="vertical_relaxed")
            yield numbered(self.completed(definition, span, rows))

    def completed(self, view: Definition, span: Span, rows: pl.DataFrame) -> pl.DataFrame:
        """What a function gave for a span within one day, with the store's nulls and its input's `sequence`."""
        day = Day(*span.instrument, day_of(span.start))
        rows = self._guarded(view, day, self._with_sequence(view, span, rows))
        return null_unless(rows, are_finished(self.plan, view, day, micros(rows)))

    def _seams(self, view: Definition, day: Day) -> list[int]:
        """The times at which a large day is split into pieces."""
        if view.streamed:
            days = (Day(*read.instrument(instrument_of(day)), day.date) for read in view.streamed)
            return [time for each in days for time in book_updates.stretch_edges(self.lake, each)[1:-1]]
        largest, widths = self.largest(view, day), (self._width(read) for read in view.inputs.values())
        rows = min(_PIECE_ROWS, _PIECE_VALUES // max(widths))
        if not largest or largest.rows <= rows or view.restarts_daily or view.lookback > HOUR:
            return []
        starts = self.plan.lookup.starts(largest)
        return list(starts[:: max(1, len(starts) * rows // largest.rows)][1:].tolist())

    def _width(self, read: Input) -> int:
        """About how many columns an input has."""
        if read.columns is None and read.source == "books":
            return len(books_table(self.lake.settings.depth).schema)
        return len(read.columns or ()) + len(STAMPS)

    def _guarded(self, view: Definition, day: Day, rows: pl.DataFrame) -> pl.DataFrame:
        """Null the rows whose window lost data, or that lack their warm-up."""
        whole = np.ones(rows.height, np.bool_)
        for read in view.inputs.values() if view.is_guarded else ():
            for feed in self.plan.behind(read, instrument_of(day)):
                whole &= self._is_whole(view, day, read, feed, rows)
        return null_unless(rows, whole, keep=(*STAMPS, LABEL_START))

    def _is_whole(
        self, view: Definition, day: Day, read: Input, feed: InstrumentFeed, rows: pl.DataFrame
    ) -> np.ndarray:
        days, times = [feed.on(near) for near in days_in_reach(view, day, read)], micros(rows)
        timeline = self.plan.feeds.timeline(feed.table, days, looks_ahead(view))
        if view.is_label:
            return timeline.unbroken(micros(rows, "ts"), times)
        since, first = times - view.lookback_of(read), timeline.under_way_at
        follows_held_back_day = is_series(feed.table) and any(map(self.plan.verdicts.is_held_back, days))
        if view.handles_gaps:
            whole = np.ones(rows.height, np.bool_)
        elif feed.instrument != instrument_of(day) or follows_held_back_day:
            whole = timeline.unbroken(since, times)
        else:
            # The time before its own feed is under way is no loss. A view that needs it declares a warm-up.
            whole = timeline.unbroken(np.maximum(since, first), times)
            whole = whole & (times >= first) if is_series(feed.table) else whole | (times <= first)
        return whole & timeline.unbroken(times - view.warm_up, times) if view.warm_up else whole

    def _with_sequence(self, view: Definition, span: Span, rows: pl.DataFrame) -> pl.DataFrame:
        """A view with a row for some or all rows of an input keeps their `sequence`, so that it can be joined on."""
        if "sequence" in rows.columns or view.cadence or view.is_label:
            return rows
        times = micros(rows)
        # Rows that share a time take the last of the input's rows at that time.
        from_end = np.searchsorted(times, times, "right") - np.arange(len(times))
        for name, read in view.inputs.items():
            if not (read.has_stamps and read.is_own):
                continue
            source = "books" if read.source == "book_updates" else read.source
            alone = {name: Input(source, ["sequence"])}
            stamps = self.load(replace(view, inputs=alone, lookback=0, revision=0, joins=False), span)[name]
            places = np.searchsorted(micros(stamps), times, "right") - from_end
            if places[0] >= 0 and np.array_equal(micros(stamps)[places], times):
                return rows.clone().insert_column(2, stamps["sequence"].gather(places))
        return rows

    def largest(self, view: Definition, day: Day) -> Stored | None:
        """The day's file with the most rows, of the market tables behind a view."""
        feeds = sorted(self.plan.feeds_of(view, instrument_of(day)))
        files = (self.lake.files(feed.table).get(feed.on(day)) for feed in feeds)
        return max(filter(None, files), key=lambda stored: stored.rows, default=None)

    def load(self, view: Definition, span: Span) -> Frames:
        """For a span that lies within one day."""
        day, frames = Day(*span.instrument, day_of(span.start)), {}
        self.plan.verdicts.require_judged(self.plan.days_to_judge(view, day))
        for name, read in view.inputs.items():
            days = days_in_reach(view, day, read)
            served = [each for each in days if not self.plan.verdicts.is_held_back(each)]
            start, end = view.reach(span.start, span.end, read)
            frames[name] = self.rows_of(view, name, served, start, end)
            if view.joins and read.has_stamps:
                frames[served_name(name)] = span_frame(
                    self._served(read, day, days, micros(frames[name]), end)
                )
        return frames

    def _served(self, read: Input, day: Day, days: list[Day], times: np.ndarray, end: int) -> np.ndarray:
        """The spans in which `get_features` would serve one of an input's rows, which have these times."""
        upstream = self.plan.definition(read.source) if read.is_view else None
        fixed = upstream.max_age if upstream and read.max_age is None else read.max_age
        paced_by = None if fixed is not None else self.plan.paced_by(upstream) if upstream else read.feed
        ages = np.full(
            len(times), default_max_age((upstream and upstream.cadence) or 0) if fixed is None else fixed
        )
        waiting, losses = np.diff(times, append=end) > ages, [NO_SPANS]
        for near in [*days, days[-1].shifted(1)]:
            start = midnight(near.date)
            feeds = self.plan.behind(read, instrument_of(day))
            losses += [self.plan.feeds.faults(feed.table, feed.on(near)) for feed in feeds]
            if near in days and self.plan.verdicts.is_held_back(near):
                losses.append(np.array([[start - 1, start + DAY]]))
            if paced_by and len(rows := np.flatnonzero(waiting & (times // DAY == start // DAY))):
                ages[rows] = np.maximum(ages[rows], self.plan.feeds.max_ages(paced_by, near, times[rows]))
        return served_spans(times, ages, np.concatenate(losses))

    def rows_of(self, view: Definition, name: str, days: list[Day], start: int, end: int) -> pl.DataFrame:
        """One input's, on these days and in this half-open span."""
        read = view.inputs[name]
        if read.source == "calendar":
            rows = self.plan.releases.rows(start, end)
            return rows.select(columns_of(view, name, rows.columns))
        if read.source == "calendar_coverage":
            return span_frame(np.array(self.plan.releases.coverage(start, end), np.int64).reshape(-1, 2))
        if read.source == "gaps":
            parts = [self.lake.parquet(each).read() for each in map(self.plan.feeds.gap_file, days) if each]
            return pl.DataFrame(pa.concat_tables([GAPS.schema.empty_table(), *parts]))
        if read.source == "book_updates":
            columns = columns_of(view, name, book_updates.SCHEMA.names())
            updates = book_updates.BookUpdates(self.lake, columns, view.accepts_unproven)
            return self._updates.setdefault((str(view), name), updates).read(days, start, end)
        if read.feed and read.is_coverage:
            return span_frame(self.plan.feeds.timeline(read.feed, days, looks_ahead(view)).spans)
        if read.feed:
            market = {"books": books_table(self.lake.settings.depth), "trades": TRADES}.get(read.source)
            schema = market.schema if market else series_schema(self.lake, view, read.source)
            files = [self.lake.files(read.source).get(day) for day in days]
        else:
            upstream = self.plan.definition(read.source)
            log = self.lake.log(upstream.table_name)
            assert log is not None
            schema = log.table.schema
            files = [self.plan.served(upstream, day) for day in days if self.plan.expects(upstream, day)]
        columns = columns_of(view, name, schema.names)
        masked = days and read.source == "books" and view.revision and not view.accepts_unproven
        needed = list(dict.fromkeys([*columns, *PROOF_COLUMNS])) if masked else columns
        stored = [each for each in files if each and each.rows]
        groups = (group for each in stored for group in self._groups(each, needed, start, end))

        def framed(parts: list[pa.RecordBatch]) -> pl.DataFrame:
            rows = pa.Table.from_batches(parts) if parts else schema.empty_table().select(needed)
            # Polars takes a stream of one batch several times as quickly as a table.
            frame = pl.DataFrame(rows.combine_chunks().to_reader())
            if not masked:
                return frame
            return without_unproven(frame, any(map(self.plan.feeds.snapshot_reach, days))).select(columns)

        if end - start >= DAY and any(each.rows > _TOO_LONG_TO_COPY for each in stored):
            if view.samples and view.cadence:
                groups = (_last_by_each_tick(group, view.cadence) for group in groups)
            return pl.concat([framed([group]) for group in groups] or [framed([])], rechunk=False)
        return framed(list(groups))

    def _groups(self, stored: Stored, columns: list[str], start: int, end: int) -> Iterator[pa.RecordBatch]:
        first, last = np.searchsorted(self.plan.lookup.starts(stored), [start, end]).tolist()
        for group in range(max(first - 1, 0), last):
            rows = self._group(stored, group, columns)
            yield rows[slice(*np.searchsorted(lookup.micros(rows["available_at"]), [start, end]))]

    def _group(self, stored: Stored, group: int, columns: list[str]) -> pa.RecordBatch:
        """Files of the first release have no `received_at`."""
        lookup = self.plan.lookup
        if "received_at" not in columns or "received_at" in lookup.file(stored).schema_arrow.names:
            return lookup.read(stored, group, columns)
        rows = lookup.read(stored, group, [name for name in columns if name != "received_at"])
        return rows.append_column("received_at", pa.nulls(rows.num_rows, rows["available_at"].type)).select(
            columns
        )
