"""A vendor file's bytes: plain or compressed, or the one member of a zip or tar."""

import gzip
import io
import logging
import lzma
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import zstandard
from isal import igzip, isal_zlib

from depthstore.errors import InputError
from depthstore.ingest.parsing import members

MAX_INFLATED_BYTES = 256 << 30
MAX_INFLATION = 500
"""Real files inflate 4 to 40 times. The ratio is judged once a file has given `_RATIO_FROM` bytes."""
_RATIO_FROM = 64 << 20
DAMAGE: Any = (
    *(EOFError, OSError, isal_zlib.error, lzma.LZMAError, tarfile.TarError),
    *(zipfile.BadZipFile, zlib.error, zstandard.ZstdError),
)
_GZIP, _ZSTD, _ZIP = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", (b"PK\x03\x04", b"PK\x05\x06")
_LZ4, _XZ, _BZIP2 = b"\x04\x22\x4d\x18", b"\xfd7zX", re.compile(rb"BZh[1-9]")
AGAIN = "Download or copy it again."


class SeveralFiles(InputError):
    """An archive that cannot be read as one stream. That of a tar may show only after its first member."""


class PackedFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.recorded_bytes: int | None = None
        """Set for a recording: this much of the file is read, and it may end anywhere, unless it is sealed."""
        self.unfinished = False
        """Whether reading a recording to its end left part of a line or of a compressed block."""
        self.counts_frames = False
        """Set for a JSON document, in which errors give the number of a frame and not of a line."""

    def error(self, problem: str, line: int | None = None) -> InputError:
        if self.counts_frames and line:
            return InputError(self.path, f"in frame {line:,}, {problem}")
        return InputError(self.path, problem, line)

    def warn(self, problem: str, line: int | None = None) -> None:
        logging.getLogger(__name__).warning("%s", self.error(problem, line))

    @cached_property
    def is_sealed(self) -> bool:
        """Whether it is packed in a way that no recorder writes bit by bit, and so must be whole."""
        return self._magic in (*_ZIP, _LZ4, _XZ) or bool(_BZIP2.match(self._magic)) or self.is_tar

    @property
    def is_zip(self) -> bool:
        return self._magic in _ZIP

    @cached_property
    def _magic(self) -> bytes:
        with self.path.open("rb") as raw:
            return raw.read(4)

    @cached_property
    def is_tar(self) -> bool:
        with self.inflated(may_be_cut=True) as stream:
            return members.is_tar(stream)

    @contextmanager
    def open(self, may_be_cut: bool = False) -> Iterator[IO[bytes]]:
        """The inflated bytes, or those of a tar's one file."""
        with self.inflated(may_be_cut) as stream:
            if not members.is_tar(stream):
                yield stream
                return
        with self.inflated(whole=True) as stream:
            yield io.BufferedReader(_OnlyMember(self, stream))

    @contextmanager
    def inflated(self, may_be_cut: bool = False, whole: bool = False) -> Iterator[io.BufferedReader]:
        """An xlsx workbook is a zip too, but is not unpacked. `whole` overrules `recorded_bytes`."""
        with ExitStack() as stack:
            raw, magic = stack.enter_context(self.path.open("rb")), self._magic
            if self.recorded_bytes is not None and magic not in _ZIP and not whole:
                raw, may_be_cut = io.BufferedReader(_Start(raw, self.recorded_bytes)), True
            inflated: Any = None
            if magic[:2] == _GZIP:
                inflated = igzip.open(raw)
            elif magic == _ZSTD:
                inflated = pa.CompressedInputStream(raw, "zstd")
            elif magic == _LZ4 or _BZIP2.match(magic):
                inflated = pa.CompressedInputStream(raw, "lz4" if magic == _LZ4 else "bz2")
            elif magic == _XZ:
                inflated = stack.enter_context(lzma.open(raw))
            elif magic in _ZIP and (inflated := self._member(raw, stack)) is None:
                raw.seek(0)
            may_be_cut &= magic[:2] == _GZIP or magic == _ZSTD
            yield raw if inflated is None else io.BufferedReader(_Guarded(self, inflated, raw, may_be_cut))

    def limit_inflation(self, packed: int, inflated: int) -> None:
        if inflated > min(MAX_INFLATED_BYTES, max(_RATIO_FROM, MAX_INFLATION * packed)):
            raise self.error(
                f"the file inflates past the limit of {MAX_INFLATION} times its size or "
                f"{MAX_INFLATED_BYTES >> 30} GiB. If it is market data, unpack or split it first."
            )

    def up_to_cut(self) -> Iterator[bytes]:
        """All that inflates from a gzip or zstd file with no end. The fast readers drop their last piece."""
        self.unfinished = self.recorded_bytes is not None
        with self.path.open("rb") as file, suppress(EOFError):
            is_gzip = file.peek(2)[:2] == _GZIP
            raw: Any = file if self.recorded_bytes is None else _Start(file, self.recorded_bytes)
            if is_gzip:
                yield from iter(gzip.GzipFile(fileobj=raw).read1, b"")
            else:
                inflater = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)
                # Small pieces, as a kilobyte can inflate to 32 MB.
                yield from map(inflater.decompress, iter(lambda: raw.read(1024), b""))

    def _member(self, raw: IO[bytes], stack: ExitStack) -> Any:
        try:
            archive = stack.enter_context(zipfile.ZipFile(raw))
        except (zipfile.BadZipFile, NotImplementedError, ValueError, struct.error):
            raise self.error(f"the zip is cut short or damaged. {AGAIN}") from None
        if "[Content_Types].xml" in archive.namelist():
            return None
        if not (files := members.of_zip(archive)):
            return io.BytesIO()
        if len(files) > 1:
            raise SeveralFiles(self.path, f"the zip holds {len(files)} files. Unpack it.")
        try:
            member: Any = stack.enter_context(archive.open(files[0]))
        except (zipfile.BadZipFile, NotImplementedError, RuntimeError, OSError) as error:
            raise self.error(f"the zip cannot be opened ({error}). Unpack it with another tool.") from None
        if files[0].compress_type != zipfile.ZIP_DEFLATED:
            return member
        # `zipfile` has checked the header. ISA-L inflates several times as fast, and checks the CRC as gzip.
        return igzip.open(_AsGzip(raw, files[0]))


