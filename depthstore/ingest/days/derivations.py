"""The market tables, derived from the registered sources."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.ingest.days.feasible import feasible_plans
from depthstore.ingest.days.holdings import Holdings
from depthstore.ingest.days.inputs import DayInputs, Spools
from depthstore.ingest.days.layout import layout_of
from depthstore.ingest.days.plan import (
    BOOKS,
    COMPANION_TABLES,
    DayPlan,
    main_table,
    offered_plans,
    with_notes,
)
from depthstore.ingest.sources.options import IngestSettings
from depthstore.ingest.sources.registry import SNAPSHOTS, SOURCES, registry
from depthstore.lake import Day, Derivation, Lake, Staged, Table, Upstream
from depthstore.lake.derivation import Among, Made, Wanted
from depthstore.market import schemas
from depthstore.market.series import NAME, PREFIX, is_series, own_series, stored_series
from depthstore.market.verdicts import HELD_BACK, JUDGED_TABLES
from depthstore.progress import Progress

if TYPE_CHECKING:
    from depthstore.book.order_book import OrderBook

_LONG_SOURCE_DAYS = 62


def derivations(lake: Lake, spools: Spools | None = None) -> list[Derivation]:
    """`spools` hold files that were just read, and save reading them again."""
    # Commit `books` last: readers pick companion files by its fingerprint.
    books = (*COMPANION_TABLES, schemas.books_table(lake.settings.depth))
    series = _mapped_series(lake) | known_series(lake)
    others = (schemas.TRADES, *(series[name] for name in sorted(series)))
    return [MarketDays(tables, spools or {}) for tables in (books, *((table,) for table in others))]


def known_series(lake: Lake) -> dict[str, Table]:
    """By name, those that are built in, stored or registered."""
    found = {}
    # A damaged registry is for `repair` to mend, which needs the derivations first.
    with suppress(DepthstoreError, OSError, pa.ArrowInvalid):
        sources = (source for versions in registry(lake).versions.values() for source in versions)
        feeds = {(each.kind, each.feed) for source in sources for each in source.pieces if each.feed.columns}
        found = {kind: layout_of(kind, feed).table for kind, feed in feeds}
    return found | stored_series(lake)


def _mapped_series(lake: Lake) -> dict[str, Table]:
    """Those that the settings name, with no values yet, so that the build which reads their files also makes them."""
    kinds = (str(each.get("kind")) for each in lake.settings.section("ingest", IngestSettings).mappings)
    return {kind: own_series(kind, {}) for kind in kinds if re.fullmatch(re.escape(PREFIX) + NAME, kind)}


class MarketDays(Derivation):
    """`trades`, a series, or `books` with its companion tables."""

    group = "market"
    upstream = (Upstream(SOURCES.name),)

    def __init__(self, tables: Sequence[Table], spools: Spools) -> None:
        self.name, self.tables, self._spools = tables[-1].name, tables, spools

    def wanted(self, lake: Lake, among: Among) -> Wanted:
        _check_depth(lake)
        return {
            day: each
            and dict.fromkeys([self.name, *(table.name for table in each.companions)], each.provenance)
            for day, each in self._plans(lake, among).items()
        }

    def along_with(self, lake: Lake, keys: Sequence[Day]) -> Iterable[Day]:
        """A file of many months is read once, for all of its days."""
        offered = offered_plans(lake)
        sources = {part.source.path: part.source for day in keys for part in offered[self.name, day].parts}
        long = (source for source in sources.values() if len(source.pieces) > _LONG_SOURCE_DAYS)
        return (piece.day for source in long for piece in source.pieces)

    @contextmanager
    def session(self, lake: Lake, keys: Sequence[Day], progress: Progress) -> Iterator[Callable[[Day], Made]]:
        plans = {
            day: with_notes(each) for day, each in self._plans(lake, set(keys).__contains__).items() if each
        }
        with closing(DayInputs(lake, self._spools)) as inputs:
            writer = _DayWriter(lake, plans, inputs)

            def make(day: Day) -> Made:
                files = writer.write(day)
                if is_series(self.name):
                    return [(layout_of(self.name, plans[day].feed).table, files[self.name])]
                return [(table, files[table.name]) for table in self.tables if table.name in files]

            yield make

    def admit(self, lake: Lake, staged: Sequence[Staged]) -> None:
        # A repaired day keeps its fingerprint, but its verdict may have been reached on the damaged rows.
        if self.name not in JUDGED_TABLES:
            return
        holdings = Holdings(lake)
        if repaired := {file.key for file in staged if holdings.is_damaged(self.name, Day(*file.key))}:
            lake.latest().commit(HELD_BACK, [], repaired)

    def _plans(self, lake: Lake, among: Among) -> dict[Day, DayPlan | None]:
        return feasible_plans(lake, self.name, among, DayInputs(lake, self._spools))


def _check_depth(lake: Lake) -> None:
    if log := lake.log(BOOKS):
        stored = sum(name.startswith("bid_price_") for name in log.table.schema.names)
        if stored != lake.settings.depth:
            raise DepthstoreError(
                f"{lake.settings.place}: depth is {lake.settings.depth}, but this lake's books have {stored} levels. "
                "Set it back, or ingest into a new lake."
            )


class _DayWriter:
    """Writes days in time order. It keeps each file's rows, and the closing book, for the days that follow."""

    def __init__(self, lake: Lake, plans: Mapping[Day, DayPlan], inputs: DayInputs) -> None:
        self._lake, self._plans, self._inputs = lake, plans, inputs
        self._needed = Counter(part.source.fingerprint for each in plans.values() for part in each.parts)
        self._closing: dict[Day, OrderBook] = {}

    def write(self, day: Day) -> dict[str, Staged]:
        if (day_plan := self._plans.get(day)) is None:
            raise DepthstoreError(f"A source of {day} went while it was being built. Run this again.")
        try:
            return self._write(day_plan)
        finally:
            self._needed.subtract(part.source.fingerprint for part in day_plan.parts)
            self._inputs.keep_only(self._needed)

    def _write(self, day_plan: DayPlan) -> dict[str, Staged]:
        # Each writer is imported when needed: Polars and Numba each take longer to load than a small day to write.
        if main_table(day_plan.kind) != BOOKS:
            from depthstore.ingest.days import records

            return records.write_day(self._lake, day_plan, self._inputs)
        if day_plan.kind == SNAPSHOTS:
            from depthstore.ingest.days import snapshots

            return snapshots.write_day(self._lake, day_plan, self._inputs)
        from depthstore.ingest.days import updates

        book = day_plan.previous and self._closing.pop(day_plan.previous.day, None)
        book = book or updates.opening_book(self._lake, day_plan, self._inputs)
        files = updates.write_day(self._lake, day_plan, self._inputs, book)
        self._closing = {day_plan.day: book}
        return files
