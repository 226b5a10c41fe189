"""Reading files while a recorder writes, renames, truncates and replaces them."""

import glob
import os
import time
import zlib
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import zstandard

from depthstore.errors import DepthstoreError
from depthstore.feature_store.live.market import Rows, times_of
from depthstore.feature_store.live.origins import Origin, Tally
from depthstore.ingest.parsing.source_file import MAX_LINE_BYTES
from depthstore.ingest.sources.discovery import is_sidecar

_BLOCK_BYTES = 1 << 20
_HEAD_BYTES = 256
_IDLE_SECONDS = 600
_GZIP, _ZSTD, _ZIP = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PK\x03\x04"


class Tail:
    """One file, held open so that it can be read to its end under any name."""

    def __init__(self, path: Path, origin_of: Callable[[Path], Origin], tally: Tally) -> None:
        self._path, self._origin_of, self._tally = path, origin_of, tally
        self.file = path.open("rb", buffering=0)
        self.read_at = time.monotonic()
        self.batches: list[Rows] = []
        """Those that have been read, and wait for their turn."""
        self._begin()

    def first_time(self) -> int | None:
        """That of its next rows, or None if there are none yet."""
        while not self.batches and (lines := self._lines()) is not None:
            self.batches = self.origin.read(lines) if lines else []
        return min((int(times_of(each).min()) for each in self.batches), default=None)

    def _begin(self) -> None:
        self.file.seek(0)
        self.origin, self._head, self._rest = self._origin_of(self._path), b"", b""
        self._inflater: Any = None
        self._is_damaged = False

    def _lines(self) -> bytes | None:
        """Whole lines, or None if nothing has been added."""
        head = os.pread(self.file.fileno(), _HEAD_BYTES, 0)
        if not head.startswith(self._head) or os.fstat(self.file.fileno()).st_size < self.file.tell():
            self._begin()
        self._head, start = head, self.file.tell()
        if self._is_damaged or len(head) < len(_ZSTD):
            return None
        if head.startswith(_ZIP):
            raise DepthstoreError(f"{self._path} is a zip, which cannot grow. Unpack it, or ingest it.")
        text = self._rest + (
            self._inflated() if head.startswith((_GZIP, _ZSTD)) else self.file.read(_BLOCK_BYTES)
        )
        if self.file.tell() == start:
            return None
        lines, feed, self._rest = text.rpartition(b"\n")
        if len(self._rest) > MAX_LINE_BYTES:
            self._rest = b""
            self._tally.skip(f"{self._path}: a line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB.")
        self.read_at = time.monotonic()
        self.origin.heard_at = self.read_at - max(time.time() - os.fstat(self.file.fileno()).st_mtime, 0)
        return lines + feed

    def _inflated(self) -> bytes:
        """In small pieces, as a kilobyte of zstd can inflate to 32 MB."""
        text, is_gzip = bytearray(), self._head.startswith(_GZIP)
        try:
            while len(text) < _BLOCK_BYTES and (piece := self.file.read(16_384 if is_gzip else 1_024)):
                while piece:
                    if self._inflater is None or self._inflater.eof:
                        self._inflater = (
                            zlib.decompressobj(31)
                            if is_gzip
                            else zstandard.ZstdDecompressor().decompressobj()
                        )
                    text += self._inflater.decompress(piece)
                    piece = self._inflater.unused_data if self._inflater.eof else b""
        except (zlib.error, zstandard.ZstdError) as error:
            self._is_damaged = True
            self._tally.skip(f"{self._path} is damaged ({error}), and the rest of it is not read.")
        return bytes(text)


class Followed:
    """A file, a folder or a pattern. Files are told apart by inode, so one that is renamed is not read again."""

    def __init__(
        self, place: Path, origin_of: Callable[[Path], Origin], tally: Tally, ingested: Container[str]
    ) -> None:
        """Of the files that are there now, those in `ingested` are passed over, but for the newest."""
        self._place, self._origin_of, self._tally = place, origin_of, tally
        self._tails: dict[tuple[int, int], Tail] = {}
        found = sorted(self._files(), key=lambda each: (each[1].st_mtime_ns, each[0]))
        self._done = {_identity(stat): stat.st_size for path, stat in found[:-1] if str(path) in ingested}
        self.tails()

    def tails(self) -> list[Tail]:
        found = {_identity(stat): (path, stat) for path, stat in self._files()}
        for key, (path, stat) in found.items():
            if key not in self._tails and self._done.get(key) != stat.st_size:
                with suppress(FileNotFoundError):
                    self._tails[key] = Tail(path, self._origin_of, self._tally)
        newest = max((tail.read_at for tail in self._tails.values()), default=0)
        for key, tail in list(self._tails.items()):
            if tail.read_at < newest - _IDLE_SECONDS and tail.first_time() is None:
                self._done[key] = tail.file.tell()
                self._tails.pop(key).file.close()
        self._done = {key: size for key, size in self._done.items() if key in found}
        return list(self._tails.values())

    def close(self) -> None:
        for tail in self._tails.values():
            tail.file.close()

    def _files(self) -> Iterator[tuple[Path, os.stat_result]]:
        place = self._place
        if place.is_dir():
            paths = [each for each in place.iterdir() if not is_sidecar(each.name)]
        else:
            paths = [place] if place.exists() else [Path(each) for each in glob.glob(str(place))]  # noqa: PTH207
        for path in sorted(paths):
            with suppress(FileNotFoundError):
                if path.is_file():
                    yield path, path.stat()


def _identity(stat: os.stat_result) -> tuple[int, int]:
    return stat.st_dev, stat.st_ino