class _Start(io.RawIOBase):
    """The first bytes of a file that may be growing."""

    def __init__(self, raw: Any, size: int) -> None:
        self._raw, self._size = raw, size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._raw.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        return int(self._raw.readinto(memoryview(buffer)[: self._size - self.tell()]))


class _OnlyMember(io.RawIOBase):
    """The file in a tar, read straight from the tar's stream, as `tarfile` would copy it several times."""

    def __init__(self, file: PackedFile, stream: Any) -> None:
        self._file, self._stream = file, stream
        self._size = self._left = self._next_size() or 0
        self._has_ended = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(memoryview(buffer)[: self._left])
        if self._left and not count:
            raise self._file.error(f"the tar is cut short or damaged. {AGAIN}")
        self._left -= count
        if not (count or self._has_ended):
            self._stream.read(-self._size % tarfile.BLOCKSIZE)
            if self._size and self._next_size() is not None:
                raise SeveralFiles(self._file.path, "the tar holds several files. Unpack it.")
            # The compression's own checksum comes last.
            while self._stream.read(1 << 20):
                pass
            self._has_ended = True
        return int(count)

    def _next_size(self) -> int | None:
        try:
            with tarfile.open(fileobj=self._stream, mode="r|", bufsize=tarfile.BLOCKSIZE) as tar:
                member = next((each for each in tar if members.is_data(each)), None)
        except tarfile.TarError as error:
            raise self._file.error(f"the tar is cut short or damaged ({error}). {AGAIN}") from None
        if member and member.issparse():
            raise SeveralFiles(self._file.path, "the tar holds a sparse file. Unpack it.")
        return member.size if member else None


class _AsGzip(io.RawIOBase):
    """A zip member's deflate stream, with the header and trailer that make it a gzip file."""

    def __init__(self, raw: IO[bytes], member: zipfile.ZipInfo) -> None:
        raw.seek(member.header_offset + 26)
        raw.seek(sum(struct.unpack("<HH", raw.read(4))), io.SEEK_CUR)
        self._raw, self._left = raw, member.compress_size
        self._header = io.BytesIO(b"\x1f\x8b\x08" + bytes(7))
        self._trailer = io.BytesIO(struct.pack("<II", member.CRC, member.file_size & 0xFFFFFFFF))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._header.readinto(buffer):
            return count
        count = self._raw.readinto(memoryview(buffer)[: self._left])  # type: ignore[attr-defined]
        self._left -= count
        return int(count or self._trailer.readinto(buffer))


class _Guarded(io.RawIOBase):
    """Enforces the decompression limits, and turns a stream's failures into errors that name the file."""

    def __init__(self, file: PackedFile, inflated: Any, raw: IO[bytes], may_be_cut: bool) -> None:
        self._file, self._inflated, self._raw, self._given = file, inflated, raw, 0
        self._may_be_cut = may_be_cut
        self._rest: Iterator[bytes] | None = None
        self._piece = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._inflate(buffer)
        except DAMAGE as error:
            raise self._file.error(
                f"the file is cut short or damaged after {self._given:,} inflated bytes ({error}). {AGAIN}"
            ) from None
        self._given += count
        self._file.limit_inflation(self._raw.tell(), self._given)
        return count

    def _inflate(self, buffer: Any) -> int:
        if self._rest is None:
            try:
                return int(self._inflated.readinto(buffer))
            except DAMAGE:
                if not self._may_be_cut:
                    raise
            self._rest = _after(self._file.up_to_cut(), self._given)
        while not (count := self._piece.readinto(buffer)) and (piece := next(self._rest, None)):
            self._piece = io.BytesIO(piece)
        return count


def _after(pieces: Iterator[bytes], skipped: int) -> Iterator[bytes]:
    for piece in pieces:
        if len(piece) > skipped:
            yield piece[skipped:]
        skipped = max(0, skipped - len(piece))
