"""Trades and series, as their frames arrive."""

from abc import abstractmethod

import numpy as np
import polars as pl

from depthstore.feature_store.build.reach import InstrumentFeed
from depthstore.feature_store.live.feeds import ArrivingFeed, Loss, spliced, within
from depthstore.feature_store.live.past import Past, day_at
from depthstore.features.arrays import micros
from depthstore.ingest.batches import Series, Trades
from depthstore.ingest.days.layout import layout_of
from depthstore.ingest.days.records import with_other_side
from depthstore.ingest.days.repeats import once, without_echoes
from depthstore.ingest.days.treatment import treatment_of_records
from depthstore.lake import Day
from depthstore.market import series_ages, trade_gaps
from depthstore.market.series import FUNDING, PREDICTED
from depthstore.market.series_ages import Track
from depthstore.market.timeline import NEVER, NO_SPANS, between
from depthstore.market.trade_gaps import TradeRun
from depthstore.market.venues import Venues
from depthstore.times import DAY, HOUR, SECOND

_DISORDER = 10 * SECOND
"""How much later than its successors a trade may come, and still close the gap in their ids."""
_REMEMBERED_IDS = 20_000


class Records(ArrivingFeed):
    def __init__(self, past: Past, key: InstrumentFeed, first: Trades | Series) -> None:
        self._layout, first_at = (
            layout_of(key.table, first.feed),
            int(first.frame["available_at"].to_numpy().min()),
        )
        has_ids = self._layout.id is not None and not first.frame[self._layout.id].has_nulls()
        # Ids tell which of the rows of one time the lake has already.
        super().__init__(past, key, first_at + has_ids)
        day = day_at(key.instrument, first_at)
        self._treatment = treatment_of_records(Venues.of(past.lake), day, first.feed, key.table)
        self._constants = self._layout.constants(first.feed, self._treatment)
        self._ids = dict.fromkeys(self._ids_of(self.window.rows.tail(_REMEMBERED_IDS)))

    def add(self, batch: Trades | Series, origin: str) -> int:
        self.origins.add(origin)
        frame = with_other_side(batch.frame) if self._treatment.has_makers_side else batch.frame
        given = {name: frame[name] for name in self._layout.given}
        constants = self._constants | {"source_id": origin, "sequence": 0}
        rows = pl.DataFrame(
            given[name].cast(kind) if name in given else pl.Series(name, [constants[name]] * len(frame), kind)
            for name, kind in self.window.rows.schema.items()
        )
        return self._insert(rows)

    @abstractmethod
    def _changed(self, since: int) -> int:
        """Revise the timeline, as the rows from this time on are new."""

    def _insert(self, rows: pl.DataFrame) -> int:
        window, before, times, ids = self.window, self.last, micros(rows), self._ids_of(rows)
        is_new = len({*ids}) == len(ids) and self._ids.keys().isdisjoint(ids)
        self._ids |= dict.fromkeys(ids)
        if len(self._ids) > 2 * _REMEMBERED_IDS:
            self._ids = dict.fromkeys(list(self._ids)[-_REMEMBERED_IDS:])
        since = int(times.min())
        if since < self.complete_from(self.key.table):
            rows = rows.filter(times >= window.since)
            return self._insert(rows) if rows.height else NEVER
        steps = np.diff(times, prepend=before)
        if not (is_new and (steps >= 0 if self._layout.are_events else steps > 0).all()):
            rows = self._merged(rows, since, is_new)
        if rows.height:
            window.append(rows.with_columns(pl.Series("sequence", self._sequences(micros(rows)))))
        return min(since, self._changed(min(since, before)))

    def _merged(self, new: pl.DataFrame, since: int, is_new: bool) -> pl.DataFrame:
        """The rows from `since` on, in a backfill's order and with no repeats. They are taken out of the window."""
        window, layout = self.window, self._layout
        start = since if is_new else min(since, int(window.times[-_REMEMBERED_IDS:].min(initial=since)))
        rows = pl.concat([self.rows(self.key.table, start, NEVER), new])
        numbers = rows[layout.id].cast(pl.Int64, strict=False) if layout.id else None
        by_id = [] if numbers is None or numbers.has_nulls() else [numbers]
        rows = rows.sort("available_at", *by_id, maintain_order=True)
        if not is_new:
            rows = pl.concat(once([rows], layout, [rows], rows.height))
        if not layout.are_events:
            rows = pl.concat(without_echoes([rows], layout))
        window.drop_from(since)
        if len(window.times):
            self._day, self._count = int(window.times[-1]) // DAY, window.rows["sequence"][-1] + 1
        else:
            self._count = 0
        return rows.filter(micros(rows) >= since)

    def _ids_of(self, rows: pl.DataFrame) -> list[object]:
        return rows[self._layout.id].drop_nulls().to_list() if self._layout.id else []


