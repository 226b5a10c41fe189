"""Books from an update stream or from snapshots, as their frames arrive."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from depthstore.book import replay
from depthstore.book.messages import NO_ID, Messages, Rule
from depthstore.book.order_book import OrderBook
from depthstore.book.sequence import LAST_AT, LAST_ID, LAST_TS
from depthstore.book.stretches import CodedMessages, stored_stretch
from depthstore.feature_store.build.book_updates import StreamFacts, level_changes, stretch_edges
from depthstore.feature_store.build.reach import InstrumentFeed
from depthstore.feature_store.live.feeds import ArrivingFeed, Loss
from depthstore.feature_store.live.past import Past, day_at
from depthstore.features.arrays import TIME, micros
from depthstore.ingest.batches import Snapshots, Updates
from depthstore.ingest.days.gaps import GapFinder
from depthstore.ingest.days.snapshots import snapshot_rows
from depthstore.ingest.days.stream_rows import Sources, Stretch, book_rows
from depthstore.ingest.days.treatment import treatment_of_stream
from depthstore.ingest.days.updates import replay_stretch
from depthstore.ingest.parsing.late_snapshots import LateSnapshots
from depthstore.lake import TIME as ARROW_TIME
from depthstore.lake import Day
from depthstore.market.feeds import book_spans
from depthstore.market.schemas import GAPS, LEVEL_FIELDS, level_columns
from depthstore.market.soundness import PROOF_COLUMNS, uncrossed, without_unproven
from depthstore.market.stored_stream import StoredStream
from depthstore.market.timeline import NEVER, NO_SPANS
from depthstore.market.venues import Venues
from depthstore.times import DAY

_BINANCE = (Rule.BINANCE_SPOT, Rule.BINANCE_FUTURES)
_MOST_UNPLACED = 256
_TIMES = {"ts", "available_at", "received_at"}
_GAP_TIMES = ("start_at", "detected_at", "end_at")


class Books(ArrivingFeed):
    def __init__(self, past: Past, key: InstrumentFeed, seam: int, has_ids: bool) -> None:
        super().__init__(past, key, seam)
        self._has_ids = has_ids
        self._faults = NO_SPANS
        self.gaps: list[tuple[int, int, int, str]] = []
        """Rows of `gaps`, since the lake's last message."""

    @abstractmethod
    def book(self) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
        """The levels of the last book, and its times and ids. None if there is no sound one."""

    @property
    def losses(self) -> list[Loss]:
        return [Loss(start, end, cause) for start, _, end, cause in self.gaps]

    def faults(self, day: Day) -> np.ndarray:
        stored = super().faults(day)
        return (
            np.concatenate([stored[stored[:, 1] < self.seam], self._faults]) if len(stored) else self._faults
        )

    def is_undecided(self, times: np.ndarray) -> np.ndarray:
        return self.is_silent(times)

    def _find_spans(self, first_row: int, start: int, end: int) -> np.ndarray:
        times = self.window.times[first_row:]
        resumes = self.window.rows.get_column("after_gap").slice(first_row).to_numpy()
        return book_spans(times, resumes, np.full(len(times), self._has_ids), self._faults, start, end)

    def _append(self, rows: pl.DataFrame, is_open_ended: bool = False) -> None:
        rows = rows if self.past.accepts_unproven else without_unproven(rows, is_open_ended)
        self.window.append(rows[self.window.columns])


