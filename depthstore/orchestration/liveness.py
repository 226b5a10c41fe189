"""Detect killed runs by a heartbeat, on one machine or a cluster.

Neither Dagster's own launcher nor Celery's notices a killed process. Its run would stay started for ever, and
keep its place in the queue.
"""

import json
import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
from sqlalchemy.exc import SQLAlchemyError

BEAT_SECONDS = 5
SILENCE_SECONDS = 45
_TAG = ".dagster/heartbeat"
"""The UI hides tags that start like this."""


@contextmanager
def heartbeat(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    done = threading.Event()

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            try:
                instance.add_run_tags(run_id, {_TAG: uuid.uuid4().hex})
            except SQLAlchemyError as error:
                logging.getLogger(__name__).info("A heartbeat was not recorded: %s", error)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()


@dg.sensor(minimum_interval_seconds=BEAT_SECONDS, default_status=dg.DefaultSensorStatus.RUNNING)
def dead_runs(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    """Marks a run as failed when its heartbeat has stopped, so that it is tried again."""
    # Only a change of the heartbeat counts, so the machines' clocks need not agree.
    earlier, heard = json.loads(context.cursor or "{}"), {}
    for run in context.instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])):
        beat = f"{run.run_id} {run.tags.get(_TAG)}"
        heard[beat] = earlier.get(beat, time.time())
        if time.time() - heard[beat] > SILENCE_SECONDS:
            context.instance.report_run_failed(run, f"No heartbeat for {SILENCE_SECONDS} s.")
    return dg.SensorResult(skip_reason=f"Watching {len(heard)} runs.", cursor=json.dumps(heard))
