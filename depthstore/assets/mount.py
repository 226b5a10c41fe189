"""The keys, names and partitions of one lake's assets in a Dagster project."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import dagster as dg

from depthstore.ingest.sources.registry import SOURCES
from depthstore.lake import Derivation, Lake
from depthstore.lake.derivation import asset_name
from depthstore.lake.graph import Graph

# Checks with partitions are a preview feature, which is why Dagster's version is pinned.
warnings.filterwarnings("ignore", ".*partitions_def.*", dg.PreviewWarning)


class AssetStep(NamedTuple):
    """The assets that one step of a run writes: a derivation's tables, or all versions of a view."""

    derivations: Sequence[Derivation]
    parents: Sequence[str]

    @property
    def main(self) -> Derivation:
        return self.derivations[-1]


class Mount:
    def __init__(self, lake: Lake, graph: Graph, prefix: Sequence[str]) -> None:
        self.address, self.graph, self._prefix = lake.address, graph, prefix
        # Dynamic partitions follow the lake's months without a reload of the code location.
        self.months = dg.DynamicPartitionsDefinition(name=self.name("months"))
        self.steps = _steps(graph)
        monthly = {name: each.monthly for each in graph.order for name in each.assets} | {SOURCES.name: False}
        self.keys = {self.key(name): is_monthly for name, is_monthly in monthly.items()}
        """For each asset key, whether it is partitioned by month."""

    def key(self, table: str) -> dg.AssetKey:
        return dg.AssetKey([*self._prefix, asset_name(table)])

    def name(self, name: str) -> str:
        """Prefix the name of an op, job, sensor, group or resource, so that it cannot clash with the project's own."""
        return "_".join([*self._prefix, name]).replace("-", "_")

    def runs(self, instance: dg.DagsterInstance, *statuses: dg.DagsterRunStatus) -> list[dg.DagsterRun]:
        """The latest runs of these assets that have one of the statuses, newest first."""
        runs = instance.get_runs(dg.RunsFilter(statuses=list(statuses)), limit=1_000)
        return [run for run in runs if self.keys_of(run)]

    def keys_of(self, run: dg.DagsterRun) -> set[dg.AssetKey]:
        if run.asset_selection is not None:
            return self.keys.keys() & run.asset_selection
        return set(self.keys) if run.job_name in (self.name("build"), "__ASSET_JOB") else set()


def _steps(graph: Graph) -> list[AssetStep]:
    versions: dict[tuple[str, ...], list[Derivation]] = defaultdict(list)
    parents: dict[str, set[str]] = {SOURCES.name: set()}

    def with_ancestors(name: str) -> set[str]:
        return {name}.union(*map(with_ancestors, parents[name]))

    for derivation in graph.order:
        versions[derivation.assets].append(derivation)
        read = {asset_name(upstream.table) for upstream in graph.upstream(derivation)} & parents.keys()
        # Versions of two views can read each other, and Dagster allows no cycle, so the later edge is left out.
        acyclic = {name for name in read if with_ancestors(name).isdisjoint(derivation.assets)}
        for name in derivation.assets:
            parents.setdefault(name, set()).update(acyclic)
    return [
        AssetStep(sorted(group, key=lambda each: (len(each.name), each.name)), sorted(parents[assets[0]]))
        for assets, group in versions.items()
    ]
