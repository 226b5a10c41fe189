"""Reading one file to its end: which format it is, whether it is sound, and what it covers."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import accumulate, chain
from pathlib import Path

from depthstore.errors import InputError
from depthstore.ingest import readers
from depthstore.ingest.ahead import ahead
from depthstore.ingest.batches import Batch, Releases
from depthstore.ingest.days.spool import OutOfOrder, Spool
from depthstore.ingest.parsing.packed_file import SeveralFiles
from depthstore.ingest.parsing.recordings.layout import venues_in
from depthstore.ingest.parsing.source_file import SourceFile
from depthstore.ingest.sources.discovery import absolute, files_under, hash_of
from depthstore.ingest.sources.options import IngestSettings, Options
from depthstore.ingest.sources.registry import EMPTY, FOLDER, RECORDINGS, Source, Timing, ignored, stamp_of
from depthstore.lake import Lake, fingerprint
from depthstore.market.schemas import SYNTHETIC_PREFIX
from depthstore.times import MILLISECOND, MINUTE, SECOND


class SourceScanner:
    """Reads files with the options that hold for their paths."""

    def __init__(self, lake: Lake, known: Mapping[str, Source]) -> None:
        self.lake, self.known = lake, known
        self.settings = lake.settings.section("ingest", IngestSettings)
        # A relative path in the settings starts at the lake, so that it does not depend on who runs.
        base = Path() if lake.storage.remote else Path(lake.address)
        self.configured = {
            str(absolute(base / entry.path.expanduser())): entry.model_dump(
                exclude={"path"}, exclude_none=True
            )
            for entry in self.settings.sources
        }

    def watched(self) -> list[Path]:
        """The files that are registered, or lie under a remembered folder or one in the settings."""
        folders = [Path(path) for path, source in self.known.items() if source.format == FOLDER]
        skipped = ignored(self.lake)
        roots = [*folders, *(path for path in map(Path, self.configured) if path not in skipped)]
        files = {str(path): path for root in roots for path in files_under(root, skipped)}
        files |= {path: Path(path) for path in self.known.keys() - files.keys()}
        return [files[name] for name in sorted(files) if files[name].is_file()]

    def is_up_to_date(self, path: Path, given: Mapping[str, str]) -> bool:
        old = self.known.get(str(path))
        if old is None or old.given != given or not old.is_unchanged():
            return False
        if readers.is_outdated(old):
            return False
        return old.fingerprint == self._fingerprint(old.source_id, old.format, *self.options(path, given))

    def has_same_bytes(self, source: Source) -> bool:
        """Whether reading it again would give the same rows, though its times may have changed or lines been added."""
        path = Path(source.path)
        if not path.is_file():
            return False
        source_id = source.source_id if source.is_unchanged() else hash_of(path, source.recorded_bytes)
        return (
            self._fingerprint(source_id, source.format, *self.options(path, source.given))
            == source.fingerprint
        )

    def timing_of(self, source: Source) -> Timing | None:
        """The first release noted no latency, so it is found as the one that gives the source's fingerprint."""
        if source.timing is not None:
            return source.timing
        options, now = self.options(Path(source.path), source.given)
        parts = source.source_id, source.format, _used(source.format, options)
        is_same = fingerprint(*parts, now) == source.fingerprint
        latency = now if is_same else _find_latency(json.dumps(parts, default=str), source.fingerprint)
        # If in doubt whether a removed setting gave the path a longer latency, keep it: a shorter one could leak.
        return None if latency is None else Timing(latency, latency > now, fingerprint(*parts))

    def latency_now(self, source: Source, timing: Timing) -> int:
        """A path's own latency outlives its entry in the settings, which may go when the folder does."""
        own = self._chosen(Path(source.path), source.given).get("latency_ms")
        if own is None and timing.is_own:
            return timing.latency
        return round(float(own or self.settings.latency_ms) * MILLISECOND)

    def scan(self, path: Path, given: Mapping[str, str], size: int | None = None) -> tuple[Source, Spool]:
        """Of a recording, only the first `size` bytes are read: by default, those that it has now."""
        try:
            return self._scan(path, given, size)
        except InputError as error:
            # A tar is first read in place, as if it held one file. A member may also need its own name.
            if not (isinstance(error, SeveralFiles) or _is_tar(path)):
                raise
        return self._scan(path, given, size, readers.ARCHIVE)

    def _scan(
        self, path: Path, given: Mapping[str, str], size: int | None, name: str = ""
    ) -> tuple[Source, Spool]:
        options, latency = self.options(path, given)
        stamp, file = stamp_of(path), SourceFile(path)
        spool = Spool(self.lake.storage.workspace, latency)
        try:
            str(path).encode()
            with ThreadPoolExecutor(1) as pool:
                name = name or readers.recognise(file, options)
                if name in RECORDINGS and stamp is not None:
                    file.recorded_bytes = size or int(stamp.split()[0])
                hashing = pool.submit(hash_of, path, file.recorded_bytes)
                for batch in () if name == EMPTY else ahead(self._batches(name, file, options)):
                    spool.add(batch)
            source_id = hashing.result()
            if stamp is None or (stamp != stamp_of(path) and not _has_only_grown(file, source_id)):
                raise file.error("the file changed while it was read. Ingest it when it is complete.")
            identity = source_id, self._fingerprint(source_id, name, options, latency)
            synthetic = _is_synthetic(file, spool)
        except BaseException as error:
            spool.close()
            if isinstance(error, OutOfOrder):
                raise file.error(str(error)) from None
            if isinstance(error, UnicodeEncodeError):
                raise InputError(ascii(str(path)), "the path is not valid UTF-8. Rename it.") from None
            if isinstance(error, OSError) and error.filename == str(path):
                raise file.error(f"{error.strerror}. Check the path and its permissions.") from None
            raise
        if name in RECORDINGS and not (spool.pieces or file.unfinished):
            file.warn("it gives no rows. docs/files.md lists the channels that are read.")
        if name in RECORDINGS and (others := venues_in(file.head[: 1 << 16], readers.venues()) - {name}):
            venue = min(others).removesuffix("_stream")
            file.warn(f"its frames of {venue} are left out, as a file is read as one venue's. Split it.")
        is_own = "latency_ms" in self._chosen(path, given)
        timing = Timing(latency, is_own, fingerprint(source_id, name, _used(name, options)))
        source = Source(
            str(path), name, *identity, stamp, dict(given), synthetic, spool.pieces, timing, file.unfinished
        )
        return source._replace(edition=readers.EDITIONS.get(name, 0)), spool

    def _batches(self, name: str, file: SourceFile, options: Options) -> Iterator[Batch]:
        if name not in RECORDINGS or not (old := self.known.get(str(file.path))):
            return readers.reader(name).read(file, options)
        from depthstore.ingest.sources.bookmark import read_on

        has_grown = 0 < (old.recorded_bytes or 0) < (file.recorded_bytes or 0)
        return read_on(readers.reader(name).DIALECT, file, options, self.lake.storage.workspace, has_grown)

    def options(self, path: Path, given: Mapping[str, str]) -> tuple[Options, int]:
        chosen = self._chosen(path, given)
        latency = round(chosen.pop("latency_ms", self.settings.latency_ms) * MILLISECOND)
        return Options(**chosen, mappings=self.settings.mappings), latency

    def _chosen(self, path: Path, given: Mapping[str, str]) -> dict:
        """Nearer the file wins, and the command line wins over the settings."""
        chosen: dict = {}
        for place in (path.anchor, *accumulate(str(path).split(os.sep), lambda a, b: a + os.sep + b)):  # noqa: PTH206
            chosen |= self.configured.get(place, {})
            if place in self.known and self.known[place].format == FOLDER:
                chosen |= self.known[place].given
        return chosen | dict(given)

    def _fingerprint(self, source_id: str, format_name: str, options: Options, latency: int) -> str:
        return fingerprint(source_id, format_name, _used(format_name, options), latency)


