"""Importing Great Expectations in a second process while a large file is read, so that a build does not wait for it.

A thread would be cheaper, but two threads that import the same packages can fail.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

from depthstore.lake import Lake
from depthstore.lake.storage import Storage
from depthstore.lake.workers import worker_pool, workers
from depthstore.market.verdicts import Verdicts
from depthstore.quality.suites import Check

_LARGE_BYTES = 50 << 20
"""Reading less would not hide the import."""
_FEW_FILES = 6
"""More are judged by the build's own workers."""
_waiting: list[Executor] = []
_Rows = Sequence[Mapping[str, float | None]]
_Suites = Mapping[str, Sequence[Check]]


@contextmanager
def head_start(lake: Lake, files: Sequence[Path]) -> Iterator[None]:
    """Around the reading of these files and the judging of their days."""
    size = 0
    with suppress(OSError):  # Reading the file will say what is wrong.
        size = sum(path.stat().st_size for path in files) if len(files) <= _FEW_FILES else 0
    needs_it_here = "great_expectations" in sys.modules or Verdicts.of(lake).settings.expectations
    if size < _LARGE_BYTES or needs_it_here or workers(lake) == 1:
        yield
        return
    with worker_pool(1) as pool:
        pool.submit(_import)
        _waiting.append(pool)
        try:
            yield
        finally:
            _waiting.clear()


def run_suites(lake: Lake, rows: _Rows, suites: _Suites) -> set[tuple[int, str]]:
    """`expectations.failures`, in the process with the head start if there is one. The lake keeps the suites."""
    if not _waiting:
        return _run_suites(lake.address, rows, suites)
    pool = _waiting.pop()
    failed = pool.submit(_run_suites, lake.address, rows, suites).result()
    pool.shutdown(wait=False)  # Its memory is free again before the views are built.
    return failed


def _import() -> None:
    import_module("depthstore.quality.expectations")


def _run_suites(address: str, rows: _Rows, suites: _Suites) -> set[tuple[int, str]]:
    from depthstore.quality.expectations import failures, save_suite

    for name, checks in suites.items():
        save_suite(Storage(address), name, [check.expectation for check in checks])
    return failures(rows, suites)
