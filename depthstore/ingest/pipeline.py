"""From paths to registered sources and up-to-date market tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from depthstore.errors import DepthstoreError, InputError
from depthstore.ingest.days import derivations as market
from depthstore.ingest.days.feasible import stored_provenance
from depthstore.ingest.days.inputs import Spools
from depthstore.ingest.days.layout import layout_of
from depthstore.ingest.days.plan import key_of, sources_in
from depthstore.ingest.days.spool import MEMORY_BYTES, Spool
from depthstore.ingest.days.unused import INSIDE_ANOTHER, describe, unused_sources
from depthstore.ingest.recovery import recover
from depthstore.ingest.sources.discovery import absolute, files_under
from depthstore.ingest.sources.readings import readings
from depthstore.ingest.sources.refusals import file_state, note_refusal
from depthstore.ingest.sources.registry import (
    CALENDAR,
    FOLDER,
    FORGOTTEN,
    IGNORED,
    UPDATES,
    Source,
    ignored,
    register,
    registered,
    registry,
)
from depthstore.ingest.sources.scanner import SourceScanner
from depthstore.lake import Day, Lake, Table
from depthstore.lake.derivation import Among, Progress, quiet
from depthstore.lake.period import everything
from depthstore.lake.reconcile import reconcile
from depthstore.lake.workers import worker_pool
from depthstore.market.series import value_types

_FILES_A_WORKER = 100


@dataclass
class IngestResult:
    read: list[Source] = field(default_factory=list)
    unchanged: int = 0
    failed: list[InputError] = field(default_factory=list)
    days: set[tuple[str, Day]] = field(default_factory=set)
    """The main table and instrument-day of all that was written or removed."""

    def add(self, other: IngestResult) -> None:
        self.read += other.read
        self.unchanged += other.unchanged
        self.failed += other.failed
        self.days |= other.days


def ingest(
    lake: Lake,
    paths: Iterable[Path | str],
    progress: Progress = quiet,
    workers: int = 1,
    **options: str | None,
) -> IngestResult:
    """Read files and folders, remember them, and build their days. A bad file is left out and listed.

    `options` are `venue`, `symbol`, `tz` and `date_order`. They are remembered with each path.
    Hundreds of files are shared among up to `workers` processes, for which `progress` must pickle.
    """
    lake = recover(lake, progress)
    known, roots = registered(lake), [absolute(Path(path)) for path in paths]
    given = {name: value for name, value in options.items() if value is not None}
    folders = [
        Source(str(root), FOLDER, given=_given(known, root) | given) for root in roots if root.is_dir()
    ]
    folders = [folder for folder in folders if known.get(folder.path) != folder]
    files = dict.fromkeys(path for root in roots for path in files_under(root, ignored(lake)))
    run = _Run(lake, known | {folder.path: folder for folder in folders}, progress, build=True)
    if not files:
        raise DepthstoreError(f"There are no files in {', '.join(map(str, roots))}. Check the path.")
    if any(source.is_legacy for source in known.values()):
        # The first release passed over a file that lay inside another. Read again, it fills that one's holes.
        run.again = {part.source.path for part, why in unused_sources(lake) if why == INSIDE_ANOTHER}
    todo = [(path, _given(known, path) | given) for path in files]
    new = [each for each in todo if not run.scanner.is_up_to_date(*each)]
    shares = min(workers, len(new) // _FILES_A_WORKER)
    if shares < 2:
        run.take(dict(todo), folders)
        return run.outcome
    waiting = dict(new)
    run.take({path: each for path, each in todo if path not in waiting}, folders)
    # Files go alone until one settles whether the lake is synthetic, which the workers must agree on.
    while new and not run.kinds:
        run.take(dict([new.pop(0)]), folders)
    # Neighbouring files stay together, as they share days, but in parts small enough to even out the work.
    size = min(len(new) // shares + 1, 2 * _FILES_A_WORKER)
    with worker_pool(shares) as pool:
        parts = (dict(new[start : start + size]) for start in range(0, len(new), size))
        for done in [pool.submit(_ingest_share, lake.address, part, progress) for part in parts]:
            run.outcome.add(done.result())
    return run.outcome


def _ingest_share(address: str, files: Mapping[Path, dict[str, str]], progress: Progress) -> IngestResult:
    lake = Lake(address)
    run = _Run(lake, registered(lake), progress, build=True)
    run.take(files, [])
    return run.outcome


def register_changes(
    lake: Lake, progress: Progress = quiet, only: Iterable[Path] | None = None
) -> IngestResult:
    """Read and register the watched files that are new or changed, and leave their days to be built."""
    lake = recover(lake, progress)
    known = registered(lake)
    run = _Run(lake, known, progress, build=False)
    run.take({path: _given(known, path) for path in (changed_files(lake) if only is None else only)}, [])
    return run.outcome


def changed_files(lake: Lake) -> list[Path]:
    """The watched files that are new, or whose bytes, options or settings may have changed."""
    scanner = SourceScanner(lake, known := registered(lake))
    return [path for path in scanner.watched() if not scanner.is_up_to_date(path, _given(known, path))]


def notices(lake: Lake, sources: Iterable[Source]) -> list[str]:
    """What a command that has read these files must say: which are unfinished, and whose rows are unused."""
    sources = list(sources)
    days = {piece.day for source in sources for piece in source.pieces}
    unused = describe(unused_sources(lake.latest(), days.__contains__)) if days else {}
    return [*(describe_unfinished(source) for source in sources if source.unfinished), *unused.values()]


def describe_unfinished(source: Source) -> str:
    return (
        f"{source.path}: the recording is unfinished. Its whole lines are taken, and the rest when it comes."
    )


def rebuild(lake: Lake) -> None:
    """Bring the market tables up to date with the registry."""
    _build(lake, everything, {})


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
    _build(lake, lambda day: day[:2] in instruments, {})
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


def _build(lake: Lake, among: Among, spools: Spools) -> set[tuple[str, Day]]:
    """Bring the calendar and the chosen days up to date. Gives the main table and day of those that changed."""
    lake, changed = lake.latest(), set()
    derivations = market.derivations(lake, spools)
    if lake.files("calendar") or any(source.format == CALENDAR for source in registered(lake).values()):
        from depthstore.ingest.calendar import derivations as calendar

        derivations += calendar.derivations(lake, spools)
    for derivation in derivations:
        result = reconcile(derivation, lake, among)
        if result.problems:
            raise DepthstoreError("\n  ".join(result.problems))
        lake = result.lake
        changed |= {(derivation.name, day) for day in result.done if isinstance(day, Day)}
    return changed


def _given(known: Mapping[str, Source], path: Path) -> dict[str, str]:
    return known[str(path)].given if str(path) in known else {}


class _Run:
    """Reads files one by one. Many small ones are registered and written together, to share commits."""

    def __init__(self, lake: Lake, known: dict[str, Source], progress: Progress, build: bool) -> None:
        self.lake, self.known, self.progress, self.build = lake, known, progress, build
        self.scanner, self.outcome = SourceScanner(lake, known), IngestResult()
        self.records: list[Source] = []
        self.spools: dict[tuple[str, str], Spool] = {}
        self.days: set[Day] = set()
        self.again: set[str] = set()
        self.series: dict[str, Table] = {}
        held = (source for versions in registry(lake).versions.values() for source in versions)
        self.kinds = {source.synthetic for source in held if source.pieces or source.synthetic}

    def take(self, files: Mapping[Path, dict[str, str]], folders: list[Source]) -> None:
        failed_before = len(self.outcome.failed)
        for number, (path, given) in enumerate(files.items(), 1):
            old = self.known.get(str(path))
            self.days.update(piece.day for piece in (old.pieces if old else ()))
            if str(path) not in self.again and self.scanner.is_up_to_date(path, given):
                self.outcome.unchanged += 1
                continue
            self.progress(f"[{number}/{len(files)}] {path}")
            state = file_state(self.lake, path)
            try:
                self._read(path, given, old)
            except InputError as error:
                if path.is_file():
                    note_refusal(self.lake, path, state, error)
                self.outcome.failed.append(error)
            if sum(spool.bytes for spool in self.spools.values()) > MEMORY_BYTES:
                self.records += folders
                self._flush()
        if len(self.outcome.failed) - failed_before < len(files) or not files:
            self.records += folders
            self._flush()

    def _read(self, path: Path, given: dict[str, str], old: Source | None) -> None:
        source, spool = self.scanner.scan(path, given)
        has_rows = bool(source.pieces) or (spool.releases is not None and spool.releases.frame.height > 0)
        if (
            old is not None
            and (old.pieces or old.format == CALENDAR)
            and not (has_rows or source.unfinished)
            and old.source_id != source.source_id
        ):
            raise InputError(
                path,
                "the file had rows and now has none, so they are kept. To drop them, run `depthstore forget`.",
            )
        for piece in (piece for piece in source.pieces if piece.feed.columns):
            self._require_same_columns(path, layout_of(piece.kind, piece.feed).table)
        if source.pieces or source.synthetic:
            if (not source.synthetic) in self.kinds:
                ours, theirs = ("synthetic", "real") if source.synthetic else ("real", "synthetic")
                raise InputError(
                    path, f"the file is {ours} and the lake holds {theirs} data. Pass another --lake."
                )
            self.kinds.add(source.synthetic)
        self.records.append(source)
        self.outcome.read.append(source)
        self.spools[source.path, source.fingerprint] = spool
        self.days.update(piece.day for piece in source.pieces)

    def _require_same_columns(self, path: Path, table: Table) -> None:
        if table.name not in self.series:
            self.series[table.name] = market.known_series(self.lake).get(table.name, table)
        has, given = value_types(self.series[table.name]), value_types(table)
        if has != given:
            raise InputError(
                path,
                f"{table.name} has the values {has}, and these rows have {given}. A series keeps its columns: "
                "give the same `values` and `types`, or another name.",
            )

    def _flush(self) -> None:
        seen = registry(self.lake).source_ids
        register(self.lake, self.records)
        self.lake = self.lake.latest()
        if self.build:
            # A day of an update stream can carry its book into any number of later ones.
            pieces = (piece for source in (*self.known.values(), *self.records) for piece in source.pieces)
            linked = {piece.day[:2] for piece in pieces if piece.kind == UPDATES}
            # So can a new latency carry rows, from each day into the next. Bytes that are read again may have one.
            known = registry(self.lake).by_fingerprint
            retimed = (source for source in readings(self.lake).sources if source.fingerprint not in known)
            reread = (source for source in self.records if source.source_id in seen)
            linked.update(instrument for source in (*retimed, *reread) for instrument in source.instruments)
            linked &= {day[:2] for day in self.days}
            self.outcome.days |= _build(
                self.lake, lambda day: day in self.days or day[:2] in linked, self.spools
            )
        for spool in self.spools.values():
            spool.close()
        self.records, self.spools, self.days = [], {}, set()
