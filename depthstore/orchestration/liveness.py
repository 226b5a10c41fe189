"""Telling a killed run from a slow one, on one machine or many.

Neither Dagster's own launcher nor Celery's notices a killed process. Its run would stay started for ever, and
keep its place in the queue.
"""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import dagster as dg
from dagster._core.launcher import CheckRunHealthResult, RunLauncher, WorkerStatus
from sqlalchemy.exc import SQLAlchemyError

BEAT_SECONDS = 5
SILENCE_SECONDS = 45


@contextmanager
def heartbeat(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    done = threading.Event()

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            try:
                instance.daemon_cursor_storage.set_cursor_values({_key(run_id): uuid.uuid4().hex})
            except SQLAlchemyError as error:
                logging.getLogger(__name__).info("A heartbeat was not recorded: %s", error)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()


class HeartbeatLauncher(RunLauncher):
    """Reports a run as dead when its heartbeat has not changed for a while, so clocks need not agree."""

    @property
    def supports_check_run_worker_health(self) -> bool:
        return True

    @cached_property
    def _heard(self) -> dict[str, tuple[str | None, float]]:
        return {}

    def check_run_worker_health(self, run: dg.DagsterRun) -> CheckRunHealthResult:
        key = _key(run.run_id)
        beat = self._instance.daemon_cursor_storage.get_cursor_values({key}).get(key)
        if key not in self._heard or self._heard[key][0] != beat:
            self._heard[key] = beat, time.monotonic()
        if time.monotonic() - self._heard[key][1] < SILENCE_SECONDS:
            return CheckRunHealthResult(WorkerStatus.RUNNING)
        return CheckRunHealthResult(WorkerStatus.FAILED, f"No heartbeat for {SILENCE_SECONDS} s.")


class LocalLauncher(HeartbeatLauncher, dg.DefaultRunLauncher):
    """A process on this machine for each run."""

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "LocalLauncher":
        return cls(inst_data)


def _key(run_id: str) -> str:
    return f"depthstore/heartbeat/{run_id}"
