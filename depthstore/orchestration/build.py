"""`depthstore build`: make what is missing or stale, in dependency order, with months in parallel."""

import errno
import os
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from depthstore.errors import DepthstoreError
from depthstore.feature_store.training.saved import migrate
from depthstore.ingest.pipeline import changed_files, notices, register_changes
from depthstore.ingest.recovery import mend_logs, recover, unregistered_days
from depthstore.lake import Day, Derivation, Key, Lake
from depthstore.lake.catalog import write_catalog
from depthstore.lake.graph import Graph
from depthstore.lake.hold import release
from depthstore.lake.pending import pending
from depthstore.lake.period import Period, month_of
from depthstore.lake.reconcile import reconcile
from depthstore.lake.settings import DEFAULT_DEPTH
from depthstore.lake.workers import worker_pool, workers
from depthstore.operations.discovery import graph_of
from depthstore.operations.repair import repair, still_damaged
from depthstore.progress import Progress, Step, quiet
from depthstore.quality.derivations import QUALITY
from depthstore.quality.head_start import head_start
from depthstore.times import Month

_ABOUT_REFUSED = (
    "(Options go to `depthstore ingest FILE`; `depthstore forget FILE` passes it over, and drops all rows that were "
    "ever read from that path.)"
)
_SLOW_SECONDS = 10
"""Work that takes longer than this shows its progress, and is followed by a new catalog."""
_CATALOG_PATIENCE = 10
_FEW_DAYS = 3
_DISK_FULL = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT)]
"""Matched as text, since Delta's errors have no errno."""


class Built(NamedTuple):
    partitions: int
    problems: list[str]


@dataclass
class _Task:
    """One group's work on one month. Its derivations share a process, since they read the same rows."""

    title: str
    periods: dict[str, Period] = field(default_factory=dict)
    keys: set[Key] = field(default_factory=set)

    @property
    def is_long(self) -> bool:
        """Whether it is worth starting a process for: many days, or a month of a model."""
        return len(self.keys) > _FEW_DAYS or any(
            len(key) > 1 and not isinstance(key, Day) for key in self.keys
        )


def build(
    lake: Lake,
    first: Month | None = None,
    last: Month | None = None,
    select: Sequence[str] = (),
    progress: Progress = quiet,
) -> Built:
    """Build the assets in `select`, or all, and their upstream. Collect failures; only a full disk stops the build."""
    graph = graph_of(lake := mend_logs(lake, progress))
    chosen = graph.named(name for each in select for name in each.split(",")) if select else graph.order
    periods, unrepaired = graph.needs(chosen, Period.of(first, last)), repair(graph, lake, progress)
    wanted = {each.name: period for each, period in periods.items()}
    files = changed_files(lake := recover(lake, progress))
    to_judge, is_deep = files if QUALITY in periods else [], lake.settings.depth > DEFAULT_DEPTH
    with head_start(lake, [] if is_deep else to_judge), _Workers(graph, lake, progress) as pool:
        changes = register_changes(lake, progress, files, build=wanted, workers=workers(lake))
        if is_deep:
            # Writing deep books leaves no memory for a second process, so it starts only now.
            pool.enter_context(head_start(lake, to_judge))
        problems = [
            *(f"{error} {_ABOUT_REFUSED}" for error in changes.failed),
            *unregistered_days(lake.latest()),
        ]
        for problem in migrate(lake):
            progress(f"warning: {problem}")
        partitions, done, catalog_at = len(changes.days), 0, time.monotonic()
        waves = [
            own for wave in graph.waves if (own := {each: periods[each] for each in wave if each in periods})
        ]
        for place, wave in enumerate(waves):
            started = time.monotonic()
            tasks = _tasks(lake := lake.latest(), wave, problems)
            # A catalog takes about as long as all the planning, which on a long history can outlast the work.
            catalog_at += _CATALOG_PATIENCE * (time.monotonic() - started)
            # Later waves are not planned yet. They are taken to be as large as the mean of those so far.
            total = round((done + len(tasks)) * len(waves) / (place + 1))
            if tasks and not done:
                progress(Step(f"Building {tasks[0].title}", done, total))
            for number, (task, built, seconds) in enumerate(pool.execute(tasks), 1):
                outcome, done = "failed" if built.problems else "done", done + 1
                progress(
                    Step(f"[{number}/{len(tasks)}] {task.title}: {outcome} in {seconds:.1f} s", done, total)
                )
                partitions, problems = partitions + built.partitions, problems + built.problems
            if tasks and time.monotonic() - catalog_at > _SLOW_SECONDS:
                write_catalog(lake)
                catalog_at = time.monotonic()
    release(lake.storage)
    for notice in notices(lake, changes.read):
        progress(f"warning: {notice}")
    lost = still_damaged(lake, list(unrepaired))
    problems = [
        *(f"{each.describe(lake)}, and is unrecoverable: {unrepaired[each]}" for each in lost),
        *(each for each in problems if each not in map(unrepaired.get, lost)),
    ]
    return Built(partitions, list(dict.fromkeys(problems)))


