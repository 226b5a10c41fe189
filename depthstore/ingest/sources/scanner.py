"""Reading one file to its end: which format it is, whether it is sound, and what it covers."""

from __future__ import annotations

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path

import xxhash

from depthstore.errors import InputError
from depthstore.ingest import readers
from depthstore.ingest.ahead import ahead
from depthstore.ingest.batches import Releases
from depthstore.ingest.days.spool import OutOfOrder, Spool
from depthstore.ingest.parsing.source_file import HEAD_BYTES, SourceFile
from depthstore.ingest.sources.discovery import absolute, files_under
from depthstore.ingest.sources.options import IngestSettings, Options
from depthstore.ingest.sources.registry import EMPTY, FOLDER, Source, ignored, stamp_of
from depthstore.lake import Lake, fingerprint
from depthstore.market.schemas import SYNTHETIC_PREFIX
from depthstore.times import MILLISECOND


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
        return old.fingerprint == self._fingerprint(old.source_id, old.format, *self._options(path, given))

    def has_same_bytes(self, source: Source) -> bool:
        """Whether reading it again would give the same rows, though its times may have changed."""
        path = Path(source.path)
        options, latency = self._options(path, source.given)
        return (
            path.is_file()
            and self._fingerprint(_hash_of(path), source.format, options, latency) == source.fingerprint
        )

    def scan(self, path: Path, given: Mapping[str, str]) -> tuple[Source, Spool]:
        options, latency = self._options(path, given)
        stamp, file = stamp_of(path), SourceFile(path)
        spool = Spool(self.lake.storage.workspace, latency)
        try:
            str(path).encode()
            with ThreadPoolExecutor(1) as pool:
                empty = len(file.head) < HEAD_BYTES and not file.head.removeprefix(b"\xef\xbb\xbf").strip()
                name = EMPTY if empty else readers.recognise(file, options)
                source_id = pool.submit(_hash_of, path)
                for batch in () if empty else ahead(readers.reader(name).read(file, options)):
                    spool.add(batch)
            if stamp is None or stamp != stamp_of(path):
                raise file.error("the file changed while it was read. Ingest it when it is complete.")
            identity = source_id.result(), self._fingerprint(source_id.result(), name, options, latency)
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
        return Source(str(path), name, *identity, stamp, dict(given), synthetic, spool.pieces), spool

    def _options(self, path: Path, given: Mapping[str, str]) -> tuple[Options, int]:
        """Nearer the file wins, and the command line wins over the settings."""
        chosen: dict = {"latency_ms": self.settings.latency_ms}
        for place in (path.anchor, *accumulate(str(path).split(os.sep), lambda a, b: a + os.sep + b)):  # noqa: PTH206
            chosen |= self.configured.get(place, {})
            if place in self.known and self.known[place].format == FOLDER:
                chosen |= self.known[place].given
        chosen |= given
        latency = round(chosen.pop("latency_ms") * MILLISECOND)
        return Options(**chosen, mappings=self.settings.mappings), latency

    def _fingerprint(self, source_id: str, format_name: str, options: Options, latency: int) -> str:
        used = options if format_name in readers.USE_MAPPINGS else options._replace(mappings=())
        return fingerprint(source_id, format_name, used, latency)


def _hash_of(path: Path) -> str:
    digest = xxhash.xxh3_64()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def _is_synthetic(file: SourceFile, spool: Spool) -> bool:
    if isinstance(spool.releases, Releases):
        return spool.releases.synthetic
    kinds = {piece.day.symbol.startswith(SYNTHETIC_PREFIX) for piece in spool.pieces}
    if len(kinds) > 1:
        raise file.error("it mixes synthetic and real symbols. Split it, and keep them in separate lakes.")
    return True in kinds
