"""The materializations and check results of an asset in a month. Runs and `mirror` both report these."""

import os
from functools import cached_property
from typing import Any

import dagster as dg

from depthstore.assets.mount import AssetStep, Mount
from depthstore.assets.pictures import hidden_days, pictures
from depthstore.ingest.pipeline import changed_files
from depthstore.ingest.sources.refusals import refusals
from depthstore.ingest.sources.registry import SOURCES, registered
from depthstore.lake import Lake, Table, fingerprint
from depthstore.lake.derivation import CheckSpec, Finding, asset_name
from depthstore.operations.settings_check import missing_sources
from depthstore.operations.states import State, States, months_in
from depthstore.quality.data_docs.site import FOLDER, Suite, suites_of
from depthstore.times import Month

DIGEST = "depthstore/report"
"""The tag that holds a hash of what was reported, so that the same state is not reported twice."""
READABLE, PATHS_EXIST, NONE_STALE = SOURCE_CHECKS = (
    CheckSpec(SOURCES.name, "every_file_is_readable", "No file in the source folders has been refused."),
    CheckSpec(SOURCES.name, "every_source_path_exists", "Each path under [[ingest.sources]] is there."),
    CheckSpec(SOURCES.name, "no_month_is_stale", "No month is Unsynced. A failure lists those that are."),
)
DATA_DOCS_URL = "DEPTHSTORE_DATA_DOCS_URL"
"""The environment variable with the address at which the folder of Data Docs is served."""
_MOST_LISTED = 200
_CONSTANT = "INITIAL"
"""The data version that Dagster takes to be equal to that of an asset with no materialization."""


