"""Reading files one by one, and registering them and writing their days in batches that share commits."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from depthstore.errors import DepthstoreError, InputError
from depthstore.ingest.days import derivations as market
from depthstore.ingest.days.inputs import Spools
from depthstore.ingest.days.layout import layout_of
from depthstore.ingest.days.plan import offered_plans
from depthstore.ingest.days.spool import MEMORY_BYTES, Spool
from depthstore.ingest.sources.readings import readings
from depthstore.ingest.sources.refusals import file_state, note_refusal
from depthstore.ingest.sources.registry import (
    CALENDAR,
    UPDATES,
    Source,
    register,
    registered,
    registry,
)
from depthstore.ingest.sources.scanner import SourceScanner
from depthstore.lake import Day, Lake, Table
from depthstore.lake.derivation import Among
from depthstore.lake.reconcile import reconcile
from depthstore.market.series import value_types
from depthstore.progress import Progress, counted

Files = Mapping[Path, dict[str, str]]
"""Each with the options that were given for it."""
_MOST_READ_AGAIN = 2


@dataclass
class IngestResult:
    read: list[Source] = field(default_factory=list)
    unchanged: int = 0
    failed: list[InputError] = field(default_factory=list)
    days: set[tuple[str, Day]] = field(default_factory=set)
    """The main table and instrument-day of all that was written or removed."""
    put_off: set[Day] = field(default_factory=set)
    """Days of many files, which are written once, after the last file is read."""

    def add(self, other: IngestResult) -> None:
        self.read += other.read
        self.unchanged += other.unchanged
        self.failed += other.failed
        self.days |= other.days
        self.put_off |= other.put_off


def write_days(
    lake: Lake, among: Among, spools: Spools | None = None, only: Mapping[str, Among] | None = None
) -> set[tuple[str, Day]]:
    """Bring the calendar and the chosen days up to date. Gives the main table and day of those that changed.

    `only` narrows the days of each derivation, and leaves problems for a later build to meet and report.
    """
    lake, changed, spools = lake.latest(), set(), spools or {}
    derivations = market.derivations(lake, spools)
    if lake.files("calendar") or any(source.format == CALENDAR for source in registered(lake).values()):
        from depthstore.ingest.calendar import derivations as calendar

        derivations += calendar.derivations(lake, spools)
    for derivation in (each for each in derivations if only is None or each.name in only):
        try:
            result = reconcile(derivation, lake, _both(among, only[derivation.name]) if only else among)
        except DepthstoreError:
            if only:
                continue
            raise
        if result.problems and not only:
            raise DepthstoreError("\n  ".join(result.problems))
        lake = result.lake
        changed |= {(derivation.name, day) for day in result.done if isinstance(day, Day)}
    return changed


def _both(first: Among, second: Among) -> Among:
    return lambda key: first(key) and second(key)


class FileIntake:
    """`build` is the `only` of `write_days`. `folders` are registered with the files, unless all are refused."""

    def __init__(
        self,
        lake: Lake,
        progress: Progress,
        build: Mapping[str, Among] | None = None,
        folders: Sequence[Source] = (),
    ) -> None:
        self.lake, self.progress, self.build, self.folders = lake, progress, build, list(folders)
        self.known = registered(lake) | {folder.path: folder for folder in folders}
        self.scanner, self.outcome = SourceScanner(lake, self.known), IngestResult()
        self.records: list[Source] = []
        self.spools: dict[tuple[str, str], Spool] = {}
        self.bytes = 0
        self.days: set[Day] = set()
        self.series: dict[str, Table] = {}
        held = (source for versions in registry(lake).versions.values() for source in versions)
        self.kinds = {source.synthetic for source in held if source.pieces or source.synthetic}

    def changed(self, files: Files, again: Collection[str] = ()) -> Files:
        """Those that need reading. The days of the others are brought up to date too."""
        found = {}
        for path, given in files.items():
            if str(path) in again or not self.scanner.is_up_to_date(path, given):
                found[path] = given
            else:
                self.outcome.unchanged += 1
                self.days.update(piece.day for piece in self.known[str(path)].pieces)
        return found

    def read(self, files: Files) -> None:
        for path in counted(files, self.progress):
            if self.bytes > MEMORY_BYTES:
                self.flush()
            old, state = self.known.get(str(path)), file_state(self.lake, path)
            self.days.update(piece.day for piece in (old.pieces if old else ()))
            try:
                self._read(path, files[path], old)
            except InputError as error:
                if path.is_file():
                    note_refusal(self.lake, path, state, error)
                self.outcome.failed.append(error)

    def finish(self) -> IngestResult:
        if self.outcome.read or self.outcome.unchanged:
            self.days |= self.outcome.put_off
            self.flush(is_last=True)
        return self.outcome

    def flush(self, is_last: bool = False) -> None:
        """Register the files that were read, and write their days."""
        seen = registry(self.lake).source_ids
        register(self.lake, [*self.records, *self.folders])
        self.lake = self.lake.latest()
        if self.build != {}:
            linked = self._linked(seen)

            def is_touched(day: Day) -> bool:
                return day in self.days or day[:2] in linked

            later = set() if is_last else set(filter(is_touched, self._days_of_many_files()))
            self.outcome.put_off |= later
            among = _both(is_touched, lambda day: day not in later)
            self.outcome.days |= write_days(self.lake, among, self.spools, self.build)
        for spool in self.spools.values():
            spool.close()
        self.records, self.folders, self.spools, self.bytes, self.days = [], [], {}, 0, set()

    def _linked(self, seen: set[str]) -> set[tuple[str, str]]:
        """The instruments whose other days may change with these. `seen` has the sources registered before."""
        # A day of an update stream can carry its book into any number of later ones.
        pieces = (
            piece
            for source in (*self.known.values(), *registered(self.lake).values())
            for piece in source.pieces
        )
        linked = {piece.day[:2] for piece in pieces if piece.kind == UPDATES}
        # So can a new latency carry rows, from each day into the next. Bytes that are read again may have one.
        known = registry(self.lake).by_fingerprint
        retimed = (source for source in readings(self.lake).sources if source.fingerprint not in known)
        reread = (source for source in self.records if source.source_id in seen)
        linked.update(instrument for source in (*retimed, *reread) for instrument in source.instruments)
        return linked & {day[:2] for day in self.days}

    def _days_of_many_files(self) -> set[Day]:
        """Those that need several earlier files again. To write one for each batch would take quadratic time."""
        at_hand = {fingerprint for _, fingerprint in self.spools}
        return {
            plan.day
            for plan in offered_plans(self.lake).values()
            if sum(part.source.fingerprint not in at_hand for part in plan.parts) > _MOST_READ_AGAIN
        }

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
        self.bytes += spool.bytes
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
