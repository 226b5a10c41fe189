"""The state of each derivation in each month. `status`, the Dagster UI and the sensor all go by it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from depthstore.ingest.days.plan import key_of, offered_plans
from depthstore.ingest.pipeline import changed_files
from depthstore.ingest.sources.registry import SOURCES, registered
from depthstore.lake import Derivation, Key, Lake
from depthstore.lake.graph import Graph
from depthstore.lake.pending import pending
from depthstore.lake.period import Period, month_of
from depthstore.market.verdicts import JUDGED_TABLES, Verdicts
from depthstore.times import Month


class State(StrEnum):
    CURRENT = "up to date"
    STALE = "stale"
    UNBUILT = "unbuilt"


@dataclass
class MonthState:
    """One derivation in one month, or the whole of one that is not monthly."""

    stored: list[Key] = field(default_factory=list)
    unbuilt: list[Key] = field(default_factory=list)
    stale: list[Key] = field(default_factory=list)
    changed: list[Key] = field(default_factory=list)
    """Days whose source file has changed, and has not been read again yet."""
    wanted: list[object] = field(default_factory=list)
    """Each wanted key with its provenance."""
    waiting: bool = False
    """Something that it reads is not up to date in this month."""

    @property
    def has_work(self) -> bool:
        return bool(self.unbuilt or self.stale)

    @property
    def state(self) -> State:
        if not (self.has_work or self.changed or self.waiting):
            return State.CURRENT
        return State.STALE if self.stored else State.UNBUILT


States = dict[Derivation, dict[Month | None, MonthState]]
"""In the graph's order. Each monthly derivation has every month of the lake, and any other has None."""


def month_states(
    graph: Graph, lake: Lake, derivations: Iterable[Derivation] | None = None, month: Month | None = None
) -> States:
    """`derivations` must be in order and include all that they read. By default, all of them in all months."""
    period, known, own_months = period_of(lake, month), registered(lake), _market_months(lake)
    sources = (known[str(path)] for path in changed_files(lake) if str(path) in known)
    changed = {key_of(piece) for source in sources for piece in source.pieces if period(piece.day)}
    states: States = {}
    for derivation in graph.order if derivations is None else derivations:
        work = pending(derivation, lake, period)
        by_month: dict[Month | None, MonthState] = defaultdict(MonthState)
        keys = {"stored": sorted(work.stored), "unbuilt": work.unbuilt, "stale": work.stale}
        keys["changed"] = sorted(day for table, day in changed if table == derivation.name)
        for name, listed in keys.items():
            for key in listed:
                getattr(by_month[_home(key, own_months) if derivation.monthly else None], name).append(key)
        for key, provenance in work.wanted.items():
            by_month[_home(key, own_months) if derivation.monthly else None].wanted.append((key, provenance))
        states[derivation] = by_month
    months = [month] if month else months_in(states)
    for derivation, by_month in states.items():
        states[derivation] = {each: by_month[each] for each in (months if derivation.monthly else [None])}
        # A calendar's change reaches few months, and their own provenance says which.
        parents = [each for each in graph.parents(derivation) if each.monthly == derivation.monthly]
        for each, own in states[derivation].items():
            own.waiting = any(states[parent][each].state != State.CURRENT for parent in parents)
    return states


def period_of(lake: Lake, month: Month | None) -> Period:
    """The days that count as a month's. Its last bar closes at midnight, and so lies in the next month's first day."""
    is_last = month is not None and month.shift(1) not in _market_months(lake)
    return Period.of(month, month).widened(0, is_last)


def _home(key: Key, months: set[Month]) -> Month:
    month = month_of(key)
    spilled = month not in months and key[-1] in (month.first, str(month)) and month.shift(-1) in months
    return month.shift(-1) if spilled else month


def _market_months(lake: Lake) -> set[Month]:
    return lake.cached(_find_market_months, SOURCES.name, *JUDGED_TABLES)


def _find_market_months(lake: Lake) -> set[Month]:
    offered = (day for _, day in offered_plans(lake))
    return {Month.of(day.date) for day in (*offered, *Verdicts.of(lake).days())}


def months_in(states: States) -> list[Month]:
    """The lake's months: those in which any table has, or should have, a partition."""
    return sorted({month for by_month in states.values() for month in by_month if month})
