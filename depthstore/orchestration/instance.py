"""The lake's Dagster instance, which `ui` shows: embedded, or a cluster's."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dagster as dg
from filelock import FileLock
from sqlalchemy.exc import DBAPIError

from depthstore.errors import DepthstoreError
from depthstore.lake import Lake
from depthstore.lake.workers import workers

POSTGRES, REDIS = "DEPTHSTORE_POSTGRES_URL", "DEPTHSTORE_REDIS_URL"


def in_cluster() -> bool:
    given = [name for name in (POSTGRES, REDIS) if os.environ.get(name)]
    if len(given) == 1:
        raise DepthstoreError(f"A cluster needs both {POSTGRES} and {REDIS}; only {given[0]} is set.")
    if given and not all(map(find_spec, ("dagster_celery", "dagster_postgres", "redis"))):
        raise DepthstoreError(f"{POSTGRES} is set, which needs depthstore's `cluster` extra. Install it.")
    return bool(given)


def dagster_home(lake: Lake) -> Path:
    """The folder for `DAGSTER_HOME`, with its settings written and its databases made."""
    if in_cluster():
        # Dagster is written for psycopg2, which is no longer the driver that SQLAlchemy assumes.
        os.environ[POSTGRES] = re.sub(r"^postgres(ql)?://", "postgresql+psycopg2://", os.environ[POSTGRES])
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
        "run_queue": {"max_concurrent_runs": workers(lake), "dequeue_interval_seconds": 1},
        "run_monitoring": {"enabled": True, "poll_interval_seconds": 5, "start_timeout_seconds": 600},
        # Only a run that died is tried again: an asset that failed would fail again.
        "run_retries": {"enabled": True, "max_retries": 3, "retry_on_asset_or_op_failure": False},
        "retention": {"sensor": {"purge_after_days": {"skipped": 1}}},
    }
    if in_cluster():
        redis = {"env": REDIS}
        settings["run_launcher"] = {
            "module": "dagster_celery.launcher",
            "class": "CeleryRunLauncher",
            "config": {"broker": redis, "backend": redis},
        }
        settings["storage"] = {"postgres": {"postgres_url": {"env": POSTGRES}}}
    return settings
