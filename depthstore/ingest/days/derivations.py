"""Bringing the market tables up to what the registered sources give."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from depthstore.errors import DepthstoreError
from depthstore.ingest.days.inputs import DayInputs
from depthstore.ingest.days.plan import BOOKS, COMPANION_TABLES, DayPlan, Plans, is_built, plan
from depthstore.ingest.days.spool import Spool
from depthstore.ingest.sources.registry import SNAPSHOTS, TRADES, registered
from depthstore.ingest.sources.scanner import SourceScanner
from depthstore.lake import Day, Lake, Staged
from depthstore.market import schemas

if TYPE_CHECKING:
    from depthstore.book.order_book import OrderBook

_COMMIT_SECONDS = 20
_LONG_SOURCE_DAYS = 62
Wanted = Callable[[str, Day], bool]
"""Chooses by main table, `books` or `trades`, and instrument-day."""


class Work(NamedTuple):
    build: Plans
    remove: list[tuple[str, Day]]

    @property
    def days(self) -> list[tuple[str, Day]]:
        return [*self.build, *self.remove]


def stale_days(lake: Lake, only: str | None = None) -> list[tuple[str, Day]]:
    """The main table and instrument-day of all that is missing, stale or no longer has a source."""
    scanner = SourceScanner(lake, registered(lake))
    return _work(scanner, DayInputs(scanner, {}), lambda table, day: only in (None, table)).days


def update(
    lake: Lake, wanted: Wanted, spools: dict[tuple[str, str], Spool] | None = None
) -> list[tuple[str, Day]]:
    """Build the wanted days that are missing or stale, and give them. `spools` are of files just read."""
    done: list[tuple[str, Day]] = []
    spools = {} if spools is None else spools
    # Another writer may have registered a source meanwhile, and committed before us. So look again until settled.
    while True:
        lake.refresh()
        scanner = SourceScanner(lake, registered(lake))
        day_inputs = DayInputs(scanner, spools)
        work = _work(scanner, day_inputs, wanted)
        try:
            if not work.days:
                return done
            _build(lake, work, day_inputs)
        finally:
            day_inputs.keep_only(())
        done += work.days
        if max(Counter(done).values()) > 10:
            raise DepthstoreError(
                "Another writer with other settings keeps replacing these days. Stop it, and retry."
            )


def _work(scanner: SourceScanner, day_inputs: DayInputs, wanted: Wanted) -> Work:
    lake, sources = scanner.lake, scanner.known.values()
    _check_depth(lake)
    offered = plan(sources, lake.settings.depth)
    chosen, lost, frozen = _stale(lake, offered, wanted), set(), set()
    # A source that went before its rows were stored is left out, unless that would cost rows that are stored.
    while gone := [
        (key, part) for key in chosen for part in chosen[key].parts if not day_inputs.can_give(part)
    ]:
        for key, part in gone:
            if day_inputs.has_rows_of_others(*key, offered[key].parts):
                frozen.add(key)
            else:
                lost.add((part.source.fingerprint, part.piece))
        chosen = _stale(lake, plan(sources, lake.settings.depth, lost), wanted)
        for key, each in chosen.items():
            if each.previous and (BOOKS, each.previous.day) in frozen:
                frozen.add(key)
        chosen = {key: each for key, each in chosen.items() if key not in frozen}
    present = {
        (BOOKS, day)
        for name in (BOOKS, *(table.name for table in COMPANION_TABLES))
        for day in lake.files(name)
    }
    present |= {(TRADES, day) for day in lake.files(TRADES)}
    return Work(chosen, sorted(key for key in present - offered.keys() if wanted(*key)))


def _stale(lake: Lake, plans: Plans, wanted: Wanted) -> Plans:
    """A file of many months is read once, so its other days come along with those that are wanted."""
    chosen = {key for key, each in plans.items() if wanted(*key) and not is_built(lake, each)}
    sources = (part.source for key in chosen for part in plans[key].parts)
    long = {source.fingerprint for source in sources if len(source.pieces) > _LONG_SOURCE_DAYS}
    return {
        key: each
        for key, each in plans.items()
        if key in chosen
        or (long and any(part.source.fingerprint in long for part in each.parts) and not is_built(lake, each))
    }


def _check_depth(lake: Lake) -> None:
    log = lake.log(BOOKS)
    if log is not None:
        stored = sum(name.startswith("bid_price_") for name in log.table.schema.names)
        if stored != lake.settings.depth:
            raise DepthstoreError(
                f"{lake.settings.place}: depth is {lake.settings.depth}, but this lake's books have {stored} levels. "
                "Set it back, or ingest into a new lake."
            )


def _build(lake: Lake, work: Work, day_inputs: DayInputs) -> None:
    # In time order within an instrument, books and trades together, as one file can hold both.
    order = sorted(work.build.items(), key=lambda item: (item[0][1], item[0][0]))
    needed = Counter(part.source.fingerprint for _, each in order for part in each.parts)
    written: dict[tuple[str, Day], dict[str, Staged]] = {key: {} for key in work.remove}
    closing: tuple[DayPlan, OrderBook] | None = None
    committed = time.monotonic()
    for key, day_plan in order:
        if day_plan.kind == TRADES:
            from depthstore.ingest.days import trades

            written[key] = trades.write_day(lake, day_plan, day_inputs)
        elif day_plan.kind == SNAPSHOTS:
            from depthstore.ingest.days import snapshots

            written[key] = snapshots.write_day(lake, day_plan, day_inputs)
        else:
            from depthstore.ingest.days import updates

            at_hand = closing is not None and closing[0] is day_plan.previous
            book = closing[1] if closing and at_hand else updates.opening_book(lake, day_plan, day_inputs)
            written[key], closing = updates.write_day(lake, day_plan, day_inputs, book), (day_plan, book)
        needed.subtract(part.source.fingerprint for part in day_plan.parts)
        day_inputs.keep_only(+needed)
        if time.monotonic() - committed > _COMMIT_SECONDS:
            _commit(lake, written)
            written, committed = {}, time.monotonic()
    _commit(lake, written)


def _commit(lake: Lake, written: dict[tuple[str, Day], dict[str, Staged]]) -> None:
    """`books` goes last: readers take its fingerprint as the word on which files beside it count."""
    days = defaultdict(list)
    for (main, day), files in written.items():
        days[main].append((day, files))
    for table in (schemas.TRADES, *COMPANION_TABLES, schemas.books_table(lake.settings.depth)):
        changed = days[TRADES if table is schemas.TRADES else BOOKS]
        staged = [files[table.name] for _, files in changed if table.name in files]
        lake.commit(table, staged, [day for day, files in changed if table.name not in files])