def _used(format_name: str, options: Options) -> Options:
    if format_name in readers.USE_MAPPINGS:
        return options
    own = (each for each in options.mappings if format_name in RECORDINGS and each.get("kind") == "frames")
    return options._replace(mappings=tuple(own))


def _is_tar(path: Path) -> bool:
    try:
        return SourceFile(path).is_tar
    except (InputError, OSError):
        return False


@lru_cache(maxsize=1 << 16)
def _find_latency(parts: str, wanted: str) -> int | None:
    """Tries the round figures up to a minute."""
    known = json.loads(parts)
    steps = (
        (100, 5 * MILLISECOND),
        (MILLISECOND, 200 * MILLISECOND),
        (10 * MILLISECOND, SECOND),
        (SECOND, MINUTE),
    )
    latencies = chain.from_iterable(range(step, most + 1, step) for step, most in steps)
    return next((each for each in latencies if fingerprint(*known, each) == wanted), None)


def _has_only_grown(file: SourceFile, source_id: str) -> bool:
    if file.recorded_bytes is None or hash_of(file.path, file.recorded_bytes) != source_id:
        return False
    return SourceFile(file.path).head.startswith(file.head)


def _is_synthetic(file: SourceFile, spool: Spool) -> bool:
    if isinstance(spool.releases, Releases):
        return spool.releases.synthetic
    kinds = {piece.day.symbol.startswith(SYNTHETIC_PREFIX) for piece in spool.pieces}
    if len(kinds) > 1:
        raise file.error("it mixes synthetic and real symbols. Split it, and keep them in separate lakes.")
    return True in kinds