class Reports:
    def __init__(self, mount: Mount, lake: Lake, states: States, instance: dg.DagsterInstance) -> None:
        self.mount, self.lake, self.states = mount, lake, states
        self._failed_runs = mount.runs(instance, dg.DagsterRunStatus.FAILURE)
        self._monthly_steps = {
            name: step for step in mount.steps if step.main.monthly for name in step.main.assets
        }
        self._parents = {name for step in mount.steps for name in step.parents}

    def state(self, step: AssetStep, month: Month | None) -> State:
        states = [self.states[each][month] for each in step.derivations]
        if all(each.state == State.CURRENT for each in states):
            return State.CURRENT
        return State.STALE if any(each.stored for each in states) else State.UNBUILT

    def digest(self, step: AssetStep, month: Month | None) -> str:
        """Changes whenever the step's assets must be reported again."""
        files = [
            stored.path
            for each in step.derivations
            for table in each.tables
            for key in self.states[each][month].stored
            if (stored := self.lake.files(table.name).get(key))
        ]
        problems = [each.problem(self.lake) for each in step.derivations]
        failure = self._last_failure({*map(self.mount.key, step.main.assets)}, month)
        hidden = hidden_days(self.lake, step.main.assets, month)
        return fingerprint(files, self._lineage(step, month), problems, failure, hidden)

    def of_step(self, step: AssetStep, month: Month | None) -> list[dg.AssetMaterialization]:
        tags = {DIGEST: self.digest(step, month), **self._lineage(step, month)}
        partition, figures, reports = str(month) if month else None, step.main.figures(self.lake, month), []
        for table in step.main.tables:
            files, log = self.lake.files(table.name), self.lake.log(table.name)
            own = [files[key] for key in self.states[step.main][month].stored if key in files]
            metadata: dict[str, Any] = {
                "state": self._describe(step, month),
                "dagster/row_count": sum(stored.rows for stored in files.values()),
                **({"dagster/partition_row_count": sum(stored.rows for stored in own)} if month else {}),
                **(column_schema(log.table) if log else {}),
                **figures.get(table.name, {}),
                **pictures(self.lake, table.name, month),
            }
            # A new version of an unpartitioned parent would mark every month downstream Unsynced.
            constant = month is None and asset_name(table.name) in self._parents
            version = _CONSTANT if constant else fingerprint([stored.fingerprint for stored in own])
            key, own_tags = self.mount.key(table.name), tags | _versions(version)
            reports.append(
                dg.AssetMaterialization(key, metadata=metadata, partition=partition, tags=own_tags)
            )
        return reports

    def checks_of_step(self, step: AssetStep, month: Month | None) -> list[dg.AssetCheckResult]:
        found = [each.findings(self.lake, month) for each in step.derivations]
        return [self._check(spec, [each[spec.name] for each in found], month) for spec in step.main.checks]

    def of_sources(self) -> dg.AssetMaterialization:
        key, findings = self.mount.key(SOURCES.name), list(self._source_findings.values())
        digest = fingerprint(list(self.lake.files(SOURCES.name)), findings, self._last_failure({key}, None))
        metadata = {"dagster/row_count": len(registered(self.lake))}
        return dg.AssetMaterialization(key, metadata=metadata, tags={DIGEST: digest, **_versions(_CONSTANT)})

    def checks_of_sources(self) -> list[dg.AssetCheckResult]:
        return [self._check(spec, [finding]) for spec, finding in self._source_findings.items()]

    @cached_property
    def _source_findings(self) -> dict[CheckSpec, Finding]:
        steps = [step for step in self.mount.steps if step.main.monthly]
        stale = [
            f"{month} is stale. Materialize that month, or run `depthstore build`."
            for month in months_in(self.states)
            if any(self.state(step, month) == State.STALE for step in steps)
        ]
        return {
            READABLE: Finding(list(refusals(self.lake, changed_files(self.lake)).values()), is_error=True),
            PATHS_EXIST: Finding(missing_sources(self.lake)),
            NONE_STALE: Finding(stale),
        }

    @cached_property
    def _suites(self) -> dict[tuple[str, str], Suite]:
        return {(suite.results.name, suite.check): suite for suite in suites_of(self.lake)}

    def _data_docs(self, spec: CheckSpec, month: Month | None) -> dict[str, dg.MetadataValue]:
        """A link to the check's page, or its path where nothing serves it."""
        if not (month and (suite := self._suites.get((spec.table, spec.name)))):
            return {}
        if address := os.environ.get(DATA_DOCS_URL):
            return {"Data Docs": dg.MetadataValue.url(f"{address.rstrip('/')}/{suite.page(month)}")}
        return {"Data Docs": dg.MetadataValue.path(self.lake.storage.uri(f"{FOLDER}/{suite.page(month)}"))}

    def _check(
        self, spec: CheckSpec, findings: list[Finding], month: Month | None = None
    ) -> dg.AssetCheckResult:
        problems = [problem for each in findings for problem in each.problems]
        if len(problems) > _MOST_LISTED:
            problems[_MOST_LISTED:] = [f"And {len(problems) - _MOST_LISTED:,} more."]
        return dg.AssetCheckResult(
            asset_key=self.mount.key(spec.table),
            check_name=spec.name,
            passed=not problems,
            severity=dg.AssetCheckSeverity("ERROR" if any(each.is_error for each in findings) else "WARN"),
            # Text, not Markdown, since it quotes the names and contents of files.
            metadata={
                **self._data_docs(spec, month),
                **{f"problem {n}": dg.MetadataValue.text(text) for n, text in enumerate(problems, 1)},
                **{name: value for each in findings for name, value in each.figures.items()},
            },
        )

    def _describe(self, step: AssetStep, month: Month | None) -> str:
        if self.state(step, month) != State.CURRENT:
            return "Out of date: `depthstore status` says why. Materialize it, or run `depthstore build`."
        stored = any(self.states[each][month].stored for each in step.derivations)
        return "Up to date." if stored else "Up to date: the lake's sources give it no rows."

    def _lineage(self, step: AssetStep, month: Month | None) -> dict[str, str]:
        """Tags that make Dagster show Unsynced exactly when the lake's provenance says so.

        Dagster looks for a new version of a parent after the event id in a tag. A current month gets an id above
        all events, and any other gets 1. A parent that has no events counts as changed only if it has no tag.
        """
        current, tags = self.state(step, month) == State.CURRENT, {}
        for name in step.parents:
            parent = self._monthly_steps.get(name) if month else None
            if not current and parent and self.state(parent, month) == State.UNBUILT:
                continue
            path = self.mount.key(name).to_user_string()
            tags[f"dagster/input_data_version/{path}"] = _CONSTANT if current else "changed"
            tags[f"dagster/input_event_pointer/{path}"] = str(2**53 if current else 1)
        return tags

    def _last_failure(self, keys: set[dg.AssetKey], month: Month | None) -> str | None:
        """The last failed run of these assets. Dagster shows them as Failed until the next report."""
        for run in self._failed_runs:
            if keys & self.mount.keys_of(run) and (month is None or month_of_run(run) == str(month)):
                return run.run_id
        return None


def month_of_run(run: dg.DagsterRun) -> str | None:
    return run.tags.get("dagster/partition") or run.tags.get("dagster/asset_partition_range_start")


def column_schema(table: Table) -> dict[str, dg.TableSchema]:
    columns = [dg.TableColumn(field.name, str(field.type)) for field in table.full_schema]
    return {"dagster/column_schema": dg.TableSchema(columns=columns)} if table.schema.names else {}


def _versions(data_version: str) -> dict[str, str]:
    return {
        "dagster/code_version": "depthstore",
        "dagster/data_version": data_version,
        "dagster/data_version_is_user_provided": "true",
    }