def _tasks(lake: Lake, periods: Mapping[Derivation, Period], problems: list[str]) -> list[_Task]:
    """Split the pending work into tasks. Planning errors are appended to `problems`."""
    tasks: dict[str, _Task] = {}
    for derivation, period in periods.items():
        try:
            derivation.prepare(lake := lake.latest(), period)
            keys = pending(derivation, lake, period).keys
        except DepthstoreError as error:
            problems.append(str(error))
            continue
        by_month = defaultdict(list)
        for key in keys:
            by_month[month_of(key) if derivation.monthly else None].append(key)
        for month, own in by_month.items():
            title = f"{month} {derivation.group}" if month else derivation.name
            task = tasks.setdefault(title, _Task(title))
            task.periods[derivation.name] = period.within(month) if month else period
            task.keys.update(own)
    return [tasks[title] for title in sorted(tasks)]


class _Runner:
    """Runs tasks in one process, and keeps what it has read of the lake from one to the next."""

    def __init__(self, graph: Graph, lake: Lake, progress: Progress) -> None:
        self._derivations = {each.name: each for each in graph.order}
        self._lake, self._progress, self._shown_at = lake, progress, 0.0

    def run(self, task: _Task) -> tuple[_Task, Built, float]:
        started = self._shown_at = time.monotonic()
        partitions, problems = 0, []
        for name, period in task.periods.items():
            try:
                result = reconcile(self._derivations[name], self._lake, period, self._show_if_slow)
                self._lake, partitions = result.lake, partitions + len(result.done)
                problems += result.problems
            except (DepthstoreError, OSError) as error:
                if isinstance(error, OSError) and any(text in str(error) for text in _DISK_FULL):
                    raise
                problems.append(str(error))
            except Exception:  # noqa: BLE001 (such as one from a user's classifier, which must stop nothing else)
                problems.append(f"{task.title}, {name}: {traceback.format_exc()}")
        return task, Built(partitions, problems), time.monotonic() - started

    def _show_if_slow(self, line: str) -> None:
        if time.monotonic() - self._shown_at > _SLOW_SECONDS:
            self._shown_at = time.monotonic()
            self._progress(line)


class _Workers(ExitStack):
    """Runs tasks in this process until a wave has several long ones, then in a pool that all later waves reuse."""

    def __init__(self, graph: Graph, lake: Lake, progress: Progress) -> None:
        super().__init__()
        self._here, self._lake, self._progress = _Runner(graph, lake, progress), lake, progress
        self._pool: ProcessPoolExecutor | None = None

    def execute(self, tasks: list[_Task]) -> Iterator[tuple[_Task, Built, float]]:
        if self._pool is None and min(sum(task.is_long for task in tasks), workers(self._lake)) > 1:
            self._pool = self.enter_context(worker_pool(workers(self._lake)))
        if self._pool is None:
            return map(self._here.run, tasks)
        futures = [
            self._pool.submit(_run_in_worker, self._lake.address, self._progress, task) for task in tasks
        ]
        return (future.result() for future in as_completed(futures))


@cache
def _worker(address: str, progress: Progress) -> _Runner:
    return _Runner(graph_of(lake := Lake(address)), lake, progress)


def _run_in_worker(address: str, progress: Progress, task: _Task) -> tuple[_Task, Built, float]:
    try:
        return _worker(address, progress).run(task)
    except KeyboardInterrupt:
        os._exit(130)  # Otherwise the pool would hand this process its next task.