class PolledBooks(Books):
    """Each frame is a whole book."""

    def __init__(self, past: Past, key: InstrumentFeed, first: Snapshots) -> None:
        super().__init__(past, key, int(first.frame["available_at"].to_numpy().min()), has_ids=False)
        self._newest = first.frame.clear()

    def add(self, batch: Snapshots, origin: str) -> int:
        frame, before = batch.frame, self.last
        # As in a backfill, a book that is given again with its time counts once.
        both = pl.concat([self._newest, frame]).drop("received_at")
        frame = frame.filter(
            both.select(pl.struct(pl.all()).is_first_distinct()).to_series().tail(frame.height)
        )
        if origin not in self.origins:
            frame = frame.filter(pl.col("available_at") > before)
        if frame.is_empty():
            return NEVER
        self.origins.add(origin)
        self._newest = frame.tail(1)
        times = np.maximum.accumulate(frame["available_at"].to_numpy().clip(before))
        rows = snapshot_rows(frame, self.past.lake.settings.depth, batch.feed.depth, deep=False)
        rows = rows.with_columns(
            available_at=times, sequence=self._sequences(times), source_id=pl.lit(origin)
        )
        self._append(rows.cast(dict.fromkeys(_TIMES, TIME)))
        return min(int(times[0]), self._revise(before))

    def book(self) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
        if self._newest.is_empty():
            return None
        rows = snapshot_rows(self._newest, 1, None, deep=True)
        if not rows.select(uncrossed()).item():
            return None
        row: dict[str, Any] = rows.row(0, named=True) | {
            "available_at": self.last,
            "sequence": self._count - 1,
        }
        return {name: np.array([row[f"{name}_1"], *row[name]], float) for name in LEVEL_FIELDS}, row