class LiveTrades(Records):
    """Trades or liquidations."""

    pace_steps, pace_tick = trade_gaps.PACE_TICKS, trade_gaps.TICK

    def __init__(self, past: Past, key: InstrumentFeed, first: Trades | Series) -> None:
        super().__init__(past, key, first)
        self._aggregated = first.feed.aggregated
        self._allowed = trade_gaps.skipped_ids_allowed(past.lake, self._day_at(self.seam), key.table)
        self._lost_frames = self._faults = NO_SPANS
        self._losses: list[Loss] = []

    @property
    def losses(self) -> list[Loss]:
        return self._losses

    def faults(self, day: Day) -> np.ndarray:
        stored = NO_SPANS if day.date > self._day_at(self.seam).date else super().faults(day)
        return np.concatenate([stored[stored[:, 0] < self._own_from], self._faults - [0, 1]])

    def is_undecided(self, times: np.ndarray) -> np.ndarray:
        return self.is_silent(times) & (self._allowed is not None)

    def lose(self, frames: np.ndarray) -> int:
        """Take the spans in which the books of the same recording lost messages."""
        new = frames[~np.isin(frames[:, 1], self._lost_frames[:, 1])]
        self._lost_frames = frames
        return self._changed(min(int(new[:, 0].min()), self.last)) if len(new) else NEVER

    def _changed(self, since: int) -> int:
        return self._revise(max(since - _DISORDER, self.complete_from(self.key.table)))

    def _find_spans(self, first_row: int, start: int, end: int) -> np.ndarray:
        gaps = trade_gaps.gaps_in(self._runs(first_row), self._lost_frames, self._allowed, start, end)
        faults = [gap[:2] for gap in gaps if gap[2] in trade_gaps.FAULTS]
        if faults or len(self._faults):
            self._faults = spliced(self._faults, np.array(faults, np.int64).reshape(-1, 2), start)
            self._faults = within(self._faults, start - 100 * DAY, NEVER)
        known = [Loss(*gap[:3]) for gap in gaps if gap[2] != trade_gaps.NO_DATA]
        self._losses = [*(each for each in self._losses[-1:] if each.start < start), *known]
        return between(np.array([gap[:2] for gap in gaps], np.int64).reshape(-1, 2), start, end)

    def _runs(self, first_row: int) -> list[TradeRun]:
        """The lake may have aggregates where the frames have single trades, and their ids are unrelated."""
        times = self.window.times[first_row:]
        if self._allowed is None:
            return [TradeRun(times, None, False)]
        rows = self.window.rows.slice(first_row)
        merged, ids = rows["aggregated"].to_numpy(), rows["trade_id"].to_arrow()
        own = len(times) - int(np.append(merged[::-1] != self._aggregated, True).argmax())
        parts = (slice(0, own), slice(own, len(times)))
        return [
            TradeRun(times[at], trade_gaps.whole_ids(ids[at]), merged[at][0])
            for at in parts
            if len(times[at])
        ]


class States(Records):
    """A series in which each row takes the place of the last."""

    def __init__(self, past: Past, key: InstrumentFeed, first: Series) -> None:
        self.pace_days = series_ages.days_before(key.table)
        super().__init__(past, key, first)

    def faults(self, day: Day) -> np.ndarray:
        return NO_SPANS

    def _changed(self, since: int) -> int:
        return self._revise(since)

    def _find_spans(self, first_row: int, start: int, end: int) -> np.ndarray:
        return within(np.concatenate([track.spans() for track in self._tracks(first_row)]), start, end)

    def _max_ages(self, first_row: int, times: np.ndarray) -> np.ndarray:
        return series_ages.ages_at(self._tracks(first_row), times)

    def _tracks(self, first_row: int) -> list[Track]:
        return series_ages.tracks(self.key.table, {"available_at": self.window.times[first_row:]})


class Funding(States):
    """Frames bring predictions. Settlements go on coming from the lake, unless frames bring those too."""

    def __init__(self, past: Past, key: InstrumentFeed, first: Series) -> None:
        super().__init__(past, key, first)
        self._roles = {first.feed.role}
        self._settled_until, self._looked_until, self._looked_in = self.seam, self.seam, past

    def add(self, batch: Trades | Series, origin: str) -> int:
        self._roles.add(batch.feed.role)
        return super().add(batch, origin)

    def settle(self, now: int) -> int:
        """Take the lake's settlements, an hour ahead."""
        if self._roles != {PREDICTED} or (now < self._looked_until and self._looked_in is self.past):
            return NEVER
        self._looked_until, self._looked_in = now + HOUR, self.past
        start = max(self._settled_until, self.complete_from(FUNDING.name))
        rows = self._stored(FUNDING.name, start, self._looked_until).drop_nulls("settled_rate")
        if rows.is_empty():
            return NEVER
        self._settled_until = int(micros(rows)[-1]) + 1
        return self._insert(rows)

    def _context(self, time: int) -> int:
        """A settlement's interval may go by the one before it, however many predictions lie between."""
        return max(int(self.window.times.searchsorted(time - DAY)) - 1, 0)

    def _tracks(self, first_row: int) -> list[Track]:
        rows = self.window.rows.slice(first_row)
        columns = {name: rows[name].to_numpy() for name in series_ages.FUNDING_COLUMNS}
        columns |= {name: micros(rows, name) for name in ("ts", "available_at")}
        return series_ages.tracks(FUNDING.name, columns)
