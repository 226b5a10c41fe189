"""The order of derivations, and what each needs of the others. It follows from their `upstream` alone."""

from collections.abc import Iterable, Sequence
from graphlib import TopologicalSorter

from depthstore.errors import DepthstoreError
from depthstore.lake.derivation import Derivation, Upstream, asset_name
from depthstore.lake.period import Period


class Graph:
    def __init__(self, derivations: Sequence[Derivation]) -> None:
        self.makers = {table.name: each for each in derivations for table in each.tables}
        """By table name. `sources` has none: it records the outside world."""
        self._gates = {each.gates: each for each in derivations if each.gates}
        self.waves: list[list[Derivation]] = []
        """Each wave needs only the waves before it."""
        sorter = TopologicalSorter({each: self.parents(each) for each in derivations})
        sorter.prepare()
        while ready := sorter.get_ready():
            self.waves.append(sorted(ready, key=derivations.index))
            sorter.done(*ready)
        self.order = [each for wave in self.waves for each in wave]

    def upstream(self, derivation: Derivation) -> list[Upstream]:
        """What it reads, and the verdicts on that."""
        gated = ((each, self._gates.get(each.table, derivation)) for each in derivation.upstream)
        verdicts = (
            each._replace(table=gate.tables[-1].name) for each, gate in gated if gate is not derivation
        )
        return [*derivation.upstream, *verdicts]

    def parents(self, derivation: Derivation) -> list[Derivation]:
        tables = (each.table for each in self.upstream(derivation))
        return list(dict.fromkeys(self.makers[name] for name in tables if name in self.makers))

    def named(self, names: Iterable[str]) -> list[Derivation]:
        """The derivations of these assets."""
        known = {"sources", *(name for each in self.order for name in each.assets)}
        assets = {asset_name(name.strip()) for name in names}
        if unknown := assets - known:
            raise DepthstoreError(
                f"There is no asset {min(unknown)!r}. Choose from: {', '.join(sorted(known))}."
            )
        return [each for each in self.order if assets.intersection([*each.assets, *each.selected_with])]

    def needs(self, chosen: Iterable[Derivation], period: Period) -> dict[Derivation, Period]:
        """These derivations and all that they read, in order, each with the days that `period` needs of it."""
        periods = dict.fromkeys(chosen, period)
        for derivation in reversed(self.order):
            for upstream in self.upstream(derivation) if derivation in periods else ():
                if parent := self.makers.get(upstream.table):
                    needed = periods[derivation].widened(upstream.days_before, upstream.days_after)
                    periods[parent] = needed.joined(periods.get(parent, needed))
        return {each: periods[each] for each in self.order if each in periods}
