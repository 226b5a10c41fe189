"""Dagster in this process: its own GraphQL API, backfill logic and storage, with the daemon's loop stepped by hand."""

import logging
import runpy
from contextlib import ExitStack
from pathlib import Path

import dagster as dg
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import execute_run
from dagster._core.remote_origin import InProcessCodeLocationOrigin
from dagster._core.test_utils import InProcessTestWorkspaceLoadTarget, create_test_daemon_workspace_context
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._daemon.backfill import execute_backfill_iteration
from dagster_graphql.test.utils import execute_dagster_graphql

from depthstore import orchestration
from depthstore.feature_store.registry import declared

LOCATION = Path(orchestration.__file__).with_name("location.py")
VIEWS = ("bars_1m@1", "volatility@1", "forward_1m@1")
"""One that spills into the next day, one that reads a view, and one that looks ahead."""
ASSETS = """{assetNodes {
    assetKey {path} isPartitioned partitionKeys staleStatus
    assetPartitionStatuses {... on DefaultPartitionStatuses {failedPartitions}}
    assetChecksOrError {... on AssetChecks {checks {name description
        partitionStatuses {... on AssetCheckDefaultPartitionStatuses {succeededPartitions failedPartitions}}
        executionForLatestMaterialization {status evaluation {severity metadataEntries {
            ... on TextMetadataEntry {text}}}}
    }}}
}}"""
BY_MONTH = (
    "query($keys: [AssetKeyInput!]) {assetNodes(assetKeys: $keys) {assetKey {path} staleStatusByPartition}}"
)


class Daemon(ExitStack):
    def __init__(self, address, folder, monkeypatch):
        super().__init__()
        views = declared.built_in_views()
        monkeypatch.setattr(declared, "built_in_views", lambda: {name: views[name] for name in VIEWS})
        monkeypatch.setenv("DEPTHSTORE_LAKE", address)
        self.address, self.cursors, self.defs = address, {}, runpy.run_path(LOCATION)["defs"]
        folder.mkdir()
        quiet = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
        settings = {"telemetry": {"enabled": False}, "compute_logs": quiet}
        self.instance = self.enter_context(dg.DagsterInstance.local_temp(str(folder), overrides=settings))
        origin = InProcessCodeLocationOrigin(
            LoadableTargetOrigin(python_file=str(LOCATION)), location_name="lake"
        )
        self.workspace = self.enter_context(
            create_test_daemon_workspace_context(InProcessTestWorkspaceLoadTarget(origin), self.instance)
        )

    def ask(self, query, **variables):
        with self.workspace.create_request_context() as request:
            answer = execute_dagster_graphql(request, query, variables)
        return next(iter(answer.data.values()))

    def assets(self):
        """What the UI's pages are drawn from, after a tick of the sensor that reports."""
        self._evaluate("lake_state")
        nodes = {node["assetKey"]["path"][-1]: node for node in self.ask(ASSETS)}
        keys = [node["assetKey"] for node in nodes.values() if node["isPartitioned"]]
        for node in self.ask(BY_MONTH, keys=keys):
            nodes[node["assetKey"]["path"][-1]] |= node
        return nodes

    def tick(self, cancel=False):
        """One tick of `source_files`. Its runs are executed, or terminated before they start."""
        requests, job = self._evaluate("source_files"), self.defs.resolve_job_def("build")
        for each in requests:
            keys = set(each.asset_selection)
            run = self.instance.create_run_for_job(
                job.get_subset(asset_selection=keys),
                run_config=each.run_config,
                tags=each.tags,
                asset_selection=keys,
            )
            self._finish(run, cancel)
        return [
            (each.partition_key, *sorted(key.path[-1] for key in each.asset_selection)) for each in requests
        ]

    def settle(self):
        """All that is requested until two ticks in a row request nothing."""
        requested, idle = [], 0
        while idle < 2:
            requested += (now := self.tick())
            idle = 0 if now else idle + 1
            assert len(requested) < 60, requested
        return requested

    def backfill(self, months, assets=None, cancel_after=None):
        """As the Materialize button does. Gives the month of each run. It is cancelled after so many runs."""
        chosen = [
            node["assetKey"] for name, node in self.assets().items() if assets is None or name in assets
        ]
        launched = self.ask(
            "mutation($given: LaunchBackfillParams!) {launchPartitionBackfill(backfillParams: $given) "
            "{... on LaunchBackfillSuccess {backfillId} ... on Error {message}}}",
            given={"assetSelection": chosen, "partitionNames": months},
        )
        backfill, ran = launched["backfillId"], []
        while self.instance.get_backfill(backfill).status.name in ("REQUESTED", "CANCELING"):
            assert not any(execute_backfill_iteration(self.workspace, logging.getLogger("backfill")))
            for run in reversed(self.instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED]))):
                if len(ran) == cancel_after:
                    self.ask(
                        "mutation($id: String!) {cancelPartitionBackfill(backfillId: $id) {__typename}}",
                        id=backfill,
                    )
                    break
                self._finish(run, cancel=False)
                ran.append(run.tags.get("dagster/partition"))
        return ran

    def _finish(self, run, cancel):
        if cancel:
            self.instance.report_run_canceled(run)
            return
        job = self.defs.resolve_job_def(run.job_name)
        job = job.get_subset(
            asset_selection=run.asset_selection, asset_check_selection=run.asset_check_selection
        )
        self.instance.handle_run_event(run.run_id, dg.DagsterEvent("PIPELINE_STARTING", run.job_name))
        execute_run(InMemoryJob(job), self.instance.get_run_by_id(run.run_id), self.instance)

    def _evaluate(self, name):
        with dg.build_sensor_context(
            self.instance, self.cursors.get(name), definitions=self.defs, instance_ref=self.instance.get_ref()
        ) as context:
            result = self.defs.resolve_sensor_def(name).evaluate_tick(context)
        self.cursors[name] = result.cursor
        return result.run_requests


def month_states(node):
    """FRESH, STALE (which the UI calls Unsynced) or MISSING, by month."""
    return dict(zip(node["partitionKeys"], node["staleStatusByPartition"], strict=True))


def check_of(node, name):
    return next(each for each in node["assetChecksOrError"]["checks"] if each["name"] == name)


def problems_of(node, name):
    """The texts of the check's last result."""
    evaluation = check_of(node, name)["executionForLatestMaterialization"]["evaluation"]
    return [each["text"] for each in evaluation["metadataEntries"] if each]
