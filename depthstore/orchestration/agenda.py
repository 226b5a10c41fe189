"""The cursor of the sensor `source_files`, which decides what it builds and what it leaves to a backfill."""

from collections import defaultdict
from itertools import product

import pydantic

from depthstore.ingest.sources.registry import registered
from depthstore.lake import Derivation, Lake, fingerprint
from depthstore.lake.graph import Graph
from depthstore.operations.states import MonthState, States
from depthstore.times import Month

_NO_MONTH = "None"


class Agenda(pydantic.BaseModel):
    waiting_since: dict[str, float] = {}
    """For each state of a changed file, when it was first seen."""
    changed_since: dict[str, float] = {}
    """For each changed file, when it was first seen to have changed."""
    sources_of: dict[str, str] | None = None
    """For each month, a fingerprint of the sources that cover it."""
    due: set[str] = set()
    """Months whose sources have changed, with their neighbours. Everything in them is built."""
    touched: set[str] = set()
    """Months that have had a run since the sensor was last idle. Their partly built tables are completed."""
    tried: dict[str, str] = {}
    """Requested or cancelled work, with a fingerprint of its inputs. It is not requested again until they change."""
    cancelled: list[str] | None = None
    """The cancelled runs and backfills that have been heeded."""
    idle_at: str = ""
    """A fingerprint of the lake when there was last nothing to do."""

    def next_wave(
        self, graph: Graph, lake: Lake, states: States, cancelled: list[str]
    ) -> list[tuple[Derivation, Month | None]]:
        """Choose the due work that has not been tried, from the earliest wave of the graph that has any."""
        goals = {
            f"{derivation.name} {month}": fingerprint(own.wanted, lake.settings.content, sorted(lake.damaged))
            for derivation, by_month in states.items()
            for month, own in by_month.items()
            if own.has_work
        }
        self.tried = {name: goal for name, goal in self.tried.items() if goals.get(name) == goal}
        if self.cancelled is not None and not set(cancelled) <= set(self.cancelled):
            self.due, self.touched, self.tried = set(), set(), dict(goals)
        self.cancelled = sorted({*(self.cancelled or ()), *cancelled})
        self._follow_sources(lake)
        for wave in graph.waves:
            chosen = {
                name: (derivation, month)
                for derivation in wave
                for month, own in states[derivation].items()
                if (name := f"{derivation.name} {month}") in goals
                and name not in self.tried
                and self._is_due(str(month), own)
            }
            if chosen:
                self.tried |= {name: goals[name] for name in chosen}
                self.touched |= {_NO_MONTH, *(str(month) for _, month in chosen.values())}
                # A view with no days in the lake still gets its table, as it does from `build`.
                months = {month for _, month in chosen.values() if month and str(month) in self.due}
                new = [
                    each
                    for each in wave
                    if each.checks and each.monthly and not lake.log(each.tables[0].name)
                ]
                return [*chosen.values(), *product(new, months)]
        self.due, self.touched = set(), set()
        return []

    def _is_due(self, month: str, own: MonthState) -> bool:
        return month in self.due or bool(own.stale) or (month in self.touched and bool(own.stored))

    def _follow_sources(self, lake: Lake) -> None:
        """Mark as due the months whose sources were changed by this sensor, `ingest`, `fetch` or `forget`."""
        covering = defaultdict(set)
        for source in registered(lake).values():
            for month in {str(Month.of(piece.day.date)) for piece in source.pieces} or {_NO_MONTH}:
                covering[month].add(source.fingerprint)
        now = {month: fingerprint(sorted(sources)) for month, sources in covering.items()}
        changed = {
            month for month, _ in now.items() ^ (now if self.sources_of is None else self.sources_of).items()
        }
        self.sources_of = now
        if changed:
            months = map(Month.parse, changed - {_NO_MONTH})
            due = {_NO_MONTH, *(str(month.shift(by)) for month in months for by in (-1, 0, 1))}
            self.due |= due
            self.tried = {
                name: goal for name, goal in self.tried.items() if name.rpartition(" ")[2] not in due
            }
