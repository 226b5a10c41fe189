"""The lake's Dagster instance, which `build` records its runs in and `ui` shows: embedded, or a cluster's."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dagster as dg
from filelock import FileLock
from pydantic import Field
from sqlalchemy.exc import DBAPIError

from depthstore.errors import DepthstoreError
from depthstore.lake import Lake
from depthstore.lake.settings import Section

POSTGRES, REDIS = "DEPTHSTORE_POSTGRES_URL", "DEPTHSTORE_REDIS_URL"
_PACKAGE = "depthstore.orchestration"


class BuildSettings(Section):
    workers: int | None = Field(None, ge=1)
    """Months at once. By default, one for each core."""
    quiet_seconds: float = Field(30, ge=0)
    """How long a source file must stay unchanged before the sensor reads it."""


def cores() -> int:
    return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) or 1


def workers(lake: Lake) -> int:
    return lake.settings.section("build", BuildSettings).workers or cores()


def in_cluster() -> bool:
    given = [name for name in (POSTGRES, REDIS) if os.environ.get(name)]
    if len(given) == 1:
        raise DepthstoreError(f"A cluster needs both {POSTGRES} and {REDIS}; only {given[0]} is set.")
    if given and not all(map(find_spec, ("dagster_celery", "dagster_postgres", "redis"))):
        raise DepthstoreError(f"{POSTGRES} is set, which needs depthstore's `cluster` extra. Install it.")
    return bool(given)


def dagster_home(lake: Lake) -> Path:
    """The folder for `DAGSTER_HOME`, with its settings written and its databases made."""
    home = lake.storage.workspace / ("dagster-cluster" if in_cluster() else "dagster")
    file, ready = home / "dagster.yaml", home / "ready"
    text = f"# Written by depthstore, from the lake's depthstore.toml.\n{json.dumps(_settings(lake), indent=2)}\n"
    with FileLock(lake.storage.workspace / "dagster.lock"), history_errors(home):
        # Its databases are made on first use. Two processes must not do that at once, nor one stop halfway.
        if not ready.exists() and home.exists():
            shutil.rmtree(home)
        if not file.exists() or file.read_text() != text:
            home.mkdir(exist_ok=True)
            file.with_suffix(".draft").write_text(text)
            file.with_suffix(".draft").replace(file)
        if not ready.exists():
            dg.DagsterInstance.from_config(str(home)).dispose()
            ready.touch()
    return home


def build_instance(home: Path) -> dg.DagsterInstance:
    runs = {"base_dir": str(home / "history" / "runs")}
    event_log = {
        "event_log_storage": {"module": f"{_PACKAGE}.history", "class": "OpenEventLog", "config": runs}
    }
    return dg.DagsterInstance.local_temp(str(home), overrides=None if in_cluster() else event_log)


@contextmanager
def history_errors(home: Path) -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        remedy = (
            f"Check {POSTGRES}."
            if in_cluster()
            else f"Free space if the disk is full. Otherwise delete {home}, which holds only the history of runs."
        )
        raise DepthstoreError(f"Dagster cannot record its runs: {error.orig}. {remedy}") from None


def _settings(lake: Lake) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},
        "concurrency": {"runs": {"max_concurrent_runs": workers(lake)}},
        "run_launcher": {"module": f"{_PACKAGE}.liveness", "class": "LocalLauncher"},
        "run_monitoring": {"enabled": True, "poll_interval_seconds": 5, "start_timeout_seconds": 600},
        # Only a run that died is tried again: an asset that failed would fail again.
        "run_retries": {"enabled": True, "max_retries": 3, "retry_on_asset_or_op_failure": False},
        "retention": {"sensor": {"purge_after_days": {"skipped": 1}}},
    }
    if in_cluster():
        redis = {"broker": {"env": REDIS}, "backend": {"env": REDIS}}
        settings["run_launcher"] = {
            "module": f"{_PACKAGE}.cluster",
            "class": "ClusterLauncher",
            "config": redis,
        }
        settings["storage"] = {"postgres": {"postgres_url": {"env": POSTGRES}}}
    return settings
