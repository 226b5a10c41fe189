"""The Celery app that `depthstore worker` serves. It needs the `cluster` extra."""

import os

from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_execute_job_task

_broker = os.environ["DEPTHSTORE_REDIS_URL"]
app = make_app({"broker": _broker, "backend": _broker})
app.conf.update(
    # A run that a busy worker had reserved would wait for it, or be lost with it.
    worker_disable_prefetch=True,
    worker_prefetch_multiplier=1,
    # As on one machine, each run loads the settings and the user's views anew.
    worker_max_tasks_per_child=1,
)
create_execute_job_task(app)
