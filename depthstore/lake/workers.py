"""The processes that write a lake at once."""

import multiprocessing
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager

from pydantic import Field

from depthstore.errors import DepthstoreError
from depthstore.lake.lake import Lake
from depthstore.lake.settings import Section


class BuildSettings(Section):
    workers: int | None = Field(None, ge=1)
    """Months at once. By default, one for each core."""
    quiet_seconds: float = Field(30, ge=0)
    """How long a source file must stay unchanged before the sensor reads it."""
    growing_seconds: float = Field(300, ge=0)
    """How long a recording may go on growing before the sensor reads what it has so far."""


def cores() -> int:
    return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) or 1


def workers(lake: Lake) -> int:
    return lake.settings.section("build", BuildSettings).workers or cores()


@contextmanager
def worker_pool(count: int) -> Iterator[ProcessPoolExecutor]:
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _exit_with_parent)
    try:
        yield pool
    except BrokenProcessPool:
        raise DepthstoreError(
            "A worker process was killed, perhaps for want of memory. What it had committed is kept. Run "
            "this again, if need be with fewer `workers` under [build] in depthstore.toml."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _exit_with_parent() -> None:
    """Exit when the parent dies, so that no worker is orphaned."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
