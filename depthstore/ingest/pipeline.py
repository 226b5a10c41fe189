"""From paths to registered sources and up-to-date market tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from depthstore.errors import DepthstoreError
from depthstore.ingest.days.feasible import stored_provenance
from depthstore.ingest.days.plan import key_of, sources_in
from depthstore.ingest.days.unused import INSIDE_ANOTHER, describe, unused_sources
from depthstore.ingest.intake import FileIntake, Files, IngestResult, write_days
from depthstore.ingest.recovery import recover
from depthstore.ingest.sources.discovery import absolute, files_under
from depthstore.ingest.sources.readings import kept_latencies
from depthstore.ingest.sources.registry import (
    FOLDER,
    FORGOTTEN,
    IGNORED,
    Source,
    ignored,
    register,
    registered,
    registry,
)
from depthstore.ingest.sources.scanner import SourceScanner
from depthstore.lake import Lake
from depthstore.lake.derivation import Among
from depthstore.lake.period import everything
from depthstore.lake.workers import worker_pool
from depthstore.progress import Progress, Step, quiet

_FILES_A_WORKER = 100
_LARGE_BYTES = 1 << 18


def ingest(
    lake: Lake,
    paths: Iterable[Path | str],
    progress: Progress = quiet,
    workers: int = 1,
    **options: str | None,
) -> IngestResult:
    """Read files and folders, remember them, and build their days. A bad file is left out and listed.

    `options` are `venue`, `symbol`, `tz` and `date_order`. They are remembered with each path.
    Hundreds of files are shared among up to `workers` processes.
    """
    lake = recover(lake, progress)
    known, roots = registered(lake), [absolute(Path(path)) for path in paths]
    given = {name: value for name, value in options.items() if value is not None}
    folders = [
        Source(str(root), FOLDER, given=_given(known, root) | given) for root in roots if root.is_dir()
    ]
    folders = [folder for folder in folders if known.get(folder.path) != folder]
    files = dict.fromkeys(path for root in roots for path in files_under(root, ignored(lake)))
    if not files:
        raise DepthstoreError(f"There are no files in {', '.join(map(str, roots))}. Check the path.")
    intake = FileIntake(lake, progress, folders=folders)
    # The first release passed over a file that lay inside another. Read again, it fills that one's holes.
    unused = unused_sources(lake) if any(source.is_legacy for source in known.values()) else []
    again = {part.source.path for part, why in unused if why == INSIDE_ANOTHER}
    return _take(
        intake, intake.changed({path: _given(known, path) | given for path in files}, again), workers
    )


def register_changes(
    lake: Lake,
    progress: Progress = quiet,
    only: Iterable[Path] | None = None,
    build: Mapping[str, Among] | None = None,
    workers: int = 1,
) -> IngestResult:
    """Read and register the watched files that are new or changed.

    `build` has, by derivation, the days to write while their rows are at hand. Other days, and any that fail, stay
    pending.
    """
    lake = recover(lake, progress)
    intake, known = FileIntake(lake, progress, build or {}), registered(lake)
    paths = changed_files(lake) if only is None else only
    return _take(intake, intake.changed({path: _given(known, path) for path in paths}), workers)


def _take(intake: FileIntake, files: Files, workers: int) -> IngestResult:
    waiting = list(files.items())
    # Starting a worker takes as long as reading hundreds of small files, so five of them count as one.
    large = sum(path.is_file() and path.stat().st_size > _LARGE_BYTES for path in files)
    shares = min(workers, max(large, len(files) // 5) // _FILES_A_WORKER)
    if shares < 2:
        intake.read(files)
        return intake.finish()
    # Files go alone until one settles whether the lake is synthetic, which the workers must agree on.
    while waiting and not intake.kinds:
        intake.read(dict([waiting.pop(0)]))
    intake.flush()
    # Neighbouring files stay together, as they share days. Each part reads the registry, so there are few.
    parts = min(4 * shares, len(files) // _FILES_A_WORKER)
    step = len(waiting) // parts + 1
    with worker_pool(shares) as pool:
        futures = [
            pool.submit(_take_part, intake.lake.address, dict(waiting[start : start + step]), intake.build)
            for start in range(0, len(waiting), step)
        ]
        for number, future in enumerate(futures, 1):
            intake.outcome.add(future.result())
            done = min(number * step, len(waiting))
            intake.progress(Step(f"[{done}/{len(waiting)}] files", done, len(waiting)))
    return intake.finish()


def _take_part(address: str, files: Files, build: Mapping[str, Among] | None) -> IngestResult:
    intake = FileIntake(Lake(address), quiet, build)
    intake.read(files)
    intake.flush()
    return intake.outcome


def changed_files(lake: Lake) -> list[Path]:
    """The watched files that are new, or whose bytes, options or settings may have changed."""
    scanner = SourceScanner(lake, known := registered(lake))
    return [path for path in scanner.watched() if not scanner.is_up_to_date(path, _given(known, path))]


def notices(lake: Lake, sources: Iterable[Source]) -> list[str]:
    """What a command that has read these files must say: which are unfinished or unused, or keep an old latency."""
    sources, lake = list(sources), lake.latest()
    days = {piece.day for source in sources for piece in source.pieces}
    unused = describe(unused_sources(lake, days.__contains__)) if days else {}
    unfinished = [describe_unfinished(source) for source in sources if source.unfinished]
    kept = list(kept_latencies(lake).values())
    if len(kept) > 1:
        kept = [f"{kept[0]} `depthstore status --show sources` lists {len(kept) - 1:,} more such files."]
    return [*unfinished, *unused.values(), *kept]


def describe_unfinished(source: Source) -> str:
    return (
        f"{source.path}: the recording is unfinished. Its whole lines are taken, and the rest when it comes."
    )


def rebuild(lake: Lake) -> None:
    """Bring the market tables up to date with the registry."""
    write_days(lake, everything)


def forget(lake: Lake, paths: Iterable[Path | str], progress: Progress = quiet) -> list[Source]:
    """Take files, or folders with all that is registered under them, out of the registry and the tables.

    That includes all the earlier bytes that a path has held. The folders around them no longer pick them up.
    """
    lake = recover(lake, progress)
    known, roots = registered(lake), [absolute(Path(path)) for path in paths]
    folders = [path for path, source in known.items() if source.format == FOLDER]
    watched = [*map(Path, [*folders, *SourceScanner(lake, known).configured])]
    chosen: list[Source] = []
    for root in roots:
        under = [source for source in known.values() if Path(source.path).is_relative_to(root)]
        if not under and not (root.exists() and any(map(root.is_relative_to, watched))):
            raise DepthstoreError(f"{root} is not a source of this lake. The table `sources` lists them.")
        chosen += under or [Source(str(root), IGNORED)]
    marks = [Source(source.path, FORGOTTEN) for source in chosen]
    register(lake, [*marks, *(Source(str(root), IGNORED) for root in roots)])
    held = [each for source in chosen for each in registry(lake).versions.get(source.path, ())]
    instruments = {instrument for source in held for instrument in source.instruments}
    write_days(lake, lambda day: day[:2] in instruments)
    _confirm_forgotten(lake.latest(), held, progress)
    return chosen


def _confirm_forgotten(lake: Lake, sources: list[Source], progress: Progress) -> None:
    """Say where rows of these sources remain."""
    copies = {each.source_id: each.path for versions in registry(lake).versions.values() for each in versions}
    for source in sources:
        if source.pieces and (copy := copies.get(source.source_id)):
            progress(
                f"The rows of {source.path} stay, as {copy} had the same bytes. Forget that too to drop them."
            )
            continue
        for table, day in map(key_of, source.pieces):
            made = stored_provenance(lake, table, day)
            if made and source.source_id in sources_in(made):
                raise DepthstoreError(
                    f"{source.path} is forgotten, but {table} of {day} still has its rows: the day has others that "
                    "can be read neither from a file nor from the lake. Run `depthstore check`."
                )


def _given(known: Mapping[str, Source], path: Path) -> dict[str, str]:
    return known[str(path)].given if str(path) in known else {}