class StreamedBooks(Books):
    """The replay goes on from the lake's book, so that frames need not begin with a snapshot."""

    def __init__(self, past: Past, key: InstrumentFeed, first: Updates) -> None:
        opening, self._rule = first.messages[0], first.feed.rule
        has_ids, first_at = opening["update_id"] != NO_ID, int(opening["available_at"])
        day = day_at(key.instrument, first_at)
        self._treatment = treatment_of_stream(Venues.of(past.lake), day, first.feed)
        # Ids tell which of the messages of one time the lake has already.
        super().__init__(past, key, first_at + int(has_ids), bool(has_ids))
        every = level_columns(past.lake.settings.depth)
        self._levels = {name: every.index(name) for name in self.window.columns if name in every}
        self._depth = max(self._levels.values(), default=-1) // len(LEVEL_FIELDS) + 1
        if "book_updates" in past.sources:
            self.rows("book_updates", first_at, self.seam)
        self._origin, self._reached = "", 0
        self._late, self._unplaced = LateSnapshots(self._rule), list[Messages]()
        self._book, self._day, self._count = self._stored_book(day)
        self._earlier_gaps: list[tuple[int, int, int, str]] = []
        self._resumed_gap = self._stored_gap()
        self._finder = GapFinder(self._day_at(self._day * DAY), self._book)

    def add(self, batch: Updates, origin: str) -> int:
        new, before = CodedMessages(*batch[3:]), self.last
        if origin != self._origin:
            new = self._from_another(new, origin)
        changed = NEVER
        for messages, again in self._in_place(new) if self._rule in _BINANCE else [(new, 0)]:
            if again:
                changed = min(changed, self._take_back(messages, again))
            times = messages.messages["available_at"]
            if len(times):
                times[:] = np.maximum(np.maximum.accumulate(times), self._reached)
                self._reached = int(times[-1])
            for part in _by_day(messages):
                changed = min(changed, self._replay(part))
        return min(changed, self._revise(min(before, changed)))

    def book(self) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
        if self._book.outcome > replay.BOOK_AFTER_LOSS:
            return None
        saved, state = self._book.checkpoint, self._book.checkpoint["state"].tolist()
        proven = (
            sign * saved[name] >= bound
            for name, sign, bound in zip(("bid_price", "ask_price"), (1, -1), saved["bounds"], strict=True)
        )
        about = {
            "ts": state[LAST_TS],
            "available_at": state[LAST_AT],
            "sequence": self._count - 1,
            "update_id": state[LAST_ID] if self._has_ids else None,
            "proven_levels": min(int(each.sum()) for each in proven),
        }
        return {name: saved[name] for name in LEVEL_FIELDS}, about

    def _replay(self, new: CodedMessages) -> int:
        """Messages of one day."""
        first = new.messages[0]
        if (day := int(first["available_at"]) // DAY) > self._day:
            # A backfill's day starts afresh with a snapshot, or after a day without messages.
            if first["is_snapshot"] or day > self._day + 1:
                self._book = OrderBook()
            self._earlier_gaps, self._resumed_gap = self.gaps, None
            self._finder = GapFinder(self._day_at(day * DAY), self._book)
            self._day, self._count = day, 0
        sources = Sources([self._origin], np.zeros(len(new.messages), np.int64))
        stretch = replay_stretch(self._book, new, self._rule, self._treatment, self._depth, sources)
        if not len(stretch.messages):
            return NEVER
        stretch = stretch._replace(sequence=self._count)
        self._count += len(stretch.messages)
        times, outcome = stretch.messages["available_at"], stretch.replayed.outcome
        after_gap = self._finder.add(outcome, times)
        if after_gap.any() or (outcome != replay.BOOK).any():
            self._note_gaps()
        if len(after_gap):
            self._append_books(stretch, after_gap)
        if "book_updates" in self.past.sources:
            self._append_changes(stretch)
        return int(times[0])

    def _append_books(self, stretch: Stretch, after_gap: np.ndarray) -> None:
        # Most books prove every level that is kept, and then there is nothing to mask.
        is_proven = stretch.replayed.counts[2].min() >= self._depth
        names = (
            self.window.columns if is_proven else list(dict.fromkeys([*self.window.columns, *PROOF_COLUMNS]))
        )
        top, replayed = stretch.replayed.top, stretch.replayed._replace(top=stretch.replayed.top[:0])
        # Only the levels that are kept are made columns, which is most of the cost of one message.
        about = book_rows(stretch._replace(replayed=replayed), after_gap, self._treatment.depth)
        columns = [
            pa.array(top[self._levels[name]], from_pandas=True)
            if name in self._levels
            else about[name].chunk(0)
            for name in names
        ]
        typed = [
            each.view(ARROW_TIME) if name in _TIMES else each
            for name, each in zip(names, columns, strict=True)
        ]
        rows = pl.DataFrame(pa.Table.from_batches([pa.RecordBatch.from_arrays(typed, names)]).to_reader())
        self.window.append(rows) if is_proven else self._append(rows, bool(self._treatment.snapshot_reach))

    def _append_changes(self, stretch: Stretch) -> None:
        window, treatment = self._window("book_updates"), self._treatment
        new = Messages(stretch.messages.copy(), stretch.price.values(), stretch.size.values())
        facts = StreamFacts(self._rule, treatment.depth, treatment.snapshot_reach)
        accepts = self.past.accepts_unproven
        window.append(level_changes(stretch.before, new, facts, stretch.sequence, window.columns, accepts))

    def _note_gaps(self) -> None:
        own = pl.DataFrame(self._finder.table()).cast({TIME: pl.Int64}).rows()
        if own and self._resumed_gap:
            own[0] = (*self._resumed_gap, *own[0][2:])
        self.gaps = [*(each for each in self._earlier_gaps if each[2] > self.last - 100 * DAY), *own]
        self._faults = np.array([each[:3:2] for each in self.gaps], np.int64).reshape(-1, 2)

    def _from_another(self, new: CodedMessages, origin: str) -> CodedMessages:
        """The next file or connection. Without ids, neither a repeat nor a break between the two would show."""
        if not self._has_ids:
            new = new.at(np.flatnonzero(new.messages["available_at"] >= self._book.last_available_at))
        if len(new.messages):
            if not (self._rule.shows_breaks or new.messages["is_snapshot"][0] or origin in self.origins):
                self._book.forget()
            self.origins.add(origin)
            self._origin, self._late, self._unplaced = origin, LateSnapshots(self._rule), []
        return new

    def _in_place(self, new: CodedMessages) -> Iterator[tuple[CodedMessages, int]]:
        """Runs of Binance's messages. One that begins with a late snapshot ends in so many diffs that came before."""
        snapshots = np.flatnonzero(new.messages["is_snapshot"])
        for start, stop in pairwise(np.unique([0, *snapshots, *(snapshots + 1), len(new.messages)]).tolist()):
            run = new.at(slice(start, stop))
            self._unplaced.append(Messages(run.messages.copy(), run.price.values(), run.size.values()))
            if (
                run.messages["is_snapshot"][0]
                or len(self._unplaced) > _MOST_UNPLACED
                or stop - start > _MOST_UNPLACED
            ):
                self._late.push(Messages.join(self._unplaced))
                self._unplaced = []
            if not run.messages["is_snapshot"][0]:
                yield run, 0
                continue
            held = self._late.rest()
            place = int(np.flatnonzero(held.messages["is_snapshot"])[-1])
            placed = held.at(np.arange(place, len(held.messages)))
            yield CodedMessages.of(placed), len(placed.messages) - 1

    def _take_back(self, placed: CodedMessages, diffs: int) -> int:
        """Undo the last diffs, which now follow a snapshot. That replaces every level, so only the ids go back."""
        first = placed.messages[1]
        state = self._book.checkpoint["state"].copy()
        state[LAST_ID] = min(first["previous_id"], placed.messages["update_id"][0] - 1)
        self._book = OrderBook({**self._book.checkpoint, "state": state})
        self._count = max(self._count - diffs, 0)
        since = max(int(first["available_at"]), self.seam)
        for window in self._windows.values():
            window.drop_from(since)
        return since

    def _stored_book(self, day: Day) -> tuple[OrderBook, int, int]:
        """The lake's book at the seam, the number of its day, and that day's count of messages."""
        lake, rows = self.past.lake, self.window.rows
        is_same_depth = rows.is_empty() or rows["source_depth"][-1] == self._treatment.depth
        for back in (0, 1) if is_same_depth else ():
            near = day.shifted(-back)
            if not (self.past.has("books", near) and len(edges := stretch_edges(lake, near))):
                continue
            stream, place = StoredStream(lake, near), max(int(edges[:-1].searchsorted(self.seam)) - 1, 0)
            if stream.rule != self._rule:
                break
            stored = stored_stretch(stream, place)[0]
            count = int(stored.messages["available_at"].searchsorted(self.seam))
            if place or count:
                book = OrderBook(stream.checkpoint(place))
                book.replay(CodedMessages.of(stored.between(0, count)), self._rule, 0)
                return (
                    book,
                    (self.seam - self._has_ids) // DAY - back,
                    int(stream.first_sequences[place]) + count,
                )
        return OrderBook(), (self.seam - self._has_ids) // DAY, 0

    def _stored_gap(self) -> tuple[int, int] | None:
        """If the lake has no book at the seam, when that gap began and was detected."""
        last_at = self._book.last_available_at
        if not last_at or self._book.outcome <= replay.BOOK_AFTER_LOSS:
            return None
        stored = self.past.plan.feeds.gap_file(self._day_at(last_at))
        rows = pl.DataFrame(self.past.lake.parquet(stored).read() if stored else GAPS.schema.empty_table())
        starts, detected, ends = (micros(rows, name) for name in _GAP_TIMES)
        found = np.flatnonzero((detected <= last_at) & (ends >= self.seam - 1))
        return (int(starts[found[0]]), int(detected[found[0]])) if len(found) else (last_at, last_at)


def _by_day(new: CodedMessages) -> Iterator[CodedMessages]:
    days = new.messages["available_at"] // DAY
    if len(days) and days[0] == days[-1]:
        yield new
    elif len(days):
        edges = [0, *(np.flatnonzero(np.diff(days)) + 1), len(days)]
        yield from (new.at(slice(start, stop)) for start, stop in pairwise(edges))
