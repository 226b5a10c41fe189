"""The resource through which a run's steps read and write the lake."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager

import dagster as dg

from depthstore.assets.mirror import mirror
from depthstore.assets.mount import Mount
from depthstore.errors import DepthstoreError
from depthstore.lake import Derivation, Lake
from depthstore.lake.catalog import write_catalog
from depthstore.lake.period import Period
from depthstore.lake.reconcile import reconcile
from depthstore.quality.data_docs.publish import publish
from depthstore.quality.data_docs.site import suites_of

AroundRun = Callable[[dg.DagsterInstance, str], AbstractContextManager]


class RunLake:
    def __init__(self, address: str) -> None:
        self._lake = Lake(address)
        self._built: dict[Derivation, Period] = {}

    def latest(self) -> Lake:
        self._lake = self._lake.latest()
        return self._lake

    def build(self, needs: Mapping[Derivation, Period], log: logging.Logger) -> dict[Derivation, list[str]]:
        """Reconcile each derivation that an earlier step has not, in order. Return the problems of each."""
        problems = {}
        for derivation, period in needs.items():
            if (built := self._built.get(derivation)) and built.joined(period) == built:
                continue
            try:
                derivation.prepare(self.latest(), period)
                result = reconcile(derivation, self._lake, period, log.info)
                self._lake, problems[derivation] = result.lake, result.problems
                if result.done:
                    log.info(f"{derivation.name}: built {len(result.done):,} partitions.")
            except DepthstoreError as error:
                problems[derivation] = [str(error)]
            for problem in problems[derivation]:
                log.warning(problem)
            if not problems[derivation]:
                self._built[derivation] = period
        return problems


def lake_resource(mount: Mount, around_run: AroundRun) -> dg.ResourceDefinition:
    @dg.resource(description=f"The lake at {mount.address}.")
    def lake(context: dg.InitResourceContext) -> Iterator[RunLake]:
        run = RunLake(mount.address)
        before = run.latest()
        assert context.instance is not None and context.run is not None and context.log is not None
        with around_run(context.instance, context.run.run_id):
            try:
                yield run
            finally:
                if run.latest() is not before:
                    write_catalog(run.latest())
                    mirror(mount, run.latest(), context.instance, context.run.run_id)
                    _publish_new_results(before, run.latest(), context.log)

    return lake


def _publish_new_results(before: Lake, lake: Lake, log: logging.Logger) -> None:
    """The run's checks link to their Data Docs. A run that judged nothing is spared Great Expectations' import."""
    results = {suite.results.name for suite in suites_of(lake)}
    try:
        if before.state(*results) != lake.state(*results):
            publish(lake)
    except DepthstoreError as error:
        log.warning(f"The Data Docs are out of date. {error}")
